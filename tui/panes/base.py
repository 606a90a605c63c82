"""The widget under every pane. It repaints only the lines that changed."""

from rich.segment import Segment
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from onnxtop.tui.render.drawing import Line, fit_line
from onnxtop.tui.render.styles import theme_of
from onnxtop.tui.state.session import Session


class Pane(Widget):
    """A widget that shows what `draw` returns. Call `redraw` when that may have changed."""

    ALLOW_SELECT = False

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.auto_links = False
        self._lines: list[Line] = []
        self._drawn_size: Size | None = None

    def draw(self, width: int, height: int) -> list[Line]:
        """The pane's lines at this size. They are padded or cut to fit it."""
        raise NotImplementedError

    def redraw(self) -> None:
        """Draw again, and repaint the lines that changed."""
        if self.size != self._drawn_size:
            self.refresh()
            return
        old_lines, self._lines = self._lines, self._fitted()
        for y, (old, new) in enumerate(zip(old_lines, self._lines, strict=True)):
            if old != new:
                self.refresh(Region(0, y, self.size.width, 1))

    def render_line(self, y: int) -> Strip:
        if self.size != self._drawn_size:
            self._drawn_size = self.size
            self._lines = self._fitted()
        theme = theme_of(self.app)
        line = self._lines[y] if y < len(self._lines) else []
        return Strip([Segment(text, theme.style(style_name)) for text, style_name in line if text])

    def _fitted(self) -> list[Line]:
        width, height = self.size
        lines = self.draw(width, height)[:height] if width and height else []
        return [fit_line(line, width) for line in lines + [[]] * (height - len(lines))]


class FittedPane(Pane):
    """A pane across the screen that is as tall as its lines, and gone when it has none."""

    def redraw(self) -> None:
        height = len(self.draw(*self.screen.size))
        if self.styles.height is None or self.styles.height.value != height:
            self.styles.height = height
        super().redraw()
