"""Bursts on the CPU, where ONNX Runtime's node profile holds the real times.

Its profiler starts only with a session and stops for good, so each burst builds a session. That is
quick from the saved optimised graph, and leaves the session of the clean runs untouched.
"""

import contextlib
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import psutil

from onnxtop.profiler.backends.tracer import TracerUnavailableError
from onnxtop.profiler.errors import OnnxtopError, RunError
from onnxtop.profiler.ort.options import set_optimisation
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime
from onnxtop.profiler.protocol.messages import Burst, TracedRun
from onnxtop.profiler.runner.session.binding import BoundSession
from onnxtop.profiler.runner.tracing.bursts import Bursts
from onnxtop.profiler.runner.tracing.ort_profile import ProfiledRun, discard_profile, take_profile
from onnxtop.profiler.runner.tracing.placement import tell_allocator
from onnxtop.profiler.runner.workloads.workload import Phase
from onnxtop.profiler.statistics import FEWEST_TRACED_RUNS

_COLD_START_MATTERS_BELOW_S = 1.0
_QUICK_RUN_S = 0.1
_SPIN = "session.intra_op.spin_duration_us"
_LONGEST_BURST_S = 1.0
_EVENTS_IN_A_BURST = 100  # each costs tens of microseconds, which is better spent on fresher bursts
# Recording a node costs microseconds and kilobytes: minutes and gigabytes for a long Loop.
_RUN_LIMIT_S, _RUN_LIMIT_FACTOR = 5.0, 3


class NodeBursts(Bursts):
    def __init__(self, phase: Phase) -> None:
        super().__init__(phase)
        self._picture: Burst | None = None
        self._fits_twice = True
        # In the first burst, since the next may be long in coming.
        self._fewest_runs = FEWEST_TRACED_RUNS
        # A thread has a heap of its own. In the clean runs' heap, the holes that the profiler's
        # events leave made a graph of 10,000 nodes five times slower for good.
        self._thread = ThreadPoolExecutor(max_workers=1)

    def survey(self, run_s: float) -> None:
        self._fits_twice = psutil.Process().memory_info().rss < psutil.virtual_memory().available
        # The first burst also describes the nodes. Paced by that cost, the second would be late.
        if self._loaded.optimised and run_s < _QUICK_RUN_S and not self._picture:
            self._phase.run_again()  # the second run lays out the model's memory for good
            self._picture = self._burst_apart(1, run_s)

    def first_picture(self, profiled: Sequence[ProfiledRun]) -> Burst | None:
        return self._picture

    def burst(self, runs: int, run_s: float) -> Burst:
        runs = min(runs, _EVENTS_IN_A_BURST // (len(self._nodes) or _EVENTS_IN_A_BURST))
        runs, self._fewest_runs = max(runs, self._fewest_runs), 1
        return self._burst_apart(runs, run_s)

    def expected_s(self, run_s: float) -> float:
        return self._loaded.load_s + run_s

    def _session_options(self) -> OrtObject:
        # Its idle threads would spin for 0.1 s, on the cores that a burst is being timed on.
        # Within a run they never wait this long. Older runtimes ignore the setting.
        options = self._loaded.options(profiled=self._loaded.provider.may_leave_nodes)
        if _SPIN not in self._loaded.settings.session_options:
            options.add_session_config_entry(_SPIN, "10000")
        return options

    def _open(self) -> None:
        super()._open()
        if self._loaded.optimised:
            self._drop_dead_inputs(self._loaded.optimised)

    def _open_and_save(self) -> None:
        """Save from a session apart: one that has saved holds its weights twice, packed and not."""
        super()._open_and_save()
        del self._loaded.bound
        self._loaded.open(self._session_options())

    def _burst_apart(self, runs: int, run_s: float) -> Burst:
        self.untraced_bytes = self.untraced_bytes or psutil.Process().memory_info().rss
        return self._thread.submit(self._burst, runs, run_s).result()

    def _burst(self, runs: int, run_s: float) -> Burst:
        loaded = self._loaded
        if loaded.optimised and self._fits_twice:
            with contextlib.suppress(OnnxtopError, MemoryError):
                options = loaded.options(profiled=True)
                set_optimisation(options, "none")
                return self._profile(loaded.bind(loaded.optimised, options), runs, run_s)
            self._fits_twice = False
        # Replace the main session, so that weights and activations are in memory only once.
        if changed := loaded.bench.files.first_changed():
            raise TracerUnavailableError(f"{changed} has changed, and a burst would load it again")
        del loaded.bound
        with loaded.bench.files.being_loaded():
            loaded.bound = loaded.bind(loaded.path, loaded.options(profiled=True))
        return self._profile(loaded.bound, runs, run_s)

    def _profile(self, bound: BoundSession, runs: int, run_s: float) -> Burst:
        cold_runs = int(run_s < _COLD_START_MATTERS_BELOW_S)
        deadline = time.monotonic() + _LONGEST_BURST_S
        try:
            for completed in range(1, cold_runs + runs + 1):
                self._run_within(bound, _RUN_LIMIT_S + _RUN_LIMIT_FACTOR * run_s)
                if completed > cold_runs and time.monotonic() > deadline:
                    break
        except BaseException:
            discard_profile(bound.session)
            raise
        profiled = take_profile(bound.session, least=cold_runs + 1)
        tell_allocator(self._loaded, profiled)
        traced = [self._traced_run(run) for run in profiled[cold_runs:]]
        return Burst(traced, [], self._nodes.news(), self._nodes.shapes_vary, completed)

    def _run_within(self, bound: BoundSession, limit_s: float) -> None:
        options = load_runtime().RunOptions()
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

    def _drop_dead_inputs(self, path: Path) -> None:
        """Mend the saved graph so that it asks for no input that it does not use.

        The copy of an IR 3 model demands, as inputs, weights that were folded away.
        """
        copy = onnx.load(path, load_external_data=False)
        known = {*self._loaded.inputs.values, *(tensor.name for tensor in copy.graph.initializer)}
        live = [value for value in copy.graph.input if value.name in known]
        if len(live) < len(copy.graph.input):
            copy.graph.ClearField("input")
            copy.graph.input.extend(live)
            path.write_bytes(copy.SerializeToString())
