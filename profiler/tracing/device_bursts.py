"""Bursts on a GPU, where a vendor's tracer times each kernel on the device."""

import time
from collections.abc import Sequence

from onnxtop.profiler.runtime.messages import NO_NODE, Burst, Call, Launch, TracedRun
from onnxtop.profiler.runtime.ort import OrtObject, load_runtime
from onnxtop.profiler.runtime.subject import Subject
from onnxtop.profiler.tracing.attribution import (
    Attribution,
    KnownSequences,
    Window,
    owners_by_launch_time,
    split_into_runs,
)
from onnxtop.profiler.tracing.base import Activity, DeviceTracer, TracerUnavailableError
from onnxtop.profiler.tracing.bursts import Bursts
from onnxtop.profiler.tracing.ort_profile import take_profile

_GAP_S = 0.0003  # between traced runs, so that clock skew cannot move a kernel into its neighbour
_SURVEY_RUNS, _BRANCHING_SURVEY_RUNS = 3, 16
_SURVEY_S = 1.0

_Traced = list[tuple[Window, list[Activity]]]


class DeviceBursts(Bursts):
    def __init__(self, subject: Subject, tracer: DeviceTracer) -> None:
        super().__init__(subject)
        self._tracer = tracer
        self._sequences = KnownSequences()
        self._cpu_calls: tuple[int, ...] = ()
        self._expects_kernels = True
        self._captures = subject.provider.captures_graph()

    def first_run(self) -> float:
        started = time.monotonic()
        self._subject.bound.run(self._without_capture())
        return time.monotonic() - started

    def survey(self, first_run_s: float) -> Burst | None:
        if self._subject.provider.fuses_graph:
            self._note_nodes(self._nodes.observe(take_profile(self._subject.bound.session)[-1]))
            return None if self._captures else self.burst(1, first_run_s)

        runs = _BRANCHING_SURVEY_RUNS if self._subject.model.has_control_flow else _SURVEY_RUNS
        self._tracer.start(launches=True)
        skew_ns = self._clock_skew_ns()
        traced = self._run_and_stop(runs, self._without_capture(), _SURVEY_S)
        self._tracer.detach()
        profiled = take_profile(self._subject.bound.session)[1:]
        # Past its limit of events, the profile lacks the last runs.
        for (_, activities), run in zip(traced, profiled, strict=False):
            calls = self._note_nodes(self._nodes.observe(run))
            owners = owners_by_launch_time(activities, run.nodes, calls, skew_ns)
            self._sequences.learn(activities, Attribution(calls, tuple(owners)))
        burst = self._burst_of(traced)
        if self._captures:
            burst.runs = []  # the graph's replays are what will be measured
        return burst

    def burst(self, runs: int, run_s: float) -> Burst:
        self._tracer.start()
        traced = self._run_and_stop(runs)
        if not self._captures:
            self._tracer.detach()
        return self._burst_of(traced)

    def _without_capture(self) -> OrtObject:
        """Run options under which nodes execute one by one, and no graph comes to exist."""
        options = load_runtime().RunOptions()
        if self._captures:
            options.add_run_config_entry("gpu_graph_id", "-1")
        return options

    def _note_nodes(self, calls: Sequence[int]) -> tuple[int, ...]:
        self._cpu_calls = tuple(filter(self._nodes.stays_on_cpu, calls))
        self._expects_kernels = len(self._cpu_calls) < len(calls)
        return tuple(calls)

    def _clock_skew_ns(self) -> int:
        """The system clock minus the tracer's, from the quickest of a few readings."""
        readings = [(time.time_ns(), self._tracer.now_ns(), time.time_ns()) for _ in range(20)]
        before, tracer_ns, after = min(readings, key=lambda reading: reading[2] - reading[0])
        return (before + after) // 2 - tracer_ns

    def _run_and_stop(
        self, runs: int, options: OrtObject = None, seconds: float = float("inf")
    ) -> _Traced:
        bound = self._subject.bound
        windows: list[Window] = []
        deadline = time.monotonic() + seconds
        while len(windows) < runs and time.monotonic() < deadline:
            if windows:
                time.sleep(_GAP_S)
            bound.release_outputs()
            start_ns = self._tracer.now_ns()
            bound.run(options)
            windows.append((start_ns, self._tracer.now_ns()))
        return list(zip(windows, split_into_runs(self._tracer.stop(), windows), strict=True))

    def _burst_of(self, traced: _Traced) -> Burst:
        if self._expects_kernels:
            traced = [(window, activities) for window, activities in traced if activities]
            if not traced:
                raise TracerUnavailableError("it recorded no kernels in runs that finished")
        names: dict[str, int] = {}
        runs = [self._traced_run(window, activities, names) for window, activities in traced]
        return Burst(runs, list(names), self._nodes.news(), self._nodes.shapes_vary, len(runs))

    def _traced_run(
        self, window: Window, activities: list[Activity], names: dict[str, int]
    ) -> TracedRun:
        unknown = Attribution(self._cpu_calls, (NO_NODE,) * len(activities))
        attribution = self._sequences.recognise(activities) or unknown
        origin_ns = min(window[0], activities[0].start_ns) if activities else window[0]
        launches = [
            Launch(
                owner,
                names.setdefault(activity.name, len(names)),
                activity.kind,
                activity.start_ns - origin_ns,
                activity.end_ns - activity.start_ns,
                activity.grid,
                activity.block,
            )
            for activity, owner in zip(activities, attribution.owners, strict=True)
        ]
        return TracedRun(
            origin_ns, window[1] - origin_ns, list(map(Call, attribution.calls)), launches
        )
