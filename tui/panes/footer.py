"""The bottom lines: a passing notice, and the keys that matter here."""

from collections.abc import Callable, Sequence

from textual import events
from textual.binding import Binding

from onnxtop.tui.keys import key_name
from onnxtop.tui.panes.base import FittedPane, Pane
from onnxtop.tui.render.drawing import Line, hanging, width_of
from onnxtop.tui.state.session import Session

_MOST_NOTICE_LINES = 4
_ALWAYS_SHOWN = 2


class NoticeLine(FittedPane):
    def draw(self, width: int, height: int) -> list[Line]:
        if not (notice := self.session.notice):
            return []
        mark = (" ! ", "bad bold") if notice.is_error else (" › ", "accent bold")
        return hanging(mark, notice.text, width - 1)[:_MOST_NOTICE_LINES]


class KeyBar(Pane):
    """Lists keys, and presses the one that is clicked.

    When it is narrow, it keeps the first keys and the last.
    """

    def __init__(self, session: Session, hints: Callable[[], Sequence[Binding]]) -> None:
        super().__init__(session)
        self._hints = hints

    def draw(self, width: int, height: int) -> list[Line]:
        return [[piece for binding in self._shown(width) for piece in _hint(binding)]]

    def on_click(self, event: events.Click) -> None:
        x = event.x
        for binding in self._shown(self.size.width):
            if (x := x - width_of(_hint(binding))) < 0:
                self.app.simulate_key(key_name(binding))
                return

    def _shown(self, width: int) -> list[Binding]:
        hints = list(self._hints())
        while len(hints) > _ALWAYS_SHOWN and sum(width_of(_hint(h)) for h in hints) > width:
            del hints[-_ALWAYS_SHOWN - 1]
        return hints


def _hint(binding: Binding) -> Line:
    return [(f" {binding.key_display}", "accent bold"), (f" {binding.description} ", "muted")]
