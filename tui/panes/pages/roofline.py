"""Achieved TFLOP/s against arithmetic intensity, under the ceilings that were measured."""

import heapq
import string
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar

from textual.binding import BindingType

from onnxtop.profiler import units
from onnxtop.profiler.analysis.grouping import Group
from onnxtop.profiler.frame import Ceilings
from onnxtop.profiler.protocol.messages import MeasureCeilings
from onnxtop.tui.keys import ROOFLINE_KEYS
from onnxtop.tui.panes.pages.roofline_plot import Mark, plot
from onnxtop.tui.panes.scrolling import ListPane
from onnxtop.tui.render.drawing import (
    BOX_MARGIN,
    Line,
    StyledText,
    box,
    fit,
    fit_name,
    joined,
    message_box,
    phase_title,
)
from onnxtop.tui.render.figures import (
    gigabytes_per_s,
    intensity,
    teraflops,
    throughput,
    why_missing,
)
from onnxtop.tui.state.rows import Grouping, Rows

_LETTERS = string.ascii_uppercase
_MOST_POINTS = 400
_HEADINGS = ("Name", "Time", "TFLOP/s", "GB/s", "FLOP/B", "Of its roof")


class Roofline(ListPane):
    """The roofline page: a plot, above the list of its points.

    The slowest rows have letters, the rest are dots, and the pinned run is in small letters.
    """

    BINDINGS: ClassVar[list[BindingType]] = [*ROOFLINE_KEYS]

    grouping: Grouping = "operator"
    _points: Sequence[Group] = ()

    def action_group(self) -> None:
        self.grouping = "node" if self.grouping == "operator" else "operator"
        self.action_step(-self.cursor)

    def row_count(self) -> int:
        return len(self._points)

    def draw(self, width: int, height: int) -> list[Line]:
        frame, inner = self.session.shown, width - BOX_MARGIN
        self._points = points = self._slowest(self.session.rows())
        if not (frame.profile and points):
            reason = f"{units.MISSING}: this needs the times and the shapes of nodes"
            if frame.setup and frame.hides_nodes:
                reason += f", and {frame.setup.provider_label} compiles the nodes away"
            reason = reason if frame.timing else why_missing(frame)
            return message_box("Roofline", reason, width, height, self.session.phase)
        listed = max(min(len(points), (height - 2) // 4), 1)
        shown = self.rows_around_cursor(listed)
        chart = plot(list(self._marks()), frame.ceilings, inner, height - 4 - listed)
        self.first_row_y = len(chart) + 3
        rows = (self.marked(i, _row(i, points[i], frame.ceilings, inner - 2)) for i in shown)
        facts = [[(f"{frame.profile.clock} time", "muted")], [(f"by {self.grouping}", "text")]]
        return box(
            [*chart, self._remark(shown), [("  " + _cells(_HEADINGS, inner - 2), "muted")], *rows],
            width,
            height,
            title=joined([phase_title("Roofline", self.session.phase), *facts]),
            corner=[("small letters: pinned", "warning")] if self.session.shown_baseline else [],
            footnote=self._ceilings(),
            thumb=self.thumb(),
        )

    def _slowest(self, source: Rows | None) -> list[Group]:
        rows = source.flat(self.grouping) if source else []
        slowest = heapq.nlargest(_MOST_POINTS, rows, key=lambda row: row.time_ms)
        groups = (row.group for row in slowest)
        return [g for g in groups if (teraflops(g) or 0) > 0 and (intensity(g) or 0) > 0]

    def _marks(self) -> Iterator[Mark]:
        """The marks to plot. The most important come last, as they hide the others."""
        points = self._points
        letters = {point.key: letter for point, letter in zip(points, _LETTERS, strict=False)}
        yield from (_mark(point, ("●", "kernel 60%")) for point in points[len(_LETTERS) :])
        for pinned in self._slowest(self.session.baseline_rows()):
            if pinned.key in letters:
                yield _mark(pinned, (letters[pinned.key].lower(), "warning"))
        for point in reversed(points[: len(_LETTERS)]):
            yield _mark(point, (letters[point.key], "kernel bold"))
        yield _mark(points[self.cursor], (_letter(self.cursor, "×"), "accent cursor"))

    def _remark(self, shown: range) -> Line:
        """Why the selected point is above its roof, or else the first in the list that is."""
        for index in (self.cursor, *shown):
            if why := _why_above(self._points[index], self.session.frame.ceilings):
                return [(f"  {_letter(index, '●')} is above its roof: ", "warning"), (why, "text")]
        return []

    def _ceilings(self) -> Line:
        if ceilings := self.session.frame.ceilings:
            peaks = ", ".join(f"{name} {throughput(top)}" for name, top in ceilings.tflops.items())
            figures = f"{peaks} TFLOP/s · {throughput(ceilings.gigabytes_per_s)} GB/s"
            return [("measured ceilings ", "muted"), (figures, "text")]
        if self.session.takes(MeasureCeilings):
            return [("no ceilings yet: press ", "muted"), ("c", "accent bold")]
        return [("no ceilings were measured", "muted")]


def _mark(point: Group, symbol: StyledText) -> Mark:
    return Mark(intensity(point) or 0.0, teraflops(point) or 0.0, symbol)


def _letter(index: int, otherwise: str) -> str:
    return _LETTERS[index] if index < len(_LETTERS) else otherwise


def _row(index: int, point: Group, ceilings: Ceilings | None, width: int) -> Line:
    rates = (throughput(figure(point)) for figure in (teraflops, gigabytes_per_s, intensity))
    texts = (point.name, units.duration(point.time_ms), *rates, _of_roof(point, ceilings))
    return [(_letter(index, "●"), "kernel bold"), (_cells(texts, width)[1:], "text")]


def _cells(texts: Iterable[str], width: int) -> str:
    name, *figures, roof = texts
    rest = "".join(fit(text, 9, right=True) for text in figures) + fit(roof, 15, right=True)
    return "  " + fit_name(name, max(width - len(rest) - 2, 8)) + rest


def _nearest_roof(point: Group, ceilings: Ceilings | None) -> tuple[float, str] | None:
    """How near the point is to the lower of its two ceilings, and which that is."""
    types = point.compute_types
    peak = ceilings.tflops.get(types[0]) if ceilings and len(types) == 1 else None
    if not (ceilings and ceilings.gigabytes_per_s and peak):
        return None
    of_compute = (teraflops(point) or 0.0) / peak
    of_memory = (gigabytes_per_s(point) or 0.0) / ceilings.gigabytes_per_s
    return max((of_compute, "compute"), (of_memory, "memory"))


def _of_roof(point: Group, ceilings: Ceilings | None) -> str:
    if not (roof := _nearest_roof(point, ceilings)):
        return units.MISSING
    share, limit = roof
    return f"{units.percent(share)} {limit:7}"


def _why_above(point: Group, ceilings: Ceilings | None) -> str | None:
    """How a point can be above its roof, if it is."""
    share, limit = _nearest_roof(point, ceilings) or (0.0, "")
    if share <= 1:
        return None
    if limit == "memory":
        each_call = units.size((point.bytes_moved or 0) / (point.calls or 1))
        return f"a cache can serve some of the {each_call} of a call"
    if all("Conv" in each.group for each in point.instructions):
        return "Winograd or FFT can take fewer FLOPs than counted"
    return "it outruns the one product that set the ceiling"
