"""Boxes whose content is longer than they are. Only the lines in view are drawn."""

from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType

from onnxtop.tui.panes.base import Pane
from onnxtop.tui.render.drawing import BOX_MARGIN, Line, box, scroll_thumb

_WHEEL_LINES = 3
_FAR = 10**9


class ScrollingPane(Pane, can_focus=True):
    """A pane that the arrow keys, the page keys and the wheel move through."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "step(-1)"),
        Binding("down,j", "step(1)"),
        Binding("pageup", "leap(-1)"),
        Binding("pagedown", "leap(1)"),
        Binding("home", f"step(-{_FAR})"),
        Binding("end", f"step({_FAR})"),
    ]

    top = 0
    """The first line in view."""
    rows_in_view = 1

    def step(self, lines: int) -> None:
        """Move down by some lines, or up if they are negative."""
        raise NotImplementedError

    def action_step(self, lines: int) -> None:
        self.step(lines)
        self.redraw()

    def action_leap(self, pages: int) -> None:
        self.action_step(pages * max(self.rows_in_view - 1, 1))

    def on_mouse_scroll_down(self) -> None:
        self.action_step(_WHEEL_LINES)

    def on_mouse_scroll_up(self) -> None:
        self.action_step(-_WHEEL_LINES)

    def window(self, total: int, rows: int) -> range:
        """The lines in view, with `top` kept in bounds."""
        self.rows_in_view = max(rows, 0)
        self.top = max(min(self.top, total - self.rows_in_view), 0)
        return range(self.top, min(self.top + self.rows_in_view, total))


class Document(ScrollingPane):
    """Text that scrolls in a box, under a heading."""

    def heading(self) -> Line:
        raise NotImplementedError

    def body(self, width: int) -> list[Line]:
        raise NotImplementedError

    def step(self, lines: int) -> None:
        self.top += lines

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self.body(max(width - BOX_MARGIN, 1))
        shown = self.window(len(lines), height - 2)
        thumb = scroll_thumb(self.top, len(shown), len(lines))
        return box(
            lines[shown.start : shown.stop], width, height, title=self.heading(), thumb=thumb
        )


class ListPane(ScrollingPane):
    """Rows with a cursor. A click selects one, and a second click opens it."""

    cursor = 0
    first_row_y = 1
    """The line of the pane on which the first row in view is drawn."""

    def row_count(self) -> int:
        raise NotImplementedError

    def action_open(self) -> None:
        """Act on the row under the cursor."""

    def step(self, lines: int) -> None:
        self.cursor = max(min(self.cursor + lines, self.row_count() - 1), 0)

    def rows_around_cursor(self, rows: int) -> range:
        """The rows in view, scrolled so that the cursor is among them."""
        self.step(0)
        self.top = min(max(self.top, self.cursor - rows + 1), self.cursor)
        return self.window(self.row_count(), rows)

    def thumb(self) -> range:
        """The scroll thumb, in lines of the box's body."""
        rows = scroll_thumb(self.top, self.rows_in_view, self.row_count())
        headings = max(self.first_row_y - 1, 0)
        return range(rows.start + headings, rows.stop + headings)

    def marked(self, index: int, line: Line) -> Line:
        """A row behind the cursor's gutter, which is two cells wide.

        In the selected row, the first piece of text takes the cursor.
        """
        if index != self.cursor:
            return [("  ", "text"), *line]
        (name, style), *rest = line
        selected = [(text, f"{style} selected") for text, style in rest]
        return [("› ", "accent bold selected"), (name, f"{style} cursor"), *selected]

    def row_at(self, y: int) -> int | None:
        index = self.top + y - self.first_row_y
        return (
            index
            if self.top <= index < min(self.top + self.rows_in_view, self.row_count())
            else None
        )

    def on_click(self, event: events.Click) -> None:
        if (index := self.row_at(event.y)) is not None:
            self.action_step(index - self.cursor)
            if event.chain > 1:
                self.action_open()
