"""Textual's terminal driver, made to survive keys that are not UTF-8."""

import codecs
import os
import select

from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver

_POLL_S = 0.1


class TerminalDriver(LinuxDriver):
    def run_input_thread(self) -> None:
        """Textual's own loop decodes strictly, so one Latin-1 letter would end the app."""
        parser = XTermParser()
        decoder = codecs.getincrementaldecoder("utf-8")(errors="ignore")
        while not self.exit_event.is_set():
            is_ready = select.select([self.fileno], [], [], _POLL_S)[0]
            text = decoder.decode(os.read(self.fileno, 4096)) if is_ready else ""
            for message in [*(parser.feed(text) if text else ()), *parser.tick()]:
                self.process_message(message)
