"""What all screens share, and the page that fills the terminal with one pane."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from rich.segment import Segment
from textual.actions import parse as parse_action
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from onnxtop.tui import keys
from onnxtop.tui.panes.base import Pane
from onnxtop.tui.panes.footer import KeyBar, NoticeLine
from onnxtop.tui.panes.header import Header
from onnxtop.tui.render.picture import screen_svg
from onnxtop.tui.render.styles import theme_of
from onnxtop.tui.state.session import Session


def redraw_panes(screen: Screen[Any]) -> None:
    if isinstance(screen, FullScreen):
        screen.show_needed_panes()
    for pane in screen.walk_children(Pane):
        pane.redraw()


class FullScreen(Screen[None]):
    """A screen that fills the terminal with a header, some content, and the keys."""

    def __init__(self, session: Session, name: str | None = None) -> None:
        super().__init__(name)
        self.session = session

    def content(self) -> ComposeResult:
        """The widgets between the header and the bottom lines."""
        raise NotImplementedError

    def hints(self) -> Sequence[Binding]:
        """The keys that the key bar lists."""
        raise NotImplementedError

    def show_needed_panes(self) -> None:
        """Show or hide the panes that only some frames need."""

    def compose(self) -> ComposeResult:
        yield Header(self.session)
        yield from self.content()
        yield NoticeLine(self.session)
        yield KeyBar(self.session, self.hints)

    def offered(self, *actions: str) -> list[Binding]:
        """The app's keys for those of `actions` that can be used now."""
        hints = []
        for action in filter(self._can_use, actions):
            hint = keys.APP_KEYS_BY_ACTION[action]
            resumes = action == "pause" and self.session.paused
            hints.append(replace(hint, description="resume") if resumes else hint)
        return hints

    def picture(self) -> str:
        """The screen as SVG."""
        lines: list[list[Segment]] = [[] for _ in range(self.size.height)]
        for pane in self.walk_children(Pane):
            for line, strip in zip(
                lines[pane.region.y :], pane.render_lines(pane.size.region), strict=False
            ):
                line += strip
        return screen_svg(lines, self.size.width, theme_of(self.app).style("text"))

    def on_mount(self) -> None:
        redraw_panes(self)

    def on_screen_resume(self) -> None:
        redraw_panes(self)

    def on_resize(self) -> None:
        redraw_panes(self)

    def _can_use(self, action: str) -> bool:
        _, name, parameters = parse_action(action)
        return bool(self.app.check_action(name, parameters))


class Page(FullScreen):
    """A screen whose content is one pane. Escape goes back from it."""

    BINDINGS: ClassVar[list[BindingType]] = [keys.BACK]

    def __init__(self, name: str, pane: Pane, own_keys: Sequence[Binding] = ()) -> None:
        super().__init__(pane.session, name)
        self._pane = pane
        self._own_keys = own_keys

    def content(self) -> ComposeResult:
        yield self._pane

    def hints(self) -> Sequence[Binding]:
        shared = self.offered("pause", "snapshot", "page('help')", "quit")
        own = [key for key in self._own_keys if self._can_use(key.action)]
        return [keys.BACK, *(own or [keys.MOVE]), *shared]

    def action_back(self) -> None:
        self.dismiss()
