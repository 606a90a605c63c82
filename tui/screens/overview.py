"""The first screen of a source with several runs: a row for each, to open in the usual panes."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding

from onnxtop.tui import keys
from onnxtop.tui.panes.overview import OverviewTable
from onnxtop.tui.panes.pages.log import LogPane
from onnxtop.tui.screens.base import FullScreen
from onnxtop.tui.screens.main import MainScreen
from onnxtop.tui.state.program import ProgramSession
from onnxtop.tui.state.session import OverviewSession


class OverviewScreen(FullScreen):
    AUTO_FOCUS = "OverviewTable"
    session: OverviewSession

    def content(self) -> ComposeResult:
        yield OverviewTable(self.session, self._open)
        if isinstance(self.session, ProgramSession):
            output = LogPane(self.session)
            output.can_focus = False
            yield output

    def hints(self) -> Sequence[Binding]:
        shared = self.offered(
            "capture",
            "burst",
            "page('log')",
            "options",
            "pause",
            "reset",
            "restart",
            "page('help')",
            "quit",
        )
        return [*keys.OVERVIEW_KEYS, keys.MOVE, *shared]

    def _open(self, name: str) -> None:
        self.session.open(name)
        self.app.push_screen(MainScreen(self.session), lambda _: self.session.open(None))
