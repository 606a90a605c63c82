"""A launcher's process: orders go to its stdin, and its stdout is handed to a `Host`."""

import contextlib
import os
import selectors
import signal
import subprocess
import threading
import time
from typing import IO

from onnxtop.profiler.monitor.remote.host import Host
from onnxtop.profiler.monitor.remote.launchers import Launcher, Loss
from onnxtop.profiler.protocol import failures
from onnxtop.profiler.protocol.lines import Encoder, LineReader
from onnxtop.profiler.protocol.remote import BEAT_S, Action, Beat, Order

_TICK_S = 0.5
_READ_BYTES = 1 << 16
_LEAVING_S = 3.0


class Link(threading.Thread):
    """It lasts until it is closed, or its agent is gone. Only `join` waits."""

    def __init__(self, launcher: Launcher) -> None:
        super().__init__(name=f"link to {launcher.host}", daemon=True)
        self.launcher = launcher
        self.host = Host(launcher)
        self._lock = threading.Lock()
        self._encoder = Encoder()
        self._serial = 0
        self._unsent = bytearray()
        self._stdin: IO[bytes] | None = None
        self._closing = threading.Event()

    def send(self, action: Action) -> int:
        """Send an order as soon as there is an agent. Returns its serial number."""
        with self._lock:
            self._serial += 1
            if not self._closing.is_set():
                self._unsent += self._encoder.lines(Order(action, self._serial))
                self._write()
            return self._serial

    def close(self) -> None:
        """End the agent's stdin, at which it frees its devices and leaves."""
        with self._lock:
            self._closing.set()
            if self._stdin:
                self._stdin.close()
                self._stdin = None

    def run(self) -> None:
        try:
            # With a session of its own, it gets no Ctrl+C and cannot ask for a password.
            process = subprocess.Popen(
                self.launcher.arguments,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=self.launcher.environment,
                start_new_session=True,
            )
        except OSError as error:
            self.host.lose(Loss(f"cannot run {self.launcher.arguments[0]}: {error.strerror}"))
            self.close()
            return
        with process:
            try:
                self._listen(process)
            except Exception as error:  # a thread's traceback would land on the screen
                self.host.lose(Loss(failures.internal(error)[0].message, is_unreachable=False))
            self.close()
            _end(process)

    def _listen(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin
        assert process.stdout
        assert process.stderr
        os.set_blocking(process.stdin.fileno(), False)
        self._stdin = process.stdin
        pipes = selectors.PollSelector()  # `select` cannot take the descriptors of a large fleet
        for pipe in (process.stdout, process.stderr):
            pipes.register(pipe, selectors.EVENT_READ, LineReader())
        then = beat_due = time.monotonic()
        while not (self._closing.is_set() or self.host.failure):
            status = process.poll()  # first, so that all it wrote is there to be read
            if not self._read(pipes, process.stdout) and status is not None:
                self.host.end(status)
            now = time.monotonic()
            # Time also passes while this process is suspended, which is not the host's silence.
            self.host.pass_time(min(now - then, 2 * _TICK_S))
            then = now
            if self.host.has_greeted and now >= beat_due:
                self.send(Beat())
                beat_due = now + BEAT_S
        if self._closing.is_set() and self.host.has_greeted and not self.host.failure:
            self.close()
            deadline = time.monotonic() + _LEAVING_S
            while process.poll() is None and time.monotonic() < deadline:
                self._read(pipes, None, _TICK_S / 10)

    def _read(
        self, pipes: selectors.BaseSelector, reports: IO[bytes] | None, timeout: float = _TICK_S
    ) -> bool:
        """Take what has arrived, and return whether anything had."""
        ready = pipes.select(timeout if pipes.get_map() else _TICK_S / 10)
        for key, _ in ready:
            if not (data := os.read(key.fd, _READ_BYTES)):
                pipes.unregister(key.fileobj)
            self.host.count_bytes(len(data))
            for line in key.data.feed(data or b"\n"):
                if key.fileobj is not reports:
                    self.host.take_words(line.prefix)
                elif line.kind:
                    self.host.take(line)
        return bool(ready)

    def _write(self) -> None:
        # Until an agent has spoken, whatever reads stdin might be a shell.
        if self._stdin and self.host.has_greeted:
            with contextlib.suppress(OSError):  # a full pipe, or one whose end stdout tells of
                del self._unsent[: os.write(self._stdin.fileno(), self._unsent)]


def _end(process: "subprocess.Popen[bytes]") -> None:
    for number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_LEAVING_S)
