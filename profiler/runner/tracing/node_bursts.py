"""Bursts on the CPU, where ONNX Runtime's node profile holds the real times."""

import threading
import time
from collections.abc import Iterator, Sequence

from onnxtop.profiler.backends.tracer import TracerUnavailableError
from onnxtop.profiler.errors import RunError
from onnxtop.profiler.ort.node_profile import ProfiledRun
from onnxtop.profiler.ort.run_profiling import profiling_options, run_profile
from onnxtop.profiler.ort.runtime import OrtObject
from onnxtop.profiler.protocol.messages import Burst, TracedRun
from onnxtop.profiler.runner.session.binding import BoundSession
from onnxtop.profiler.runner.tracing.bursts import Bursts
from onnxtop.profiler.runner.tracing.ort_profile import take_file
from onnxtop.profiler.runner.tracing.placement import tell_allocator
from onnxtop.profiler.runner.workloads.workload import Phase
from onnxtop.profiler.statistics import FEWEST_TRACED_RUNS

_QUICK_RUN_S = 0.1
_LONGEST_BURST_S = 1.0
_EVENTS_IN_A_BURST = 100  # each costs tens of microseconds, which is better spent on fresher bursts
# Recording a node costs microseconds and kilobytes: minutes and gigabytes for a long Loop.
_RUN_LIMIT_S, _RUN_LIMIT_FACTOR = 5.0, 3


class NodeBursts(Bursts):
    """Profiles single runs of the session that the clean runs use."""

    def __init__(self, phase: Phase, *, wants_picture: bool) -> None:
        super().__init__(phase)
        self._wants_picture = wants_picture
        self._picture: Burst | None = None
        # In the first burst, since the next may be long in coming.
        self._fewest_runs = FEWEST_TRACED_RUNS

    def survey(self, run_s: float) -> None:
        is_quick = self._loaded.optimised and run_s < _QUICK_RUN_S
        is_free = not self._loaded.provider.may_leave_nodes  # or its profiler is in use
        if self._wants_picture and is_quick and is_free and not self._picture:
            self._phase.run_again()  # the second run lays out the model's memory for good
            self._picture = self._take(1, run_s)

    def first_picture(self, profiled: Sequence[ProfiledRun]) -> Burst | None:
        return self._picture

    def burst(self, runs: int, run_s: float) -> Burst:
        runs = min(runs, _EVENTS_IN_A_BURST // (len(self._nodes) or _EVENTS_IN_A_BURST))
        runs, self._fewest_runs = max(runs, self._fewest_runs), 1
        return self._take(runs, run_s)

    def expected_s(self, run_s: float) -> float:
        return self._loaded.load_s + run_s

    def _session_options(self) -> OrtObject:
        return self._loaded.options(profiled=self._loaded.provider.may_leave_nodes)

    def _open_and_save(self) -> None:
        """Save from a session apart: one that has saved holds its weights twice, packed and not."""
        super()._open_and_save()
        del self._loaded.bound
        self._loaded.open(self._session_options())

    def _take(self, runs: int, run_s: float) -> Burst:
        prefix, profiled = self._loaded.scratch / "run", []
        if cold_runs := int(self._phase.is_switched_to):
            self._phase.run_again()
        for _ in self._turns(runs):
            began_ns = time.time_ns()
            try:
                self._run_within(self._loaded.bound, profiling_options(prefix), run_s)
            except BaseException:
                run_profile(prefix).unlink(missing_ok=True)
                raise
            profiled += take_file(run_profile(prefix), began_ns)
        tell_allocator(self._loaded, profiled)
        return self._burst_of(profiled, cold_runs)

    def _turns(self, runs: int) -> Iterator[None]:
        """That many, or fewer if they are slow."""
        deadline = time.monotonic() + _LONGEST_BURST_S
        for _ in range(runs):
            yield
            if time.monotonic() > deadline:
                return

    def _run_within(self, bound: BoundSession, options: OrtObject, run_s: float) -> None:
        limit_s = _RUN_LIMIT_S + _RUN_LIMIT_FACTOR * run_s
        timer = threading.Timer(limit_s, setattr, (options, "terminate", True))
        timer.start()
        try:
            with self._loaded.explaining_failures():
                bound.release_outputs()
                bound.run(options)
        except RunError:
            if options.terminate:
                raise TracerUnavailableError("a run executes too many nodes to record") from None
            raise
        finally:
            timer.cancel()

    def _burst_of(self, profiled: Sequence[ProfiledRun], cold_runs: int) -> Burst:
        traced, nodes = list(map(self._traced_run, profiled)), self._nodes
        return Burst(traced, [], nodes.news(), nodes.shapes_vary, len(traced) + cold_runs)

    def _traced_run(self, run: ProfiledRun) -> TracedRun:
        if self._loaded.provider.compiles:
            self._rename_subgraphs(run)
        return self._nodes.host_run(run)

    def _rename_subgraphs(self, run: ProfiledRun) -> None:
        """A provider names what it compiles anew in each session. Only the last number lasts."""
        provider = self._loaded.provider
        for event in run.nodes:
            if event.name.startswith(f"{provider.runtime_name}_"):
                event.arguments.op_name = f"{provider.label} subgraph"
                event.name = f"{event.arguments.op_name} {event.name.rpartition('_')[2]}"
