"""The question of what becomes of the user's program when the screen closes."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from onnxtop.tui.screens.dialog import Dialog, Words
from onnxtop.tui.state.program import ProgramSession


class Leaving(Dialog[bool]):
    """Answers whether to stop it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s,y", "answer(True)"),
        Binding("l,n", "answer(False)"),
    ]

    def __init__(self, session: ProgramSession) -> None:
        super().__init__()
        self._session = session

    def compose(self) -> ComposeResult:
        stop = "Kill it: it has been asked to stop" if self._session.is_stopping else "Stop it"
        with self.window("Stop the program?", "s stop · l leave it running · esc cancel"):
            yield Words(f"s  {stop}")
            yield Words(f"l  Leave it running, as process {self._session.source.program.pid}")
