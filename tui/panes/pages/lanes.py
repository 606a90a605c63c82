"""The chart of the timeline: lanes for kernels and copies, or for streams, over a ruler."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby

from onnxtop.profiler.frame import Profile, Span
from onnxtop.tui.render.charts import columns
from onnxtop.tui.render.drawing import Line, fit

LABEL_WIDTH = 10

_TICK_SPACING = 12
_SHORTEST_NAME = 5
_STREAMS_FOR_A_ROW = 4

_Owners = Sequence[int | None]
"""For each cell, the index of the span that covers most of it."""


@dataclass(frozen=True)
class Axis:
    """The part of a run that is in view, cut into the cells of a lane."""

    run_ms: float
    start_ms: float
    length_ms: float
    cells: int

    def place(self, ms: float) -> float:
        """Where a time falls, in cells from the left and within the view."""
        return min(max((ms - self.start_ms) / self.length_ms, 0.0), 1.0) * self.cells

    def cells_of(self, start_ms: float, length_ms: float) -> range:
        """The cells that a stretch of time covers. There is always at least one."""
        left = min(int(self.place(start_ms)), self.cells - 1)
        return range(left, max(round(self.place(start_ms + length_ms)), left + 1))


class Lanes:
    """The chart of one traced run, for the part of it that `axis` has in view."""

    def __init__(self, profile: Profile, axis: Axis) -> None:
        self.profile = profile
        self.axis = axis
        self._work = self._cover(lambda span: span.kind == "kernel")
        self._copies = self._cover(lambda span: span.kind != "kernel")
        self._streams: dict[int, tuple[list[float], _Owners]] = {}
        self._idle = self._idle_shares()

    def draw(self, selected: int, kernel_rows: int) -> list[Line]:
        rows = self._rows(selected, kernel_rows)
        return [[(fit(label, LABEL_WIDTH), "muted"), *line] for label, line in rows]

    def _rows(self, selected: int, kernel_rows: int) -> Iterator[tuple[str, Line]]:
        axis = self.axis
        whole = Axis(axis.run_ms, 0.0, axis.run_ms, axis.cells)
        yield "in view", _marked("─" * axis.cells, whole.cells_of(axis.start_ms, axis.length_ms))
        if self.profile.runs_at_once > 1:
            yield from self._stream_rows(selected, _STREAMS_FOR_A_ROW * kernel_rows)
        else:
            yield from self._kind_rows(selected, kernel_rows)
        yield "idle", [(columns(self._idle)[0], "overhead")]
        span, (rule, labels) = self.profile.timeline[selected], _ruler(axis)
        yield "selected", _marked(rule, axis.cells_of(span.start_ms, span.duration_ms))
        yield "", [(labels, "muted")]

    def _kind_rows(self, selected: int, kernel_rows: int) -> Iterator[tuple[str, Line]]:
        on_device = self.profile.clock == "device"
        (work, owners), (copies, copy_owners) = self._work, self._copies
        yield "", [(self._names(owners), "text")]
        for y, row in enumerate(columns(work, kernel_rows)):
            label = "kernels" if on_device else "nodes"
            yield "" if y else label, _shaded(row, owners, selected, "kernel")
        if on_device:
            yield "copies", _shaded(columns(copies)[0], copy_owners, selected, "copy")

    def _stream_rows(self, selected: int, most: int) -> Iterator[tuple[str, Line]]:
        """A lane for each stream. Of too many, those around the selected span's."""
        streams = sorted({span.stream for span in self.profile.timeline})
        first = max(streams.index(self.profile.timeline[selected].stream) - most + 1, 0)
        for stream in streams[first : first + most]:
            if stream not in self._streams:
                self._streams[stream] = self._cover(partial(_is_on, stream))
            work, owners = self._streams[stream]
            yield f"stream {stream + 1}", _shaded(columns(work)[0], owners, selected, "kernel")

    def _idle_shares(self) -> list[float]:
        """The share of each cell in which nothing runs, so that overlap counts once."""
        idle, reached = [1.0] * self.axis.cells, 0.0
        for span in sorted(self.profile.timeline, key=lambda span: span.start_ms):
            left = max(self.axis.place(span.start_ms), reached)
            reached = max(self.axis.place(span.start_ms + span.duration_ms), reached)
            for cell, overlap in _overlaps(left, reached):
                idle[cell] -= overlap
        return [round(share, 6) for share in idle]

    def _cover(self, counts: Callable[[Span], bool]) -> tuple[list[float], _Owners]:
        """The share of each cell that the spans of a lane cover."""
        axis = self.axis
        shares, largest = [0.0] * axis.cells, [0.0] * axis.cells
        owners: list[int | None] = [None] * axis.cells
        for index, span in enumerate(self.profile.timeline):
            start_ms, end_ms = span.start_ms, span.start_ms + span.duration_ms
            in_view = end_ms > axis.start_ms and start_ms < axis.start_ms + axis.length_ms
            if in_view and counts(span):
                for cell, overlap in _overlaps(axis.place(start_ms), axis.place(end_ms)):
                    shares[cell] += overlap
                    if overlap > largest[cell]:
                        largest[cell], owners[cell] = overlap, index
        return shares, owners

    def _names(self, owners: _Owners) -> str:
        text = ""
        for owner, width in _stretches(owners):
            name = ""
            if owner is not None and width >= _SHORTEST_NAME:
                name = self.profile.instructions[self.profile.timeline[owner].instruction].group
            text += fit(name, width - 1) + " "
        return text


def _is_on(stream: int, span: Span) -> bool:
    return span.stream == stream


def _overlaps(left: float, right: float) -> Iterator[tuple[int, float]]:
    """The cells between two places, and how much of each lies between them."""
    for cell in range(int(left), math.ceil(right)):
        yield cell, min(right, cell + 1) - max(left, cell)


def _stretches(owners: _Owners) -> Iterator[tuple[int | None, int]]:
    return ((owner, len(list(cells))) for owner, cells in groupby(owners))


def _shaded(row: str, owners: _Owners, selected: int, role: str) -> Line:
    """Colour a lane's row, span by span.

    Neighbours differ in shade where they are wide enough to tell apart.
    """
    line: Line = []
    for owner, width in _stretches(owners):
        style = f"{role} 70%" if width > 2 and owner and owner % 2 else role
        line.append((row[:width], "accent" if owner == selected else style))
        row = row[width:]
    return line


def _marked(rule: str, cells: range) -> Line:
    mark = ("━" * len(cells), "accent")
    return [(rule[: cells.start], "border"), mark, (rule[cells.stop :], "border")]


def _ruler(axis: Axis) -> tuple[str, str]:
    """A rule with ticks at round times, and their labels."""
    rough = axis.length_ms * _TICK_SPACING / axis.cells
    decade = 10.0 ** math.floor(math.log10(rough))
    step = next(n * decade for n in (1, 2, 5, 10, 20) if n * decade >= rough)
    unit, power = ("µs", 3) if axis.run_ms < 1 else ("ms", 0) if axis.run_ms < 5e3 else ("s", -3)
    decimals = max(-math.floor(math.log10(step) + 1e-9) - power, 0)
    rule, labels = ["─"] * axis.cells, ""
    end_ms = axis.start_ms + axis.length_ms
    for tick in range(math.ceil(axis.start_ms / step), int(end_ms / step) + 1):
        x = int(axis.place(tick * step))
        label = f"{tick * step * 10.0**power:,.{decimals}f} {unit}"
        if len(labels) <= x <= axis.cells - len(label):
            rule[x] = "┬"
            labels = labels.ljust(x) + label + " "
    return "".join(rule), labels.rstrip()
