"""The real live view in a pseudo-terminal, as a user has it."""

import contextlib
import fcntl
import json
import os
import select
import struct
import subprocess
import tempfile
import termios
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

from benchmarks.common import ONNXTOP
from onnxtop.profiler.settings import RunSettings

_COLUMNS, _ROWS = 120, 40
_PATIENCE_S = 300


class LiveView:
    def __init__(self, process: psutil.Process, terminal: int, folder: Path) -> None:
        self.process = process
        self.bytes_written = 0
        self._terminal, self._folder = terminal, folder

    def watch(self, seconds: float) -> bytes:
        """Read the screen's output for that long."""
        output, deadline = b"", time.monotonic() + seconds
        while more := self._read(deadline):
            output += more
        return output

    def wait_for(self, text: str) -> None:
        output, deadline = b"", time.monotonic() + _PATIENCE_S
        while text.encode() not in output:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{text!r} never came on screen")
            output = output[-len(text.encode()) :] + self._read(deadline)

    def press(self, key: str) -> None:
        os.write(self._terminal, key.encode())

    def snapshot(self) -> dict[str, Any]:
        self.press("s")
        while not (saved := list(self._folder.glob("*.txt"))):
            self.watch(0.05)
        saved[0].unlink()
        return dict(json.loads(saved[0].with_suffix(".json").read_text()))

    def runner(self) -> psutil.Process:
        return max(self.process.children(), key=lambda child: child.memory_info().rss)

    def _read(self, deadline: float) -> bytes:
        if not select.select([self._terminal], [], [], max(0, deadline - time.monotonic()))[0]:
            return b""
        output = os.read(self._terminal, 1 << 16)
        self.bytes_written += len(output)
        return output


@contextlib.contextmanager
def live_view(case: RunSettings, command: Sequence[str] = ()) -> Iterator[LiveView]:
    terminal, child_end = os.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", _ROWS, _COLUMNS, 0, 0))
    with tempfile.TemporaryDirectory() as folder:
        environment = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "LC_ALL": "C.UTF-8"}
        environment |= {"XDG_STATE_HOME": folder, "XDG_CONFIG_HOME": folder}
        process = subprocess.Popen(
            [*ONNXTOP, *command, *case.arguments(), "--snapshot-dir", folder],
            stdin=child_end,
            stdout=child_end,
            stderr=child_end,
            env=os.environ | environment,
        )
        os.close(child_end)
        view = LiveView(psutil.Process(process.pid), terminal, Path(folder))
        try:
            yield view
        finally:
            with contextlib.suppress(OSError):  # reading fails once it has gone
                view.press("q")
                view.watch(5)
            process.kill()
            process.wait()
            os.close(terminal)
