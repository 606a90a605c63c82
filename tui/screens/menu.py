"""A list to choose from, narrowed by typing: the model picker, the themes and the palette."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from onnxtop.tui.panes.scrolling import ListPane
from onnxtop.tui.render.drawing import Line, fit, fit_name
from onnxtop.tui.screens.dialog import Dialog, Field
from onnxtop.tui.state.session import Session

_MOST_ROWS = 14


@dataclass(frozen=True)
class MenuItem:
    """One row of a menu. It shows `label` and `note`, and choosing it answers with `value`."""

    value: str
    label: str
    note: str = ""


class MenuList(ListPane, can_focus=False):
    """The rows of a menu that match what has been typed."""

    first_row_y = 0

    def __init__(self, session: Session, choose: Callable[[str], None]) -> None:
        super().__init__(session)
        self.items: Sequence[MenuItem] = ()
        self._choose = choose

    def row_count(self) -> int:
        return len(self.items)

    def action_open(self) -> None:
        if self.items:
            self._choose(self.items[self.cursor].value)

    def draw(self, width: int, height: int) -> list[Line]:
        if not self.items:
            return [[("  Nothing matches.", "muted")]]
        longest = max(len(item.label) for item in self.items) + 2
        notes = min(max(len(item.note) for item in self.items), width // 4)
        label_width = min(longest, width - 2 - notes)
        lines = []
        for index in self.rows_around_cursor(height):
            item = self.items[index]
            note = fit(f"  {item.note}", width - label_width - 1)
            side = ("┃" if index - self.top in self.thumb() else " ", "muted")
            label = fit_name(item.label, label_width - 2)
            lines.append(self.marked(index, [(label, "text"), (note, "muted"), side]))
        return lines


class Menu(Dialog[str]):
    """A dialog that answers with the value of the item that the user chooses."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up", "step(-1)"),
        Binding("down", "step(1)"),
        Binding("pageup", f"step(-{_MOST_ROWS})", priority=True),
        Binding("pagedown", f"step({_MOST_ROWS})", priority=True),
    ]

    def __init__(
        self,
        session: Session,
        title: str,
        items: Sequence[MenuItem],
        *,
        placeholder: str = "type to search",
        typed: Callable[[str], MenuItem | None] = lambda text: None,
    ) -> None:
        """Make a menu of `items`. `typed` may make one more item out of the typed text itself."""
        super().__init__()
        self._title = title
        self._items = items
        self._typed = typed
        self._field = Field(placeholder=placeholder)
        self._list = MenuList(session, self.action_answer)
        self._list.items = items
        self._list.styles.height = min(len(items), _MOST_ROWS)

    def compose(self) -> ComposeResult:
        with self.window(self._title, "↑↓ select · enter choose · esc close"):
            yield self._field
            yield self._list

    def action_step(self, lines: int) -> None:
        self._list.action_step(lines)

    def on_input_changed(self, event: Input.Changed) -> None:
        words = event.value.lower().split()
        found = [i for i in self._items if all(w in f"{i.label} {i.note}".lower() for w in words)]
        text = event.value.strip()
        found.sort(key=lambda item: item.label != text)
        if text and not (found and found[0].label == text) and (typed := self._typed(text)):
            found.append(typed)
        self._list.items = found
        self.action_step(-self._list.cursor)

    def on_input_submitted(self) -> None:
        self._list.action_open()
