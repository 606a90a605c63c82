"""A table of a source's runs, with the columns and the summary that its command supplies."""

from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

from textual.binding import BindingType

from onnxtop.tui.keys import OVERVIEW_KEYS
from onnxtop.tui.panes.scrolling import ListPane
from onnxtop.tui.render.drawing import BOX_MARGIN, Line, box, fit_line, message_box, width_of
from onnxtop.tui.state.overview import Column
from onnxtop.tui.state.session import OverviewSession

_GUTTER = 2


class OverviewTable(ListPane):
    """A row for each run. The cursor stays with its run while others come and go."""

    BINDINGS: ClassVar[list[BindingType]] = [*OVERVIEW_KEYS]

    first_row_y = 2
    session: OverviewSession

    def __init__(self, session: OverviewSession, open_run: Callable[[str], None]) -> None:
        super().__init__(session)
        self._open_run = open_run
        self._names: list[str] = []

    def row_count(self) -> int:
        return len(self._names)

    def action_open(self) -> None:
        if self._names:
            self._open_run(self._names[self.cursor])

    def draw(self, width: int, height: int) -> list[Line]:
        overview, frames = self.session.overview, self.session.frames
        self._follow(list(frames))
        if not frames:
            return message_box(overview.title, overview.when_empty, width, height)
        inner = width - BOX_MARGIN
        columns = [each for each in overview.columns(frames) if each.from_width <= width]
        summary = overview.summary(frames, self._names[self.cursor], inner)[: height // 3]
        below = [[("─" * inner, "border")], *summary] if summary else []
        room = height - 3 - len(below)
        headings = _row(columns, ([(each.heading, "muted")] for each in columns), inner)
        rows: list[Line] = []
        for index in self.rows_around_cursor(room):
            name = self._names[index]
            cells = (each.cell(name, frames[name]) for each in columns)
            rows.append(self.marked(index, _row(columns, cells, inner)))
        body = [[(" " * _GUTTER, "text"), *headings], *rows, *[[]] * (room - len(rows)), *below]
        return box(body, width, height, title=[(overview.title, "text bold")], thumb=self.thumb())

    def _follow(self, names: list[str]) -> None:
        if self._names and self._names[self.cursor] in names:
            self.cursor = names.index(self._names[self.cursor])
        self._names = names
        self.step(0)


def _row(columns: Sequence[Column], cells: Iterable[Line | str], width: int) -> Line:
    spare = max(width - _GUTTER - sum(each.width + 1 for each in columns) + 1, 0)
    spare //= sum(each.is_text for each in columns) or 1
    row: Line = []
    for column, cell in zip(columns, cells, strict=True):
        line = [(cell, "text")] if isinstance(cell, str) else cell
        if not column.is_text:
            line = [(" " * (column.width - width_of(line)), "text"), *line]
        row += [(" ", "text")] if row else []
        row += fit_line(line, column.width + spare * column.is_text)
    return row
