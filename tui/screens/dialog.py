"""Small windows over a screen: their frame, and the one that asks for a line of text."""

from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Static

from onnxtop.profiler.text import printable, printable_lines

Answer = TypeVar("Answer")


class Dialog(ModalScreen[Answer | None]):
    """A small window that closes with an answer. Escape closes it with none."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "answer(None)")]

    def window(self, title: str, keys: str) -> Vertical:
        """The dialog's frame, with `title` in its top edge and `keys` in its bottom one."""
        window = Vertical(classes="window")
        window.border_title, window.border_subtitle = title, keys
        return window

    def action_answer(self, answer: Answer | None) -> None:
        if self.is_active:  # a second Enter may already be on its way
            self.dismiss(answer)


class Field(Input):
    """An input for a line of text. Its cursor does not blink, so it sends nothing as it waits."""

    def __init__(self, value: str = "", placeholder: str = "") -> None:
        super().__init__(printable(value), placeholder, compact=True, max_length=4096)
        self.cursor_blink = False

    def replace(self, text: str, start: int, end: int) -> None:
        super().replace(printable(text), start, end)


class Words(Static):
    """Text that is never read as markup."""

    def __init__(self, text: str = "", classes: str | None = None) -> None:
        super().__init__(printable_lines(text), markup=False, classes=classes)

    def say(self, text: str) -> None:
        self.update(printable_lines(text))


class FolderPrompt(Dialog[str]):
    """Says why a save failed, and asks where else to try."""

    def __init__(self, problem: str, suggestion: str) -> None:
        super().__init__()
        self._problem = problem
        self._suggestion = suggestion

    def compose(self) -> ComposeResult:
        with self.window("Not saved", "enter save · esc cancel"):
            yield Words(self._problem, classes="problem")
            yield Words("Nothing is lost. Save it in another folder:", classes="spaced")
            yield Field(self._suggestion)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if folder := event.value.strip():
            self.action_answer(folder)
