"""Opening the screen on the terminal, and winding up however it closes."""

import asyncio
import signal
from collections.abc import Sequence
from functools import partial
from typing import cast

from textual.driver import Driver

from onnxtop.profiler.errors import EXIT_OK, EXIT_RUN_FAILED, InputError
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.text import printable_lines
from onnxtop.tui.app import OnnxtopApp
from onnxtop.tui.driver import TerminalDriver
from onnxtop.tui.glyphs import detect_glyphs
from onnxtop.tui.recovery import recovery_news, save_recovery
from onnxtop.tui.session import LiveSession, SavedSession, Session
from onnxtop.tui.terminal import Terminal

_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_NEWS_S = 30.0
_CUT_OFF_PATIENCE_S = 1.0


def run_live(session: LiveSession, *, theme: str | None = None, ascii_only: bool = False) -> int:
    """Show a session that has been started, and stop it. Returns the exit status."""
    launch = _Launch(session, theme, ascii_only)
    if news := recovery_news():
        launch.app.announce(news, seconds=_NEWS_S)
        launch.say(news)  # this copy is still there when the screen has closed
    return launch.run()


def show_frames(
    frames: Sequence[Frame],
    *,
    baseline: Frame | None = None,
    theme: str | None = None,
    ascii_only: bool = False,
) -> int:
    """Open one or more saved frames in the panes. Returns the exit status."""
    return _Launch(SavedSession(frames, baseline), theme, ascii_only).run()


class _Launch:
    def __init__(self, session: Session, theme: str | None, ascii_only: bool) -> None:
        self._session = session
        self._terminal = Terminal()
        self._signal: int | None = None
        self.app = OnnxtopApp(
            session, theme=theme, glyphs="ascii" if ascii_only else detect_glyphs()
        )
        self.app.driver_class = cast(type[Driver], partial(TerminalDriver, terminal=self._terminal))

    def say(self, text: str) -> None:
        """Like `note`, but it does not wait for the terminal."""
        self._terminal.write(printable_lines(text) + "\n")

    def run(self) -> int:
        # The handlers last as long as the loop, so a second signal cannot cut the winding up short.
        with asyncio.Runner() as runner:
            for number in _ENDING_SIGNALS:
                runner.get_loop().add_signal_handler(number, self._cut_off, number)
            runner.run(self.app.run_async())
            status = self._wind_up()
        for path in self._session.saved:
            self.say(f"saved {path}")
        # A user who has quit gets the terminal back whole, however long the link is stalled.
        self._terminal.drain(_CUT_OFF_PATIENCE_S if self._signal else None)
        return 128 + self._signal if self._signal else status

    def _cut_off(self, number: int) -> None:
        self._signal = self._signal or number
        self.app.exit()

    def _wind_up(self) -> int:
        session = self._session
        status = EXIT_RUN_FAILED if self.app.return_code else EXIT_OK
        if not (isinstance(session, LiveSession) and session.source):
            return status
        frame = session.latest()
        session.source.stop()  # first, since a disk or the terminal may be slow
        if frame.timing and (self._signal or self.app.return_code):
            try:
                self.say(f"saved a recovery snapshot: {save_recovery(frame, session.snapshot_dir)}")
            except InputError as error:
                self.say(f"onnxtop: no recovery snapshot: {error}")
        if frame.status.state == "failed" and (failure := frame.status.failure):
            self.say(f"onnxtop: {failure.message}")
            return failure.exit_status
        return status
