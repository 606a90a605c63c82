"""The kernel table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from textual import events
from textual.actions import SkipAction
from textual.binding import Binding, BindingType
from textual.message import Message

from onnxtop.profiler import units
from onnxtop.profiler.stages import Stage, stage_text
from onnxtop.profiler.statistics import FEWEST_TRACED_RUNS
from onnxtop.tui.keys import TABLE_KEYS
from onnxtop.tui.panes.kernels import parts
from onnxtop.tui.panes.kernels.columns import Column, Columns
from onnxtop.tui.panes.scrolling import ListPane
from onnxtop.tui.render.drawing import (
    BOX_MARGIN,
    WIDEST_TEXT,
    Line,
    box,
    centred,
    first_that_fits,
    joined,
    phase_title,
    wrap,
)
from onnxtop.tui.render.figures import stopwatch, why_missing
from onnxtop.tui.state.rows import GROUPINGS, Query, Row, Rows
from onnxtop.tui.state.session import LiveSession, Session

_LONGEST_FILTER = 200


class KernelTable(ListPane):
    """The table of where a run's time goes, which the user can group, sort and filter."""

    BINDINGS: ClassVar[list[BindingType]] = [*TABLE_KEYS, Binding("escape", "clear_filter")]

    class Opened(Message):
        """The user asked for the detail of the selected row."""

    first_row_y = 2

    def __init__(self, session: Session, moved: Callable[[], None]) -> None:
        """Make the table, with a callback for changes that other panes must follow.

        `moved` follows a key that may change the selected row or what the keys do. A message would
        arrive after the table is painted, and its effect a frame later.
        """
        super().__init__(session)
        self._moved = moved
        self.view = Query()
        self.typing = False
        """Whether keys go to the filter."""
        self._rows: list[Row] = []
        self._columns: Columns | None = None
        self._layout: Sequence[Column] = ()
        self._parts: parts.Parts | None = None
        self._rows_for: tuple[object, ...] = ()

    @property
    def rows(self) -> list[Row]:
        self._update_rows()
        return self._rows

    @property
    def selected(self) -> Row | None:
        rows = self.rows
        return rows[min(self.cursor, len(rows) - 1)] if rows else None

    @property
    def baseline(self) -> Rows | None:
        """The pinned rows, if they can be matched with those in view."""
        source, pinned = self.session.rows(), self.session.baseline_rows()
        return source.comparable(pinned, self.view.grouping) if source else pinned

    def row_count(self) -> int:
        return len(self.rows)

    def draw(self, width: int, height: int) -> list[Line]:
        inner = width - BOX_MARGIN
        if self.rows and self._columns:
            body = self._body(self._columns, inner, height - 2)
        else:
            body = centred(self._why_empty(min(inner, WIDEST_TEXT)), inner, height - 2)
        title, footnote = self._title(inner), self._footnote()
        return box(body, width, height, title=title, footnote=footnote, thumb=self.thumb())

    def action_step(self, lines: int) -> None:
        super().action_step(lines)
        self._moved()

    def action_open(self) -> None:
        if self.selected:
            self.post_message(self.Opened())

    def action_group(self) -> None:
        following = GROUPINGS[(GROUPINGS.index(self.view.grouping) + 1) % len(GROUPINGS)]
        self._change_view(grouping=following)

    def action_sort(self, step: int) -> None:
        if self._columns:
            orders = self._columns.sort_orders()
            now = orders.index(self.view.sort) if self.view.sort in orders else 0
            self._change_view(sort=orders[(now + step) % len(orders)], reverse=False)

    def action_reverse(self) -> None:
        self._change_view(reverse=not self.view.reverse)

    def action_clear_filter(self) -> None:
        if not self.view.filter_text:
            raise SkipAction  # so that Escape goes back, where it can
        self._change_view(filter_text="")

    def action_unfold(self) -> None:
        if (row := self.selected) and row.unfolded is False:
            self._toggle(row)

    def action_fold(self) -> None:
        """Fold the selected module, or else go to the one that holds the selected row."""
        if (row := self.selected) and row.unfolded:
            self._toggle(row)
        elif row and row.depth:
            above = range(self.cursor, -1, -1)
            parent = next(i for i in above if self._rows[i].depth < row.depth)
            self.action_step(parent - self.cursor)

    def on_key(self, event: events.Key) -> None:
        """Start, edit and end the filter.

        It is typed in the table itself, so the arrows still move through the rows.
        """
        filter_text = self.view.filter_text
        if not self.typing:
            if event.key != "slash":
                return
            self.typing = True
        elif event.key in ("enter", "escape"):
            self.typing = False
            filter_text = filter_text if event.key == "enter" else ""
        elif event.key in ("backspace", "ctrl+u"):
            filter_text = filter_text[:-1] if event.key == "backspace" else ""
        elif event.is_printable and event.character:
            filter_text += event.character
        else:
            return
        event.stop()
        self._filter(filter_text)

    def on_paste(self, event: events.Paste) -> None:
        if self.typing:
            self._filter(self.view.filter_text + event.text.strip())

    def on_click(self, event: events.Click) -> None:
        if self._columns and event.y == self.first_row_y - 1:
            if sort := self._columns.sort_at(self._layout, event.x - 2):
                self._change_view(
                    sort=sort, reverse=sort == self.view.sort and not self.view.reverse
                )
        elif (index := self.row_at(event.y)) is not None:
            row = self._rows[index]
            if row.unfolded is not None and event.x < 6 + 2 * row.depth:  # on the arrow
                self._toggle(row)

    def _filter(self, filter_text: str) -> None:
        if filter_text == self.view.filter_text:
            self.action_step(0)
        else:
            self._change_view(filter_text=filter_text[:_LONGEST_FILTER])

    def _toggle(self, row: Row) -> None:
        self.view = replace(self.view, toggled=self.view.toggled ^ {row.key})
        self.action_step(0)

    def _change_view(self, **changes: Any) -> None:
        self.view = replace(self.view, **changes)
        self.cursor = 0
        self.action_step(0)

    def _update_rows(self) -> None:
        """Make the rows anew if anything that they depend on has changed."""
        source, baseline = self.session.rows(), self.session.baseline_rows()
        if (source, baseline, self.view) == self._rows_for:
            return
        if self.view.sort == "change" and not self.baseline:
            self.view = replace(self.view, sort="time")
        self._rows_for = (source, baseline, self.view)
        followed = self._rows[self.cursor].key if 0 < self.cursor < len(self._rows) else None
        if not source:
            self._rows, self._columns = [], None
            return
        self._columns = Columns(source, baseline, self.view)
        self._rows = self._columns.rows
        self._parts = None
        if followed:
            moved = next(
                (i for i, row in enumerate(self._rows) if row.key == followed), self.cursor
            )
            self.top, self.cursor = max(self.top + moved - self.cursor, 0), moved

    def _body(self, columns: Columns, width: int, height: int) -> list[Line]:
        shown = self.rows_around_cursor(height - 1)
        spare = height - 1 - len(shown)
        with_parts = self.view.grouping == "operator" and spare >= parts.LEAST_LINES
        self._layout = columns.layout(width - 2, parts.NAME_WIDTH if with_parts else 0)
        lines = columns.lines([self._rows[index] for index in shown], self._layout)
        body = [columns.headings(self._layout), *map(self.marked, shown, lines)]
        if with_parts and (source := self.session.rows()):
            row = self._rows[self.cursor]
            if not self._parts or self._parts.row is not row:
                baseline = self.session.baseline_rows()
                self._parts = parts.Parts(row, source, baseline, columns.full_bar_ms)
            body += self._parts.draw(self._layout, width, spare)
        return body

    def _title(self, width: int) -> Line:
        frame = self.session.shown
        profile, tracing = frame.profile, frame.tracing
        noun = "Nodes" if profile and profile.clock == "host" else "Kernels"
        name = phase_title(noun, self.session.phase)
        if not profile:
            return name
        grouping = [(f"by {self.view.grouping}", "text")]
        compiled = (each.compiled for each in profile.instructions if each.compiled)
        if self.view.grouping in ("node", "module", "role") and any(
            each.is_inferred for each in compiled
        ):
            grouping.append((" (inferred)", "muted"))
        what = [name, [(f"{profile.clock} time", "muted")], grouping]
        is_live = isinstance(self.session, LiveSession) and not self.session.paused
        trace = []
        if tracing.unavailable and profile.instructions:
            trace.append("tracing stopped")
        elif tracing.age_s is not None and is_live:
            trace.append(f"traced {tracing.age_s:.{1 if tracing.age_s < 10 else 0}f} s ago")
        if tracing.cost is not None:
            trace.append(f"{'' if trace else 'trace '}cost {units.percent(tracing.cost)}")
        traced = [(", ".join(trace), "muted")] if trace else []
        return first_that_fits([joined([*what, traced]), joined(what)], width)

    def _footnote(self) -> Line:
        view, profile = self.view, self.session.shown.profile
        notes: list[Line] = []
        if self.typing or view.filter_text:
            notes.append(
                [("filter ", "muted"), (view.filter_text + "_" * self.typing, "accent bold")]
            )
            share = sum(row.time_ms for row in self._rows if not row.depth)
            if profile and profile.total_ms:
                notes.append([(f"{units.percent(share / profile.total_ms)} of the time", "text")])
        if view.sort == "order":
            notes.append([("last first" if view.reverse else "in order of execution", "accent")])
        pinned = self.session.baseline_rows()
        if pinned and not self.baseline:
            notes.append([(f"a report's text has no match by {view.grouping}", "warning")])
        elif profile and pinned and pinned.profile.clock != profile.clock:
            notes.append([(f"pinned is {pinned.profile.clock} time", "warning")])
        if depths := self.session.shown.traced_depths:
            notes.append([(depths, "muted")])
        elif profile and profile.varies:
            notes.append([("runs differ: mean calls", "muted")])
        if profile and profile.traced_runs:
            style = "warning" if profile.traced_runs < FEWEST_TRACED_RUNS else "muted"
            notes.append([(units.counted(profile.traced_runs, "traced run"), style)])
        if lost := self.session.shown.tracing.lost_runs:
            notes.append([(f"{lost:,} incomplete dropped", "warning")])
        if self.rows_in_view < len(self._rows):
            notes.append([(f"{self.cursor + 1:,} of {len(self._rows):,}", "muted")])
        return joined(notes)

    def _why_empty(self, width: int) -> list[Line]:
        frame = self.session.shown
        status = frame.status
        if self.session.is_choosing:
            return []
        if frame.profile and self.view.filter_text:
            return [[("No row matches the filter. Esc clears it.", "muted")]]
        if frame.profile or frame.tracing.unavailable:
            reason = frame.tracing.unavailable or "nothing was timed"
            return wrap(f"No kernel times: {reason}", width, "muted")
        if status.state in ("failed", "finished"):
            return wrap(why_missing(frame), width, "muted")
        if status.state == "starting" or status.stage:
            stage = stage_text(status.stage or Stage.STARTING, status.stage_percent)
            return [*wrap(stage, width, "accent bold"), [(stopwatch(status.stage_s), "muted")]]
        return [[("waiting for the first trace", "muted")]]
