"""The end of a program's output."""

from rich.cells import chop_cells

from onnxtop.tui.panes.scrolling import Document
from onnxtop.tui.render.drawing import Line
from onnxtop.tui.state.program import ProgramSession


class LogPane(Document):
    """It follows the log, unless the user has scrolled back. Then it holds still."""

    session: ProgramSession
    _rows: list[Line] | None = None

    def heading(self) -> Line:
        return [("Output", "text bold"), (f" · {self.session.log.path}", "muted")]

    def body(self, width: int) -> list[Line]:
        if self._rows is None or self.top + self.rows_in_view >= len(self._rows):
            is_held = self.session.paused and self._rows is not None
            self._rows = self._rows if is_held else self._read(width)
            self.top = len(self._rows or ())
        return self._rows or []

    def _read(self, width: int) -> list[Line]:
        rows = (row for line in self.session.log.lines() for row in chop_cells(line, width) or [""])
        return [[(row, "text")] for row in rows]
