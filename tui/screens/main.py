"""The first screen: rate, the split of a run, the device, and the kernel table."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from onnxtop.tui import keys
from onnxtop.tui.panes.findings import FailurePane, Headlines
from onnxtop.tui.panes.footer import KeyBar
from onnxtop.tui.panes.gauges.device import DevicePane
from onnxtop.tui.panes.gauges.generation import DepthPane, GenerationPane, TextPane
from onnxtop.tui.panes.gauges.load import CurvePane, LoadPane, ShapesPane
from onnxtop.tui.panes.gauges.program import CallsPane
from onnxtop.tui.panes.gauges.rate import RatePane
from onnxtop.tui.panes.gauges.split import SplitPane
from onnxtop.tui.panes.header import HEIGHT_FOR_GAUGES
from onnxtop.tui.panes.kernels.detail import Detail
from onnxtop.tui.panes.kernels.table import KernelTable
from onnxtop.tui.screens.base import FullScreen, Page
from onnxtop.tui.state.rows import Row
from onnxtop.tui.state.session import OverviewSession, SavedSession, Session

# The classes that app.tcss lays the panes out by, and the sizes from which they apply.
_WIDTHS = [(0, "-slim"), (56, "-narrow"), (78, "-usual"), (100, "-wide"), (170, "-vast")]
_HEIGHTS = [
    (0, "-flat"),
    (HEIGHT_FOR_GAUGES, "-low"),
    (21, "-short"),
    (30, "-medium"),
    (38, "-tall"),
    (50, "-towering"),
]


class MainScreen(FullScreen):
    AUTO_FOCUS = "KernelTable"
    BINDINGS: ClassVar[list[BindingType]] = [keys.BACK]
    HORIZONTAL_BREAKPOINTS = _WIDTHS
    VERTICAL_BREAKPOINTS = _HEIGHTS

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.table = KernelTable(session, self._follow_table)

    def content(self) -> ComposeResult:
        # Someone else's report has no histories, so its panes need no room for graphs.
        brief = isinstance(self.session, SavedSession) and not self.session.frame.rate_history
        with Horizontal(id="gauges", classes="brief" if brief else None):
            yield RatePane(self.session)
            yield SplitPane(self.session)
            yield DevicePane(self.session)
        with Horizontal(id="generation"):
            yield GenerationPane(self.session)
            yield DepthPane(self.session)
            yield TextPane(self.session)
        with Horizontal(id="load"):
            yield LoadPane(self.session)
            yield CallsPane(self.session)
            yield CurvePane(self.session)
            yield ShapesPane(self.session)
        yield FailurePane(self.session)
        with Horizontal(id="kernels"):
            yield self.table
            beside = Detail(self.table, lambda: self.table.selected)
            beside.can_focus = False
            yield beside
        yield Headlines(self.session)

    def show_needed_panes(self) -> None:
        frame = self.session.frame
        generation, load = frame.generation, frame.counted_load
        self.set_class(load is not None, "serving")
        self.set_class(frame.is_mix, "mixed")
        self.set_class(frame.program is not None, "in-program")
        self.set_class(load is not None and len(load.curve) > frame.is_mix, "with-curve")
        self.set_class(generation is not None, "generating")
        self.set_class(generation is not None and generation.text is not None, "with-text")

    def hints(self) -> Sequence[Binding]:
        if self.table.typing:
            return keys.FILTER_KEYS
        table = {binding.action: binding for binding in keys.TABLE_KEYS}
        folding = [table["unfold"], table["fold"]] if self.table.view.grouping == "module" else []
        return [
            *([keys.BACK] if self.check_action("back", ()) else []),
            *self.offered("turn(1)", "snapshot", "next_phase", "capture", "burst"),
            *(self.offered("load(-1)", "load(1)") if self.session.frame.counted_load else []),
            table["group"],
            *folding,
            table["filter"],
            *self.offered("unpin" if self.session.baseline else "pin", "options", "pause"),
            table["open"],
            *self.offered("page('timeline')", "page('roofline')", "page('history')"),
            table["sort(1)"],
            *self.offered("reset", "page('devices')", "page('info')", "palette"),
            *self.offered("page('help')", "quit"),
        ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "back" or isinstance(self.session, OverviewSession)

    def action_back(self) -> None:
        self.dismiss()

    def on_kernel_table_opened(self) -> None:
        if (opened := self.table.selected) and self.is_active:

            def find() -> Row | None:
                return next((row for row in self.table.rows if row.key == opened.key), None)

            self.app.push_screen(Page("detail", Detail(self.table, find)))

    def _follow_table(self) -> None:
        detail = self.query_one(Detail)
        detail.top = 0
        detail.redraw()
        self.query_one(KeyBar).redraw()
