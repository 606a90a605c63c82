"""Bursts on a GPU, where a vendor's tracer times each kernel on the device."""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from onnxtop.profiler.activity import Activity, Window, split_into_runs
from onnxtop.profiler.attribution.kernels import (
    Attribution,
    KnownSequences,
    device_run,
    owners_by_launch_time,
    tell_apart,
)
from onnxtop.profiler.backends.lost_records import FEWEST_RUNS, LostRecords, Runs
from onnxtop.profiler.backends.tracer import DeviceTracer, TracerUnavailableError, clock_skew_ns
from onnxtop.profiler.ort.node_profile import ProfiledRun
from onnxtop.profiler.ort.runtime import OrtObject
from onnxtop.profiler.protocol.messages import NO_NODE, Burst, TracedRun
from onnxtop.profiler.runner.session.witness import Witness
from onnxtop.profiler.runner.tracing.bursts import Bursts
from onnxtop.profiler.runner.tracing.compiled_runs import CompiledRuns
from onnxtop.profiler.runner.workloads.workload import Crowd, Phase

_GAP_S = 0.0003  # between traced runs, so that clock skew cannot move a kernel into its neighbour
_SURVEY_RUNS, _BRANCHING_SURVEY_RUNS = FEWEST_RUNS, 16
_SURVEY_S = 1.0
# Each launch costs 10 µs, and the kernel sums of long runs agree to about 0.1%. But a burst's first
# kernel takes 0.6 µs longer, which only more runs keep out of a small model's times.
_LAUNCHES_IN_A_BURST, _FEWEST_BURST_RUNS = 400, 2

_Traced = list[tuple[Window, list[Activity]]]


class _Surveyed(NamedTuple):
    """The runs of one rehearsed step, with their launches."""

    traced: _Traced
    span_ns: range
    """When they ran, on the system clock."""
    skew_ns: int


class DeviceBursts(Bursts):
    def __init__(
        self,
        phase: Phase,
        tracer: DeviceTracer,
        witness: Witness,
        crowd: Callable[[float], Crowd | None],
    ) -> None:
        """`crowd` is given the seconds of a run."""
        super().__init__(phase)
        self._tracer, self._witness, self._crowd = tracer, witness, crowd
        self._sequences = KnownSequences()
        self._compiled: CompiledRuns | None = None
        self._lost = LostRecords()
        self._calls_without_kernels: tuple[int, ...] = ()
        self._expects_kernels = True
        self._is_recording = False
        self._launches = _LAUNCHES_IN_A_BURST
        self._surveyed: list[_Surveyed] = []
        self._captures = phase.loaded.provider.captures_graph()

    def survey(self, run_s: float) -> None:
        if self._loaded.provider.hides_nodes:
            return
        runs = _BRANCHING_SURVEY_RUNS if self._loaded.model.has_control_flow else _SURVEY_RUNS
        share, options = 1 / self._phase.samples, self._loaded.without_capture()
        with self._recording(detach=True, launches=True):
            skew_ns, began_ns = clock_skew_ns(self._tracer), time.time_ns()
            traced = self._run_and_stop(math.ceil(runs * share), options, _SURVEY_S * share)
            self._surveyed.append(_Surveyed(traced, range(began_ns, time.time_ns()), skew_ns))

    def first_picture(self, profiled: Sequence[ProfiledRun]) -> Burst | None:
        learn = self._learn_program if self._loaded.provider.hides_nodes else self._learn_nodes
        burst = learn(profiled)
        self._lost.refuse_many()  # a tracer that does not work is best found now
        if burst and self._captures:  # the graph's replays are what will be measured
            burst.runs, self._lost = [], LostRecords()
        return burst

    def burst(self, runs: int, run_s: float) -> Burst:
        self._lost.refuse_many()  # only now, since the last burst may have had runs to retract
        if crowd := self._crowd(run_s):
            return self._burst_of_crowd(crowd)
        if self._phase.is_switched_to:
            self._phase.run_again()
        runs = min(runs, max(_FEWEST_BURST_RUNS, _LAUNCHES_IN_A_BURST // self._launches))
        with self._recording(detach=not self._captures):
            return self._burst_of(self._run_and_stop(runs, self._phase.run_options))

    def _session_options(self) -> OrtObject:
        return self._loaded.options(profiled=True)  # for the survey

    def _learn_program(self, profiled: Sequence[ProfiledRun]) -> Burst | None:
        for run in profiled[-1:]:
            self._note_nodes(self._nodes.observe(run))
        if self._expects_kernels:
            self._compiled = CompiledRuns(self._loaded, self._nodes, self._calls_without_kernels)
        if self._captures:
            return None
        with self._recording(detach=True):
            return self._burst_of(self._run_and_stop(_SURVEY_RUNS, seconds=_SURVEY_S))

    def _learn_nodes(self, profiled: Sequence[ProfiledRun]) -> Burst:
        surveyed, self._surveyed = self._surveyed, []
        for traced, span_ns, skew_ns in surveyed:
            runs = [run for run in profiled if run.start_ns + run.duration_ns // 2 in span_ns]
            if not runs:  # the kernels' own times are still to be had
                self._loaded.bench.note(
                    "kernels cannot be given to nodes: the profile lacks their runs"
                )
            # Past its limit of events, the profile lacks the last runs.
            for (_, activities), run in zip(traced, runs, strict=False):
                calls = self._note_nodes(self._nodes.observe(run))
                owners = owners_by_launch_time(activities, run.nodes, calls, skew_ns)
                self._sequences.learn(activities, Attribution(calls, tuple(owners)))
        return self._burst_of([run for each in surveyed for run in each.traced])

    @contextlib.contextmanager
    def _recording(self, *, detach: bool, launches: bool = False) -> Iterator[None]:
        try:
            self._tracer.start(launches=launches)
            self._is_recording = True
            yield
        except TracerUnavailableError:
            # The run may go on without it, so leave as little of it as can be.
            with contextlib.suppress(TracerUnavailableError):
                if self._is_recording:
                    self._stop()
                if detach:
                    self._tracer.detach()
            raise
        if detach:
            self._tracer.detach()

    def _stop(self) -> list[Activity]:
        self._is_recording = False
        return self._tracer.stop()

    def _note_nodes(self, calls: Sequence[int]) -> tuple[int, ...]:
        self._calls_without_kernels = tuple(filter(self._nodes.launches_nothing, calls))
        self._expects_kernels = len(self._calls_without_kernels) < len(calls)
        return tuple(calls)

    def _run_and_stop(
        self, runs: int, options: OrtObject = None, seconds: float = float("inf")
    ) -> _Traced:
        bound = self._loaded.bound
        windows: list[Window] = []
        deadline = time.monotonic() + seconds
        with self._loaded.explaining_failures():
            while len(windows) < runs and time.monotonic() < deadline:
                if windows:
                    time.sleep(_GAP_S)
                bound.release_outputs()
                start_ns = self._tracer.now_ns()
                bound.run(options)
                windows.append((start_ns, self._tracer.now_ns()))
        activities = self._stop()
        self._witness.tell_records(windows, activities)
        return list(zip(windows, split_into_runs(activities, windows), strict=True))

    def _burst_of_crowd(self, crowd: Crowd) -> Burst:
        with self._loaded.explaining_failures():
            if self._phase.is_switched_to:
                crowd.run()
            with self._recording(detach=True):
                start_ns = self._tracer.now_ns()
                crowd.run()
                end_ns = self._tracer.now_ns()
                (activities,) = split_into_runs(self._stop(), [(start_ns, end_ns)])
        runs = tell_apart(activities, crowd.size, self._sequences)
        whole = runs
        if self._expects_kernels:
            is_whole = self._lost.sift_overlapping(runs, may_differ=self._may_differ)
            whole = list(itertools.compress(runs, is_whole))
        window = min([start_ns, *(each.start_ns for each in activities[:1])]), end_ns
        streams = dict.fromkeys(activity.stream for activity in activities)
        lanes = {stream: lane for lane, stream in enumerate(streams)}
        names: dict[str, int] = {}
        return Burst(
            [self._traced_run(window, run, names, lanes) for run in whole],
            list(names),
            self._nodes.news(),
            self._nodes.shapes_vary,
            completed_runs=1,  # together they take as long as one does under load
            lost_runs=len(runs) - len(whole),
            overlaps=True,
        )

    @property
    def _may_differ(self) -> bool:
        return self._loaded.model.has_control_flow or self._nodes.shapes_vary

    def _burst_of(self, traced: _Traced) -> Burst:
        whole, retracts = traced, False
        self._launches = max([1, *(len(activities) for _, activities in traced)])
        if self._expects_kernels:
            is_whole, retracts = self._lost.sift(
                [activities for _, activities in traced],
                may_differ=self._may_differ,
                fit=self._fit_the_program,
            )
            whole = list(itertools.compress(traced, is_whole))
        names: dict[str, int] = {}
        runs = [self._traced_run(window, activities, names, {}) for window, activities in whole]
        return Burst(
            runs,
            list(names),
            self._nodes.news(),
            self._nodes.shapes_vary,
            completed_runs=len(traced),
            lost_runs=len(traced) - len(whole),
            retracts=retracts,
        )

    def _fit_the_program(self, runs: Runs) -> list[bool]:
        return self._compiled.learn(runs, self._sequences) if self._compiled else [True] * len(runs)

    def _traced_run(
        self,
        window: Window,
        activities: list[Activity],
        names: dict[str, int],
        lanes: dict[int, int],
    ) -> TracedRun:
        unknown = Attribution(self._calls_without_kernels, (NO_NODE,) * len(activities))
        attribution = self._sequences.recognise(activities) or unknown
        return device_run(window, activities, attribution, names, lanes)
