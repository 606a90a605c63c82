"""Opening the screen on the terminal, and winding up however it closes."""

import asyncio
import signal
from functools import partial
from typing import cast

from textual.driver import Driver

from onnxtop.profiler.errors import EXIT_OK, EXIT_RUN_FAILED
from onnxtop.profiler.text import printable_lines
from onnxtop.tui.app import OnnxtopApp
from onnxtop.tui.render.glyphs import detect_glyphs
from onnxtop.tui.state.recovery import recovery_news, try_recovery
from onnxtop.tui.state.session import LiveSession, Session
from onnxtop.tui.terminal.driver import TerminalDriver
from onnxtop.tui.terminal.tty import Terminal

_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_NEWS_S = 30.0
_CUT_OFF_PATIENCE_S = 1.0


def run_screen(
    session: Session, *, theme: str | None = None, ascii_only: bool = False, news: str = ""
) -> int:
    """Show a session, and stop its model if it has one. Returns the exit status.

    `news` is shown at the start, since the screen hides what was printed before it.
    """
    return _Launch(session, theme, ascii_only, news).run()


class _Launch:
    """One showing of the screen, from its opening to the last words after it has closed."""

    def __init__(self, session: Session, theme: str | None, ascii_only: bool, news: str) -> None:
        glyphs = "ascii" if ascii_only else detect_glyphs()
        self._session = session
        self._signal: int | None = None
        self._terminal = Terminal()
        self._app = OnnxtopApp(session, theme=theme, glyphs=glyphs)
        if news:
            self._app.announce(news, seconds=_NEWS_S)
        driver = partial(TerminalDriver, terminal=self._terminal)
        self._app.driver_class = cast(type[Driver], driver)

    def run(self) -> int:
        # The handlers last as long as the loop, so a second signal cannot cut the winding up short.
        with asyncio.Runner() as runner:
            for number in _ENDING_SIGNALS:
                runner.get_loop().add_signal_handler(number, self._cut_off, number)
            if isinstance(self._session, LiveSession) and (news := recovery_news()):
                self._app.announce(news, seconds=_NEWS_S)
                self._say(news)  # this copy is still there when the screen has closed
            runner.run(self._app.run_async())
            status = self._stop_model()
        for path in self._session.saved:  # closing the loop has waited for a save in progress
            self._say(f"saved {path}")
        # A user who has quit gets the terminal back whole, however long the link is stalled.
        self._terminal.drain(_CUT_OFF_PATIENCE_S if self._signal else None)
        return 128 + self._signal if self._signal else status

    def _cut_off(self, number: int) -> None:
        self._signal = self._signal or number
        self._app.exit()

    def _stop_model(self) -> int:
        session, crashed = self._session, bool(self._app.return_code)
        if isinstance(session, LiveSession) and session.source:
            frame = session.latest()
            session.source.stop()  # first, since the disk may be slow
            if frame.timing and (self._signal or crashed or session.source.is_cut_off):
                self._say(try_recovery(frame, fallback=session.snapshot_dir))
            if frame.status.state == "failed" and (failure := frame.status.failure):
                self._say(f"onnxtop: {failure.message}")
                return failure.exit_status
        return EXIT_RUN_FAILED if crashed else EXIT_OK

    def _say(self, text: str) -> None:
        """Print a line as `note` does, but without waiting for the terminal."""
        self._terminal.write(printable_lines(text) + "\n")
