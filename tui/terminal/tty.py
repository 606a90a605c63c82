"""The user's terminal: its modes, and reads and writes that never wait for a stalled link."""

import contextlib
import os
import select
import termios
import time
import tty
from collections.abc import Iterator
from typing import Any

KEYBOARD, DISPLAY = 0, 2

# Alternate screen, hidden cursor, no wrapping, clicks and wheel, bracketed paste. Mouse movement
# is left off: nothing follows the pointer, and it would fill the link.
_ENTER = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?1000h\x1b[?1006h\x1b[?2004h"
# The screen is erased first, for terminals that have no alternate one.
_LEAVE = "\x1b[?2004l\x1b[?1006l\x1b[?1000l\x1b[?7h\x1b[0m\x1b[H\x1b[J\x1b[?1049l\x1b[?25h"
_USUAL_COLUMNS, _USUAL_ROWS = 80, 24


class Terminal:
    """Takes the terminal over, reads and writes it, and gives it back.

    No method fails when the terminal has vanished: `read` is the one that tells.
    """

    def __init__(self) -> None:
        self._unsent = bytearray()
        self._users_modes: list[Any] | None = None

    @property
    def is_taken(self) -> bool:
        """Whether the terminal is in our modes, between `take` and `give_back`."""
        return self._users_modes is not None

    @property
    def backlog(self) -> int:
        """How many bytes were written that the terminal has not accepted yet."""
        return len(self._unsent)

    def in_background(self) -> bool:
        """Whether the shell has the terminal. Touching its modes would then stop this process."""
        try:
            return os.tcgetpgrp(KEYBOARD) != os.getpgrp()
        except OSError:  # it is gone, or has no job control
            return False

    def size(self) -> tuple[int, int]:
        """The terminal's columns and rows.

        They are asked of the terminal itself, since $COLUMNS and $LINES do not follow a resize.
        """
        try:
            columns, rows = os.get_terminal_size(DISPLAY)
        except OSError:
            columns = rows = 0
        return columns or _USUAL_COLUMNS, rows or _USUAL_ROWS

    def take(self) -> None:
        """Switch to a full screen that gets each key as it is pressed."""
        with contextlib.suppress(termios.error):
            self._users_modes = termios.tcgetattr(KEYBOARD)
            modes = termios.tcgetattr(KEYBOARD)
            modes[tty.IFLAG] &= ~(termios.IXON | termios.ICRNL | termios.INLCR | termios.IGNCR)
            modes[tty.LFLAG] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN | termios.ISIG)
            modes[tty.CC][termios.VMIN], modes[tty.CC][termios.VTIME] = 1, 0
            termios.tcsetattr(KEYBOARD, termios.TCSANOW, modes)
            self.write(_ENTER)

    def give_back(self) -> None:
        """Undo `take`."""
        if self._users_modes is None:
            return
        self.write(_LEAVE)
        if not self.in_background():
            with contextlib.suppress(termios.error):
                termios.tcflush(KEYBOARD, termios.TCIFLUSH)  # or the shell would get our keys
                termios.tcsetattr(KEYBOARD, termios.TCSANOW, self._users_modes)
        self._users_modes = None

    def read(self) -> bytes:
        """What has been typed. Raises `EOFError` once the terminal has vanished."""
        try:
            with _not_waiting(KEYBOARD):
                typed = os.read(KEYBOARD, 4096)
        except BlockingIOError:
            return b""
        except OSError:
            raise EOFError from None
        if not typed:
            raise EOFError
        return typed

    def write(self, text: str) -> None:
        """Send as much as the terminal accepts now, and keep the rest for `send`."""
        self._unsent += text.encode(errors="backslashreplace")
        self.send()

    def send(self) -> None:
        """Send as much of the backlog as the terminal accepts without waiting."""
        try:
            with _not_waiting(DISPLAY):
                while self._unsent:
                    del self._unsent[: os.write(DISPLAY, self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()

    def drain(self, patience_s: float | None) -> None:
        """Wait until all is sent, or for that long at most."""
        started = time.monotonic()
        while self._unsent:
            left_s = None if patience_s is None else started + patience_s - time.monotonic()
            if left_s is not None and left_s <= 0:
                return
            select.select([], [DISPLAY], [], left_s)
            self.send()


@contextlib.contextmanager
def _not_waiting(descriptor: int) -> Iterator[None]:
    """Make a descriptor non-blocking. It is only for a moment, as the shell shares this flag."""
    was_blocking = os.get_blocking(descriptor)
    os.set_blocking(descriptor, False)
    try:
        yield
    finally:
        os.set_blocking(descriptor, was_blocking)
