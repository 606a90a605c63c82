"""Joins Textual to the terminal, in place of its own driver.

That one freezes the app on a stalled link, spins when the terminal vanishes, dies of a byte that
is not UTF-8, and loses the user's terminal modes after SIGSTOP.
"""

import asyncio
import codecs
import os
import signal
from typing import Any

from textual import constants, events
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.driver import Driver
from textual.geometry import Size
from textual.message import Message

from onnxtop.tui.terminal.tty import DISPLAY, KEYBOARD, Terminal
from onnxtop.tui.terminal.typeahead import Typeahead

_MOST_BACKLOG_BYTES = 64 << 10
_FOREGROUND_POLL_S = 0.2
_SUSPEND_PATIENCE_S = 1.0


class TerminalDriver(Driver):
    """A Textual driver that runs wholly on the event loop.

    It raises SIGHUP when the terminal has vanished.
    """

    def __init__(self, app: App[Any], *, terminal: Terminal, **options: Any) -> None:
        super().__init__(app, **options)
        self._terminal = terminal
        self._keys = KeyParser()
        self._typeahead = Typeahead(app, self.process_message)
        self._dropped_output = False
        self._next_attach: asyncio.TimerHandle | None = None
        self._handlers = {
            signal.SIGWINCH: self._resize,
            signal.SIGTSTP: lambda: self._suspend(os.getpid()),
            signal.SIGCONT: self._attach,
        }

    def start_application_mode(self) -> None:
        for number, handler in self._handlers.items():
            self._loop.add_signal_handler(number, handler)
        self._attach()

    def stop_application_mode(self) -> None:
        for number in self._handlers:
            self._loop.remove_signal_handler(number)
        self._detach()

    def disable_input(self) -> None:
        self._loop.remove_reader(KEYBOARD)

    def send_message(self, message: Message) -> None:
        # At once, so that `Typeahead` finds it in the queue. Textual's goes by way of a task.
        self._app.post_message(message)

    def write(self, data: str) -> None:
        """Send output, or drop it if the terminal cannot take it.

        A terminal that has fallen behind skips frames, and is drawn afresh when it is back.
        """
        if not self._terminal.is_taken or self._terminal.backlog > _MOST_BACKLOG_BYTES:
            self._dropped_output = True
            return
        self._terminal.write(data)
        if self._terminal.backlog:
            self._loop.add_writer(DISPLAY, self._catch_up)

    def _catch_up(self) -> None:
        self._terminal.send()
        if not self._terminal.backlog:
            self._loop.remove_writer(DISPLAY)
            if self._dropped_output:
                self._dropped_output = False
                self._app.call_later(self._app.refresh)

    def _attach(self) -> None:
        self._detach()  # after SIGSTOP, the shell may have set its own modes
        if self._terminal.in_background():
            self._attach_soon()  # `fg` sends no signal to a job that is running
            return
        self._terminal.take()
        self._loop.add_reader(KEYBOARD, self._read)
        self._loop.add_writer(DISPLAY, self._catch_up)
        self._resize()

    def _attach_soon(self) -> None:
        self._next_attach = self._loop.call_later(_FOREGROUND_POLL_S, self._attach)

    def _detach(self) -> None:
        if self._next_attach:
            self._next_attach.cancel()
        self._loop.remove_reader(KEYBOARD)
        self._loop.remove_writer(DISPLAY)
        self._dropped_output |= self._terminal.is_taken
        self._terminal.give_back()

    def _suspend(self, target: int) -> None:
        self._detach()
        self._terminal.drain(_SUSPEND_PATIENCE_S)
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.kill(target, signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)
        self._attach_soon()  # with no shell to resume it, a process is not stopped at all

    def _resize(self) -> None:
        size = Size(*self._terminal.size())
        self.send_message(events.Resize(size, size))

    def _read(self) -> None:
        try:
            typed = self._terminal.read()
        except EOFError:
            self.disable_input()
            signal.raise_signal(signal.SIGHUP)
            return
        self._dispatch(self._keys.feed(typed))
        self._loop.call_later(constants.ESCAPE_DELAY, lambda: self._dispatch(self._keys.feed(b"")))

    def _dispatch(self, messages: list[Message]) -> None:
        for message in messages:
            if isinstance(message, events.Key) and message.key == "ctrl+z":
                self._suspend(-os.getpgrp())  # the whole job, such as a `make` that started us
                return
            self._typeahead.add(message)


class KeyParser:
    """Textual's parser of keys and clicks, made to pass over whatever it cannot read."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="ignore")
        self._parser = XTermParser()

    def feed(self, typed: bytes) -> list[Message]:
        """Turn typed bytes into messages.

        With nothing new, an Escape that began no sequence in time comes out as a key.
        """
        text = self._decoder.decode(typed)
        try:
            return list(self._parser.feed(text) if text else self._parser.tick())
        except (ArithmeticError, LookupError, ValueError):  # a garbled escape sequence
            self._parser = XTermParser()
            return []
