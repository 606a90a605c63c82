"""Achieved TFLOP/s against arithmetic intensity, under the ceilings that were measured."""

import heapq
import math
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.binding import BindingType

from onnxtop.profiler.formats import units
from onnxtop.profiler.frame import Ceilings
from onnxtop.tui.charts import BRAILLE_BLANK, BRAILLE_DOTS
from onnxtop.tui.drawing import BOX_MARGIN, Line, Run, box, centred, fit, fit_name, joined, wrap
from onnxtop.tui.figures import absence, gigabytes_per_s, teraflops, throughput
from onnxtop.tui.keys import ROOFLINE_KEYS
from onnxtop.tui.panes.scrolling import ListPane
from onnxtop.tui.rows import Grouping, Row
from onnxtop.tui.session import LiveSession

_MARKS = string.ascii_uppercase
_AXIS_WIDTH = 8


@dataclass(frozen=True)
class _Point:
    row: Row
    intensity: float
    """FLOP a byte."""
    teraflops: float


class _Scale:
    """A logarithmic axis over whole decades."""

    def __init__(self, values: Sequence[float], cells: int) -> None:
        self.low = math.floor(math.log10(min(values) / 1.2))
        self.high = math.ceil(math.log10(max(values) * 1.2))
        self.cells = cells

    def place(self, value: float) -> float:
        return (math.log10(value) - self.low) / (self.high - self.low) * (self.cells - 1) + 0.5

    def value(self, place: float) -> float:
        return math.pow(10, self.low + (place - 0.5) / (self.cells - 1) * (self.high - self.low))

    def ticks(self) -> dict[int, str]:
        return {int(self.place(10.0**n)): f"{10.0**n:g}" for n in range(self.low, self.high + 1)}


class Roofline(ListPane):
    BINDINGS: ClassVar[list[BindingType]] = [*ROOFLINE_KEYS]

    grouping: Grouping = "operator"
    _points: Sequence[_Point] = ()

    def action_group(self) -> None:
        self.grouping = "node" if self.grouping == "operator" else "operator"
        self.action_step(-self.cursor)

    def row_count(self) -> int:
        return len(self._points)

    def draw(self, width: int, height: int) -> list[Line]:
        frame, inner = self.session.frame, width - BOX_MARGIN
        title = [("Roofline", "text bold")]
        self._points = points = self._slowest()
        if not (frame.profile and points):
            reason = f"{units.MISSING}: it takes kernel times of nodes whose shapes are known"
            lines = wrap(reason if frame.timing else absence(frame), inner, "muted")
            return box(centred(lines, inner, height - 2), width, height, title=title)
        listed = max(min(len(points), (height - 2) // 4), 1)
        shown = self.rows_around_cursor(listed)
        chart = self._chart(points, inner, height - 4 - listed)
        self.first_row_y = len(chart) + 3
        rows = [
            self.marked(i, _row(_MARKS[i], points[i], frame.ceilings, inner - 2)) for i in shown
        ]
        facts = [[(f"{frame.profile.clock} time", "muted")], [(f"by {self.grouping}", "text")]]
        return box(
            [*chart, [], [("  " + _cells(_HEADINGS, inner - 2), "muted")], *rows],
            width,
            height,
            title=joined([title, *facts]),
            footnote=self._ceilings(),
            thumb=self.thumb(),
        )

    def _slowest(self) -> list[_Point]:
        source = self.session.rows()
        rows = source.flat(self.grouping) if source else []
        points = []
        for row in heapq.nlargest(4 * len(_MARKS), rows, key=lambda row: row.time_ms):
            achieved, moved = teraflops(row.group), gigabytes_per_s(row.group)
            if achieved and moved:
                points.append(_Point(row, achieved * 1e3 / moved, achieved))
        return points[: len(_MARKS)]

    def _ceilings(self) -> Line:
        if ceilings := self.session.frame.ceilings:
            peaks = [f"{name} {throughput(peak)} TFLOP/s" for name, peak in ceilings.tflops.items()]
            peaks.append(f"{throughput(ceilings.gigabytes_per_s)} GB/s")
            return [("measured ceilings ", "muted"), (" · ".join(peaks), "text")]
        if isinstance(self.session, LiveSession):
            return [
                ("no ceilings yet: ", "muted"),
                ("c", "accent bold"),
                (" measures them", "muted"),
            ]
        return [("no ceilings were measured", "muted")]

    def _chart(self, points: Sequence[_Point], width: int, height: int) -> list[Line]:
        columns, rows = width - _AXIS_WIDTH, height - 3
        if columns < 2 or rows < 2:
            return []
        ceilings = self.session.frame.ceilings
        bandwidth = ceilings.gigabytes_per_s / 1e3 if ceilings else 0.0
        peaks = (
            {k: v for k, v in ceilings.tflops.items() if v > 0} if ceilings and bandwidth else {}
        )
        ridges = [peak / bandwidth * 2 for peak in peaks.values()]
        across = _Scale([*(point.intensity for point in points), *ridges], columns)
        up = _Scale([*(point.teraflops for point in points), *peaks.values()], rows)
        cells = _roofs(peaks, bandwidth, across, up)
        for index in [*reversed(range(len(points))), self.cursor]:  # the slowest hide the others
            point = points[index]
            look = "accent cursor" if index == self.cursor else "kernel bold"
            cell = int(across.place(point.intensity)), int(up.place(point.teraflops))
            cells[cell] = (_MARKS[index], look)
        return _with_axes(cells, across, up)


def _roofs(
    peaks: dict[str, float], bandwidth: float, across: _Scale, up: _Scale
) -> dict[tuple[int, int], Run]:
    """Each roof in braille dots, two across and four up in a cell, with its type at its end."""
    dots: dict[tuple[int, int], int] = {}
    for peak in peaks.values():
        for x in range(across.cells * 2):
            y = math.floor(up.place(min(peak, bandwidth * across.value((x + 0.5) / 2))) * 4)
            cell = x // 2, y // 4
            dots[cell] = dots.get(cell, BRAILLE_BLANK) | BRAILLE_DOTS[3 - y % 4][x % 2]
    cells = {cell: (chr(code), "power") for cell, code in dots.items()}
    names: dict[int, str] = {}
    for name, peak in peaks.items():
        y = int(up.place(peak))
        names[y] = f"{names.get(y, '')} {name}"
    for y, text in names.items():
        for x, character in enumerate(text, across.cells - len(text)):
            cells[x, y] = (character, "power")
    return cells


def _with_axes(cells: dict[tuple[int, int], Run], across: _Scale, up: _Scale) -> list[Line]:
    heights, places = up.ticks(), across.ticks()
    lines: list[Line] = [[("TFLOP/s", "muted")]]
    for y in reversed(range(up.cells)):
        label = fit(heights.get(y, ""), _AXIS_WIDTH - 2, right=True)
        blanks = [("․" if y in heights and x % 2 else " ", "border") for x in range(across.cells)]
        row = [cells.get((x, y), blank) for x, blank in enumerate(blanks)]
        lines.append([(label, "muted"), (" ┤" if y in heights else " │", "border"), *row])
    rule = "".join("┬" if x in places else "─" for x in range(across.cells))
    labels = " " * _AXIS_WIDTH
    for x, text in places.items():
        start = _AXIS_WIDTH + min(x, across.cells - len(text))
        labels = labels.ljust(start) + text if start >= len(labels) else labels
    lines.append([(" " * (_AXIS_WIDTH - 1) + "╰" + rule, "border")])
    return [*lines, [("FLOP/B".ljust(_AXIS_WIDTH) + labels[_AXIS_WIDTH:], "muted")]]


_HEADINGS = ("Name", "Time", "TFLOP/s", "GB/s", "FLOP/B", "Of its roof")


def _row(mark: str, point: _Point, ceilings: Ceilings | None, width: int) -> Line:
    texts = (
        point.row.name,
        units.duration(point.row.time_ms),
        throughput(point.teraflops),
        throughput(gigabytes_per_s(point.row.group)),
        throughput(point.intensity),
        _of_roof(point, ceilings),
    )
    return [(mark, "kernel bold"), (_cells(texts, width)[1:], "text")]


def _cells(texts: Sequence[str], width: int) -> str:
    name, *figures, roof = texts
    rest = "".join(fit(text, 9, right=True) for text in figures) + fit(roof, 16, right=True)
    return "  " + fit_name(name, max(width - len(rest) - 2, 8)) + rest


def _of_roof(point: _Point, ceilings: Ceilings | None) -> str:
    """How near the point is to the lower of its two ceilings, and which that is."""
    types = point.row.group.compute_types
    if not (ceilings and len(types) == 1 and (peak := ceilings.tflops.get(types[0]))):
        return units.MISSING
    by_memory = point.intensity * ceilings.gigabytes_per_s / 1e3
    roof, limit = min((peak, "compute"), (by_memory, " memory"))
    return f"{units.percent(point.teraflops / roof)} {limit}" if roof else units.MISSING
