"""The last burst in the Trace Event format, which Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any

from onnxtop.profiler.errors import RunError
from onnxtop.profiler.frame import EarlierRun, Frame, Instruction, Kernel, Profile, Span

_PROCESS = 1
_TRACKS = {"kernel": "Kernels", "copy": "Copies", "fill": "Copies"}

_Event = dict[str, Any]
_Slice = tuple[str, float, float, _Event]
"""One bar of the trace: its track, its start and end, and its event."""


def trace_json(frame: Frame) -> str:
    profile = frame.profile
    if profile is None or not profile.timeline:
        raise RunError(f"there is no trace: {frame.tracing.unavailable or 'no run was traced'}")
    title = f"{frame.setup.model_name} on {frame.setup.device.name}" if frame.setup else "onnxtop"
    tracks = _Tracks()
    slices = [tracks.place(*each) for each in _slices(profile)]
    process = _metadata("process_name", 0, f"{title} ({profile.clock} time)")
    events = ",\n".join(map(json.dumps, [process, *tracks.names(), *slices]))
    return f'{{"displayTimeUnit": "ns", "traceEvents": [\n{events}\n]}}\n'


class _Tracks:
    """Gives each slice a track to lie on.

    Perfetto drops slices that overlap on one track, so concurrent ones get further lanes.
    """

    def __init__(self) -> None:
        self._ids: dict[tuple[str, int], int] = {}
        self._busy_until_ns: dict[tuple[str, int], int] = {}

    def place(self, track: str, start_ms: float, end_ms: float, event: _Event) -> _Event:
        """The event of a slice, in the first lane of its track that is free.

        Slices of a track must come in the order of their starts.
        """
        start_ns, end_ns = round(start_ms * 1e6), round(end_ms * 1e6)
        lane = 0
        while self._busy_until_ns.get((track, lane), start_ns) > start_ns:
            lane += 1
        self._busy_until_ns[track, lane] = end_ns
        thread = self._ids.setdefault((track, lane), len(self._ids) + 1)
        times = {"ts": start_ns / 1000, "dur": (end_ns - start_ns) / 1000}
        return {"ph": "X", "pid": _PROCESS, "tid": thread, **times, **event}

    def names(self) -> Iterator[_Event]:
        for (track, lane), thread in self._ids.items():
            yield _metadata("thread_name", thread, f"{track} {lane + 1}" if lane else track)


def _slices(profile: Profile) -> Iterator[_Slice]:
    runs = [*profile.earlier_runs, EarlierRun(0.0, profile.traced_run_ms or 0.0, profile.timeline)]
    # The device's clock may be a little behind the host's.
    first_ms = runs[0].start_ms + min([0.0, *(span.start_ms for span in runs[0].timeline)])
    for run in runs:
        yield from _run_slices(profile, run, run.start_ms - first_ms)


def _run_slices(profile: Profile, run: EarlierRun, offset_ms: float) -> Iterator[_Slice]:
    if run.duration_ms:
        yield "Run", offset_ms, offset_ms + run.duration_ms, {"name": "traced run"}
    spans = sorted(run.timeline, key=attrgetter("stream", "start_ms"))
    for (stream, index), consecutive in groupby(spans, key=attrgetter("stream", "instruction")):
        instruction = profile.instructions[index]
        lane = f", stream {stream + 1}" if profile.runs_at_once > 1 else ""
        bars = [(span, span.start_ms + offset_ms) for span in consecutive]
        if instruction.node:
            end_ms = max(start_ms + span.duration_ms for span, start_ms in bars)
            yield "Nodes" + lane, bars[0][1], end_ms, _node_event(instruction)
        for span, start_ms in bars:
            kernel = None if span.kernel is None else instruction.kernels[span.kernel]
            if kernel or not instruction.node:
                event = _kernel_event(span, instruction, kernel)
                yield _TRACKS[span.kind] + lane, start_ms, start_ms + span.duration_ms, event


def _node_event(instruction: Instruction) -> _Event:
    arguments = {"node": instruction.name}
    if node := instruction.node:
        for side, tensors in (("inputs", node.inputs), ("outputs", node.outputs)):
            arguments[side] = ", ".join(f"{each.dtype} {list(each.shape)}" for each in tensors)
    return {"name": instruction.group, "cat": "node", "args": arguments}


def _kernel_event(span: Span, instruction: Instruction, kernel: Kernel | None) -> _Event:
    if kernel is None:
        return {"name": instruction.group, "cat": span.kind}
    arguments = {
        "full name": kernel.name,
        "instruction": instruction.name,
        "library": kernel.library,
        "grid": kernel.grid,
        "block": kernel.block,
    }
    known = {key: value for key, value in arguments.items() if value}
    return {"name": kernel.symbol, "cat": span.kind, "args": known}


def _metadata(kind: str, thread: int, name: str) -> _Event:
    return {"ph": "M", "name": kind, "pid": _PROCESS, "tid": thread, "args": {"name": name}}
