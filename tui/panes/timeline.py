"""One traced run along a time axis: kernels, copies, and the idle gaps between them."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType

from onnxtop.profiler.formats import units
from onnxtop.profiler.frame import Profile, Span
from onnxtop.tui.charts import columns
from onnxtop.tui.drawing import BOX_MARGIN, Line, box, centred, fit, fit_name, joined, wrap
from onnxtop.tui.figures import absence
from onnxtop.tui.keys import TIMELINE_KEYS
from onnxtop.tui.panes.scrolling import ListPane

_LANE_LABEL = 9
_MOST_ZOOM = 2**16
_TICK_SPACING = 12
_SHORTEST_LABEL = 5


class _Axis:
    """The part of a run that is in view, cut into the cells of a lane."""

    def __init__(self, run_ms: float, zoom: float, centre_ms: float, cells: int) -> None:
        self.run_ms = run_ms
        self.cells = cells
        self.length_ms = run_ms / zoom
        self.start_ms = max(min(centre_ms - self.length_ms / 2, run_ms - self.length_ms), 0.0)

    def place(self, ms: float) -> float:
        return min(max((ms - self.start_ms) / self.length_ms, 0.0), 1.0) * self.cells

    def cover(self, spans: Iterable[tuple[int, Span]]) -> tuple[list[float], list[int | None]]:
        """For each cell, the share that the spans cover, and the span that covers most."""
        shares, largest = [0.0] * self.cells, [0.0] * self.cells
        owners: list[int | None] = [None] * self.cells
        for index, span in spans:
            left, right = self.place(span.start_ms), self.place(span.start_ms + span.duration_ms)
            for cell in range(int(left), math.ceil(right)):
                overlap = min(right, cell + 1) - max(left, cell)
                shares[cell] += overlap
                if overlap > largest[cell]:
                    largest[cell], owners[cell] = overlap, index
        return shares, owners


class Timeline(ListPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        *TIMELINE_KEYS,
        Binding("left", "step(-1)"),
        Binding("right", "step(1)"),
    ]

    zoom = 1.0
    _gap_rank = -1
    _axis: _Axis | None = None

    @property
    def spans(self) -> Sequence[Span]:
        profile = self.session.frame.profile
        return profile.timeline if profile else ()

    def row_count(self) -> int:
        return len(self.spans)

    def action_zoom(self, factor: float) -> None:
        self.zoom = min(max(self.zoom * factor, 1.0), _MOST_ZOOM)
        self.redraw()

    def action_next_gap(self) -> None:
        """Go through the gaps from the longest down."""
        if gaps := _gaps(self.spans):
            order = sorted(range(len(gaps)), key=lambda index: -gaps[index])
            self._gap_rank = (self._gap_rank + 1) % len(order)
            self.action_step(order[self._gap_rank] - self.cursor)

    def on_click(self, event: events.Click) -> None:
        if (axis := self._axis) and 0 < event.y < self.first_row_y - 1:
            ms = axis.start_ms + (event.x - 2 - _LANE_LABEL + 1) / axis.cells * axis.length_ms
            index = bisect_right(self.spans, ms, key=lambda span: span.start_ms) - 1
            self.action_step(index - self.cursor)

    def draw(self, width: int, height: int) -> list[Line]:
        frame, inner = self.session.frame, width - BOX_MARGIN
        title = [("Timeline", "text bold")]
        if not (frame.profile and self.spans):
            reason = frame.tracing.unavailable or absence(frame)
            body = centred(wrap(reason, inner, "muted"), inner, height - 2)
            return box(body, width, height, title=title)
        profile, gaps = frame.profile, _gaps(self.spans)
        self.step(0)
        busy_until = max(span.start_ms + span.duration_ms for span in self.spans)
        run_ms = max(profile.traced_run_ms or 0.0, busy_until) or 1.0
        selected = self.spans[self.cursor]
        centre_ms = selected.start_ms + min(selected.duration_ms, run_ms / self.zoom) / 2
        self._axis = axis = _Axis(run_ms, self.zoom, centre_ms, max(inner - _LANE_LABEL, 1))
        chart = [*self._lanes(profile, axis, lane_height=min(max(height // 8, 1), 4)), []]
        self.first_row_y = len(chart) + 2
        shown = self.rows_around_cursor(height - self.first_row_y - 1)
        rows = [self.marked(i, _row(profile, self.spans[i], gaps[i], inner - 2)) for i in shown]
        idle = (sum(gaps) + run_ms - busy_until) / run_ms
        facts = [f"one traced run of {units.duration(run_ms)}", f"idle {units.percent(idle)}"]
        return box(
            [*chart, _headings(profile, inner - 2), *rows],
            width,
            height,
            title=joined([title, *([(fact, "muted")] for fact in facts)]),
            corner=[(f"zoom {self.zoom:,.0f}×", "accent")] if self.zoom > 1 else [],
            footnote=[(f"{self.cursor + 1:,} of {len(self.spans):,}", "muted")],
            thumb=self.thumb(),
        )

    def _lanes(self, profile: Profile, axis: _Axis, lane_height: int) -> Iterator[Line]:
        spans = list(enumerate(self.spans))
        work, owners = axis.cover(each for each in spans if each[1].kind == "kernel")
        copies, copy_owners = axis.cover(each for each in spans if each[1].kind != "kernel")
        idle = [max(1 - a - b - 1e-6, 0.0) for a, b in zip(work, copies, strict=True)]
        yield _labelled(
            "whole run" if self.zoom > 1 else "", _overview(axis) if self.zoom > 1 else []
        )
        yield _labelled("", _names(profile, owners))
        label = "kernels" if profile.clock == "device" else "nodes"
        for y, row in enumerate(columns(work, lane_height)):
            yield _labelled("" if y else label, self._shaded(row, owners, "kernel"))
        if profile.clock == "device":
            row = columns(copies)[0]
            yield _labelled("copies", self._shaded(row, copy_owners, "copy"))
        yield _labelled("idle", [(columns(idle)[0], "overhead")])
        span = self.spans[self.cursor]
        left = min(int(axis.place(span.start_ms)), axis.cells - 1)
        cells = max(round(axis.place(span.start_ms + span.duration_ms)) - left, 1)
        yield from (_labelled("", line) for line in _ruler(axis, range(left, left + cells)))

    def _shaded(self, row: str, owners: Sequence[int | None], role: str) -> Line:
        """Neighbours differ in shade where they are wide enough to tell apart."""
        line: Line = []
        x = 0
        for owner, cells in groupby(owners):
            width = len(list(cells))
            look = f"{role} 70%" if width > 1 and owner and owner % 2 else role
            line.append((row[x : x + width], "accent" if owner == self.cursor else look))
            x += width
        return line


def _gaps(spans: Sequence[Span]) -> list[float]:
    """The idle time before each span. Spans on different streams can overlap."""
    ends = accumulate((span.start_ms + span.duration_ms for span in spans), max, initial=0.0)
    return [max(span.start_ms - end, 0.0) for span, end in zip(spans, ends, strict=False)]


def _labelled(label: str, line: Line) -> Line:
    return [(fit(label, _LANE_LABEL), "muted"), *line]


def _overview(axis: _Axis) -> Line:
    left = min(int(axis.start_ms / axis.run_ms * axis.cells), axis.cells - 1)
    width = max(round(axis.length_ms / axis.run_ms * axis.cells), 1)
    right = max(axis.cells - left - width, 0)
    return [("․" * left, "border"), ("━" * width, "accent"), ("․" * right, "border")]


def _names(profile: Profile, owners: Sequence[int | None]) -> Line:
    text = ""
    for owner, cells in groupby(owners):
        width = len(list(cells))
        named = owner is not None and width >= _SHORTEST_LABEL
        name = profile.instructions[profile.timeline[owner or 0].instruction].group
        text += fit(name, width - 1) + " " if named else " " * width
    return [(text, "text")]


def _ruler(axis: _Axis, selected: range) -> list[Line]:
    """Ticks at round times, with the selected span marked on the rule."""
    rough = axis.length_ms * _TICK_SPACING / axis.cells
    exponent = math.floor(math.log10(rough))
    step = next(n * 10.0**exponent for n in (1, 2, 5, 10) if n * 10.0**exponent >= rough)
    unit, scale = ("µs", 3) if axis.run_ms < 1 else ("ms", 0) if axis.run_ms < 5e3 else ("s", -3)
    decimals = max(-math.floor(math.log10(step) + 1e-9) - scale, 0)
    rule, labels = ["─"] * axis.cells, ""
    for tick in range(
        math.ceil(axis.start_ms / step), int((axis.start_ms + axis.length_ms) / step) + 1
    ):
        x = int(axis.place(tick * step))
        label = f"{tick * step * 10.0**scale:,.{decimals}f} {unit}"
        if len(labels) <= x <= axis.cells - len(label):
            rule[x] = "┬"
            labels = labels.ljust(x) + label
    before, after = "".join(rule[: selected.start]), "".join(rule[selected.stop :])
    return [
        [(before, "border"), ("▲" * len(selected), "accent"), (after, "border")],
        [(labels, "muted")],
    ]


def _name_widths(profile: Profile, width: int) -> tuple[int, int]:
    """The widths of the node's name and of the kernel's."""
    room = width - 3 * 11 - 2
    first = profile.instructions[profile.timeline[0].instruction]
    return (
        (room // 2, room - room // 2 - 2) if first.node and profile.clock == "device" else (room, 0)
    )


def _headings(profile: Profile, width: int) -> Line:
    node, kernel = _name_widths(profile, width)
    figures = "".join(fit(text, 11, right=True) for text in ("Start", "Time", "Idle before"))
    names = fit("Node", node) + "  " + fit("Kernel", kernel) if kernel else fit("Name", node)
    return [(f"  {names}  {figures}", "muted")]


def _row(profile: Profile, span: Span, gap_ms: float, width: int) -> Line:
    instruction = profile.instructions[span.instruction]
    node, kernel = _name_widths(profile, width)
    symbol = "" if span.kernel is None else instruction.kernels[span.kernel].symbol
    figures = (span.start_ms, span.duration_ms, gap_ms)
    return [
        (fit_name(instruction.name, node), "text"),
        (
            "  " + fit(symbol, kernel) if kernel else "",
            "muted" if span.kind == "kernel" else "copy",
        ),
        ("  " + "".join(fit(units.duration(ms), 11, right=True) for ms in figures), "text"),
    ]
