"""The widget under every pane. It sends the terminal only the lines that changed."""

from itertools import zip_longest

from rich.segment import Segment
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from onnxtop.tui.drawing import Line, fit_line, width_of
from onnxtop.tui.looks import theme_of
from onnxtop.tui.session import Session


class Pane(Widget):
    """Shows what `draw` returns. Call `redraw` when that may have changed."""

    ALLOW_SELECT = False

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.auto_links = False
        self._lines: list[Line] = []
        self._drawn_size: Size | None = None

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def redraw(self) -> None:
        if self.size != self._drawn_size:
            self.refresh()
            return
        old_lines, self._lines = self._lines, self._fitted()
        for y, (old, new) in enumerate(zip(old_lines, self._lines, strict=True)):
            if old != new:
                self.refresh(Region(0, y, _changed_width(old, new), 1))

    def render_line(self, y: int) -> Strip:
        if self.size != self._drawn_size:
            self._drawn_size = self.size
            self._lines = self._fitted()
        theme = theme_of(self.app)
        segments: list[Segment] = []
        for text, look in self._lines[y] if y < len(self._lines) else ():
            style = theme.style(look)
            if segments and _continues(segments[-1], Segment(text, style)):
                segments[-1] = Segment(segments[-1].text + text, segments[-1].style)
            elif text:
                segments.append(Segment(text, style))
        return Strip(segments)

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


def _changed_width(old: Line, new: Line) -> int:
    """How far from the left two lines of one width differ."""
    same: Line = []
    for old_run, new_run in zip_longest(reversed(old), reversed(new)):
        if old_run != new_run:
            break
        same.append(new_run)
    return width_of(new) - width_of(same)


def _continues(last: Segment, following: Segment) -> bool:
    """Whether one escape sequence serves both. Spaces show only their background."""
    assert last.style
    assert following.style
    if last.style == following.style:
        return True
    return (
        following.text.isspace()
        and last.style.bgcolor == following.style.bgcolor
        and last.style.reverse == following.style.reverse
    )
