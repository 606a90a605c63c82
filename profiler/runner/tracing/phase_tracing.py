"""Tracing each phase of a workload, and sending what is found."""

import functools
import time
from collections import Counter
from collections.abc import Mapping

from onnxtop.profiler.ort.run_profiling import can_profile_runs
from onnxtop.profiler.protocol.messages import Burst
from onnxtop.profiler.runner.session.bench import Bench
from onnxtop.profiler.runner.session.witness import Witness
from onnxtop.profiler.runner.tracing.bursts import Bursts
from onnxtop.profiler.runner.tracing.device_bursts import DeviceBursts
from onnxtop.profiler.runner.tracing.node_bursts import NodeBursts
from onnxtop.profiler.runner.tracing.pacing import Pacer, runs_in_burst
from onnxtop.profiler.runner.tracing.placement import check_placement
from onnxtop.profiler.runner.tracing.rebuilt_bursts import RebuiltBursts
from onnxtop.profiler.runner.workloads.workload import Phase, Workload

_COLD_CACHES_MATTER_BELOW_S = 0.1
_ENOUGH_RUNS = 8
_ENOUGH_S = 1.0
_DRAIN_S = 0.1


class PhaseTracing:
    """Opens the phases' sessions as their tracer needs them, and takes their bursts.

    Call `survey` for each rehearsed step, then `end_survey`, and then trace at will. A method
    that takes a phase traces the step that is staged, and does nothing without a tracer.
    """

    def __init__(
        self, bench: Bench, workload: Workload, witness: Witness, *, is_live: bool
    ) -> None:
        self._bench, self._workload = bench, workload
        self._tracers = tracers = bench.tracers
        self._traced_runs: Counter[Phase] = Counter()
        self._bursts: dict[Phase, Bursts] = {}
        for phase in workload.phases:
            if tracers.device_tracer:
                crowd = functools.partial(workload.crowd, phase)
                self._bursts[phase] = DeviceBursts(phase, tracers.device_tracer, witness, crowd)
            elif tracers.name:
                kind = NodeBursts if can_profile_runs() else RebuiltBursts
                self._bursts[phase] = kind(phase, wants_picture=is_live)
            elif not phase.loaded.is_open:
                phase.loaded.open(phase.loaded.options(profiled=bench.provider.may_leave_nodes))

    @property
    def untraced_bytes(self) -> int | None:
        """The resident set before a burst first built a session, much of which the heap keeps."""
        return next(filter(None, (each.untraced_bytes for each in self._bursts.values())), None)

    def survey(self, phase: Phase, run_s: float) -> None:
        if self._tracers.name:
            bursts = self._bursts[phase]
            with self._tracers.guarded(bursts.expected_s(run_s)):
                bursts.survey(run_s)

    def end_survey(self, run_s: Mapping[Phase, float]) -> None:
        """Turn the profilers off, which would slow the clean runs, and send the first pictures."""
        is_profiled = self._bench.provider.may_leave_nodes or self._tracers.device_tracer
        graphs = self._workload.graphs if is_profiled else []
        profiles = {loaded: check_placement(loaded) for loaded in graphs}
        is_untold = self._bench.provider.compiles and not self._bursts  # a survey says so itself
        if is_untold and not all(loaded.saved_programs() for loaded in graphs):
            self._bench.note("the provider saved no program, so the next start compiles again")
        for phase, bursts in self._bursts.items():
            if self._tracers.name:
                with self._tracers.guarded(bursts.expected_s(run_s[phase])):
                    if picture := bursts.first_picture(profiles.get(phase.loaded, ())):
                        picture.provisional = True
                        self._send(phase, picture)

    def burst(self, phase: Phase, run_s: float, pacer: Pacer | None = None) -> bool:
        """Take one burst, and return whether it holds any run."""
        if not self._tracers.name:
            return False
        started, bursts = time.monotonic(), self._bursts[phase]
        with self._tracers.guarded(bursts.expected_s(run_s)):
            burst = bursts.burst(runs_in_burst(run_s), run_s)
            if pacer:
                if run_s < _COLD_CACHES_MATTER_BELOW_S:
                    phase.run_again()
                    burst.completed_runs += 1
                pacer.record(started, time.monotonic(), burst.completed_runs * run_s)
                burst.cost = pacer.cost
            self._send(phase, burst)
            kept = 0 if burst.retracts else self._traced_runs[phase]
            self._traced_runs[phase] = kept + len(burst.runs)
            return bool(burst.runs)
        return False

    def trace_enough(self, phase: Phase, run_s: float) -> None:
        """Take a rehearsed step's share of the runs that a report needs of its phase."""
        self._traced_runs[phase] = 0
        self.burst(phase, run_s)
        deadline = time.monotonic() + _ENOUGH_S / phase.samples
        while self._tracers.name and self._traced_runs[phase] * phase.samples < _ENOUGH_RUNS:
            if self._traced_runs[phase] and time.monotonic() + run_s > deadline:
                break
            self.burst(phase, run_s)

    def _send(self, phase: Phase, burst: Burst) -> None:
        burst.phase, burst.ended = phase.name, time.monotonic()
        self._bench.tell(burst)
        self._bench.outbox.drain(timeout=_DRAIN_S)  # a large graph's burst overfills the pipe
