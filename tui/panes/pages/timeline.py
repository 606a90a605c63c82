"""One traced run along a time axis, above the list of what it executed."""

from bisect import bisect_right
from itertools import accumulate
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType

from onnxtop.profiler import units
from onnxtop.profiler.frame import Profile
from onnxtop.tui.keys import TIMELINE_KEYS
from onnxtop.tui.panes.pages.lanes import LABEL_WIDTH, Axis, Lanes
from onnxtop.tui.panes.scrolling import ListPane
from onnxtop.tui.render.drawing import (
    BOX_MARGIN,
    Line,
    box,
    fit,
    fit_name,
    joined,
    message_box,
    phase_title,
)
from onnxtop.tui.render.figures import change, why_missing

_MOST_ZOOM = 2**16
_HEADINGS = ("Start", "Time", "Idle before")
_FIGURE_WIDTHS = (10, 10, 13)


class _TracedRun:
    """The spans of a profile's timeline, with the idle gap before each."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.spans = spans = profile.timeline
        # Spans on different streams can overlap, so idle time starts at the latest end so far.
        *ends, busy_until = accumulate(
            (s.start_ms + s.duration_ms for s in spans), max, initial=0.0
        )
        self.gaps = [max(span.start_ms - end, 0.0) for span, end in zip(spans, ends, strict=True)]
        self.length_ms = max(profile.traced_run_ms or 0.0, busy_until, 1e-6)
        self.idle_share = (sum(self.gaps) + self.length_ms - busy_until) / self.length_ms
        self.names_kernels = any(i.node and i.kernels for i in profile.instructions)


class Timeline(ListPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        *TIMELINE_KEYS,
        Binding("left", "step(-1)"),
        Binding("right", "step(1)"),
    ]

    zoom = 1.0
    _gap_rank = -1
    _run: _TracedRun | None = None
    _lanes: Lanes | None = None

    def row_count(self) -> int:
        return len(self._run.spans) if self._run else 0

    def action_zoom(self, factor: float) -> None:
        self.zoom = min(max(self.zoom * factor, 1.0), _MOST_ZOOM)
        self.redraw()

    def action_next_gap(self) -> None:
        """Go through the gaps from the longest down."""
        if self._run:
            order = sorted(range(self.row_count()), key=self._run.gaps.__getitem__, reverse=True)
            self._gap_rank = (self._gap_rank + 1) % len(order)
            self.action_step(order[self._gap_rank] - self.cursor)

    def on_click(self, event: events.Click) -> None:
        if self._run and self._lanes and 1 < event.y < self.first_row_y - 1:
            axis = self._lanes.axis
            ms = axis.start_ms + (event.x - LABEL_WIDTH - 1) / axis.cells * axis.length_ms
            index = bisect_right(self._run.spans, ms, key=lambda span: span.start_ms) - 1
            self.action_step(index - self.cursor)

    def draw(self, width: int, height: int) -> list[Line]:
        frame, inner = self.session.shown, width - BOX_MARGIN
        if not (frame.profile and frame.profile.timeline):
            self._run = None
            reason = frame.tracing.unavailable or why_missing(frame)
            return message_box("Timeline", reason, width, height, self.session.phase)
        if not self._run or self._run.profile is not frame.profile:
            self._run = _TracedRun(frame.profile)
        run = self._run
        self.step(0)
        chart = self._lanes_of(run, inner).draw(self.cursor, min(max(height // 10, 1), 4))
        self.first_row_y = len(chart) + 3
        shown = self.rows_around_cursor(height - self.first_row_y - 1)
        rows = [self.marked(index, _row(run, index, inner - 2)) for index in shown]
        return box(
            [*chart, [], _headings(run, inner - 2), *rows],
            width,
            height,
            title=self._title(run),
            corner=[(f"zoom {self.zoom:,.0f}×", "accent")] if self.zoom > 1 else [],
            footnote=[(f"{self.cursor + 1:,} of {len(run.spans):,}", "muted")],
            thumb=self.thumb(),
        )

    def _lanes_of(self, run: _TracedRun, width: int) -> Lanes:
        """The lanes at the present zoom.

        The view is centred on the selected span, as far as the run's ends allow.
        """
        span, length_ms = run.spans[self.cursor], run.length_ms / self.zoom
        start_ms = span.start_ms + (min(span.duration_ms, length_ms) - length_ms) / 2
        start_ms = max(min(start_ms, run.length_ms - length_ms), 0.0)
        axis = Axis(run.length_ms, start_ms, length_ms, max(width - LABEL_WIDTH, 1))
        if not self._lanes or self._lanes.profile is not run.profile or self._lanes.axis != axis:
            self._lanes = Lanes(run.profile, axis)
        return self._lanes

    def _title(self, run: _TracedRun) -> Line:
        baseline = self.session.shown_baseline
        pinned_ms = baseline.profile.traced_run_ms if baseline and baseline.profile else None
        at_once = run.profile.runs_at_once
        runs = f"{at_once} runs at once" if at_once > 1 else "one traced run"
        length = [(f"{runs}, {units.duration(run.length_ms)}", "muted")]
        return joined(
            [
                phase_title("Timeline", self.session.phase),
                joined([length, change(run.length_ms, pinned_ms)], " "),
                [(f"idle {units.percent(run.idle_share)}", "text")],
            ]
        )


def _cells(run: _TracedRun, name: str, kernel: str, figures: list[str], width: int) -> list[str]:
    room = width - sum(_FIGURE_WIDTHS)
    kernel_width = room // 2 if run.names_kernels else 0
    aligned = (fit(text, w, right=True) for text, w in zip(figures, _FIGURE_WIDTHS, strict=True))
    return [fit_name(name, room - kernel_width), fit(f"  {kernel}", kernel_width), "".join(aligned)]


def _headings(run: _TracedRun, width: int) -> Line:
    return [("  " + "".join(_cells(run, "Name", "Kernel", list(_HEADINGS), width)), "muted")]


def _row(run: _TracedRun, index: int, width: int) -> Line:
    span = run.spans[index]
    instruction = run.profile.instructions[span.instruction]
    kernel = "" if span.kernel is None else instruction.kernels[span.kernel].symbol
    figures = [units.duration(ms) for ms in (span.start_ms, span.duration_ms, run.gaps[index])]
    styles = ("text", "muted" if span.kind == "kernel" else "copy", "text")
    return list(zip(_cells(run, instruction.name, kernel, figures, width), styles, strict=True))
