"""A model's node and kernel times, from the calls that the hook has traced."""

import itertools
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from onnxtop.profiler.activity import Activity, Window, split_into_runs
from onnxtop.profiler.analysis.blending import mean_profile
from onnxtop.profiler.attribution.kernels import (
    Attribution,
    KnownSequences,
    device_run,
    owners_by_launch_time,
)
from onnxtop.profiler.attribution.node_table import NodeTable
from onnxtop.profiler.attribution.placement import placement_of
from onnxtop.profiler.backends.lost_records import LostRecords
from onnxtop.profiler.backends.tracer import TracerUnavailableError
from onnxtop.profiler.frame import Phase, Placement, Profile, Setup, Tracing
from onnxtop.profiler.hook import wire
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.monitor.program.shapes import ShapeCalls
from onnxtop.profiler.monitor.trace_window import TraceWindow
from onnxtop.profiler.ort.node_profile import ProfiledRun, parse_profile
from onnxtop.profiler.protocol.messages import NO_NODE, Burst

_MOST_TRACED_SHAPES = 32
_NOTABLE_MOVE = 0.05

TracedCall = tuple[ShapeCalls, wire.Traced]


@dataclass
class Survey:
    """One process's calls of a profiled session, which wait for ONNX Runtime to write the file."""

    path: Path
    origin_ns: int
    calls: list[TracedCall] = field(default_factory=list)

    def take_runs(self) -> list[ProfiledRun]:
        """Read and remove the profile. A process that was killed has left none."""
        try:
            text = self.path.read_bytes()
        except FileNotFoundError:
            return []
        self.path.unlink()
        return parse_profile(text, self.origin_ns)


@dataclass
class _ShapeTraces:
    nodes: NodeTable
    window: TraceWindow
    sequences: KnownSequences = field(default_factory=KnownSequences)
    lost: LostRecords = field(default_factory=LostRecords)
    threads: set[int] = field(default_factory=set)


class Traces:
    def __init__(self, setup: Setup, model: Model | None) -> None:
        self.profile: Profile | None = None
        """That of the mean call, among the shapes that have been traced."""
        self.placement: Placement | None = None
        self.unavailable: str | None = None
        self._setup, self._model = setup, model
        self._shapes: dict[ShapeCalls, _ShapeTraces] = {}
        self._tracer: str | None = None
        self._traced_at: float | None = None
        self._lost_runs = self._reweighings = 0
        self._weights: dict[ShapeCalls, float] = {}

    @property
    def traced_calls(self) -> int:
        """All the calls so far of the shapes that have a profile."""
        return sum(shape.calls for shape in self._shapes if shape.profile)

    def tracing(self) -> Tracing:
        age_s = self._traced_at and time.monotonic() - self._traced_at
        return Tracing(self._tracer, self.unavailable, age_s, lost_runs=self._lost_runs)

    def add(self, calls: Sequence[TracedCall], runs: Sequence[ProfiledRun] = ()) -> None:
        """Take some calls, with the runs of ONNX Runtime's profile if they were surveyed."""
        on_gpu = self._setup.device.is_gpu
        if runs and on_gpu:
            self.placement, _ = placement_of(self._setup.provider_label, runs)
        runs = runs[1:] or runs  # the first is cold
        by_shape = defaultdict(list)
        for shape, call in calls:
            run = next((each for each in runs if _is_of(each, call)), None)
            if call.tracer if on_gpu else run:
                by_shape[shape].append((call, run))
        for shape, traced in by_shape.items():
            if traces := self._traces_of(shape):
                burst = self._on_device(traces, traced) if on_gpu else _on_host(traces, traced)
                shape.profile = traces.window.add(burst) or shape.profile
                self._tracer, self._traced_at = traced[0][0].tracer or "nodes", time.monotonic()
        self._blend(self._shares())

    def reweigh(self, *, exactly: bool) -> None:
        """Follow the shapes' shares of the calls, once they have moved enough to matter."""
        shares = self._shares()
        moved = sum(abs(share - self._weights.get(shape, 0)) for shape, share in shares.items())
        if moved > (0 if exactly else _NOTABLE_MOVE):
            self._reweighings += 1
            self._blend(shares)

    def _shares(self) -> dict[ShapeCalls, float]:
        calls = self.traced_calls
        return {each: each.calls / calls for each in self._shapes if each.profile and each.calls}

    def _blend(self, shares: dict[ShapeCalls, float]) -> None:
        self._weights = shares
        mean = mean_profile([Phase("", profile=s.profile, share=w) for s, w in shares.items()])
        self.profile = mean and replace(mean, bursts=mean.bursts + self._reweighings)

    def _traces_of(self, shape: ShapeCalls) -> _ShapeTraces | None:
        if shape not in self._shapes and len(self._shapes) < _MOST_TRACED_SHAPES:
            device = self._setup.device
            nodes = NodeTable(self._model, None, on_gpu=device.is_gpu)
            self._shapes[shape] = _ShapeTraces(nodes, TraceWindow(device, fused=self._setup.fused))
        return self._shapes.get(shape)

    def _on_device(
        self, traces: _ShapeTraces, traced: Sequence[tuple[wire.Traced, ProfiledRun | None]]
    ) -> Burst:
        runs: list[tuple[Window, list[Activity]]] = []
        set_ups: list[bool] = []
        for call, profiled in traced:
            set_ups.append(call.thread not in traces.threads)  # as CUDA does for each new thread
            traces.threads.add(call.thread)
            window = call.span_ns[0] - call.skew_ns, call.span_ns[1] - call.skew_ns
            (activities,) = split_into_runs(call.activities, [window])
            runs.append((window, activities))
            if profiled and not self._setup.fused:
                nodes = tuple(traces.nodes.observe(profiled))
                owners = owners_by_launch_time(activities, profiled.nodes, nodes, call.skew_ns)
                traces.sequences.learn(activities, Attribution(nodes, tuple(owners)))
        may_differ = not self._model or self._model.has_control_flow or traces.nodes.shapes_vary
        try:
            is_whole, retracts = traces.lost.sift(
                [each for _, each in runs],
                may_differ=may_differ,
                fit=lambda all: [True] * len(all),
                set_ups=set_ups,
            )
        except TracerUnavailableError as error:
            self.unavailable = f"{traced[0][0].tracer}: {error}"
            return Burst([])
        self.unavailable = None
        self._lost_runs += is_whole.count(False)
        if retracts:
            traces.window.forget_runs()
        names: dict[str, int] = {}
        whole = [
            device_run(window, each, traces.sequences.recognise(each) or _no_nodes(each), names, {})
            for window, each in itertools.compress(runs, is_whole)
        ]
        return Burst(whole, list(names), traces.nodes.news(), traces.nodes.shapes_vary)


def _on_host(
    traces: _ShapeTraces, traced: Sequence[tuple[wire.Traced, ProfiledRun | None]]
) -> Burst:
    runs = [traces.nodes.host_run(run) for _, run in traced if run]
    return Burst(runs, [], traces.nodes.news(), traces.nodes.shapes_vary)


def _no_nodes(activities: Sequence[Activity]) -> Attribution:
    return Attribution((), (NO_NODE,) * len(activities))


def _is_of(run: ProfiledRun, call: wire.Traced) -> bool:
    is_within = call.span_ns[0] <= run.start_ns + run.duration_ns // 2 <= call.span_ns[1]
    return is_within and call.thread in (0, run.thread)
