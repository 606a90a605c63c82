"""The runner, as the front process sees it: started, heard from, and always cleaned up."""

import contextlib
import fcntl
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Self

from onnxtop.profiler.errors import RunError
from onnxtop.profiler.monitor.janitor import EXIT_WAIT_S, LAUNCHING, Janitor
from onnxtop.profiler.protocol.channel import Inbox, pack
from onnxtop.profiler.protocol.messages import Measure, Message, Request
from onnxtop.profiler.protocol.verdicts import Verify
from onnxtop.profiler.text import printable, require_utf8

_PIPE_BYTES = 1 << 20
_LOG_BYTES = 32 << 10
_LOG_LINES = 100
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class RunnerProcess:
    """One runner, serving one request. Use it from one thread at a time, apart from `send`."""

    def __init__(self, request: Request) -> None:
        if isinstance(request, Measure | Verify):
            require_utf8(*request.settings.arguments())
        self.log: tuple[str, ...] = ()
        """The last lines that it wrote."""
        self._log_tail = b""
        try:
            with LAUNCHING:
                self._launch()
        except OSError as error:
            raise RunError(f"cannot start the runner: {error}") from None
        self.send(request)

    @property
    def pid(self) -> int:
        return self._runner.pid

    def send(self, request: Request) -> None:
        with contextlib.suppress(OSError, ValueError):  # `receive` tells of a runner that has gone
            self._requests.write(pack(request))
            self._requests.flush()

    def receive(self, timeout: float) -> list[Message]:
        """What the runner has said. Raises `EOFError` once it has gone."""
        messages = self._inbox.receive(timeout)
        self._read_log()
        return messages

    def stop(self) -> None:
        """Kill the runner if it still lives, and remove its files."""
        if self._janitor.has_cleaned_up:
            return
        # The janitor goes first: until the runner is waited for, its id cannot be reused.
        self._janitor.clean_up()
        with contextlib.suppress(subprocess.TimeoutExpired):  # stuck in a driver
            self._runner.wait(EXIT_WAIT_S)
        self._read_log()
        with contextlib.suppress(OSError):
            self._requests.close()
        os.close(self._inbox.descriptor)
        os.close(self._log_pipe)

    def was_killed(self) -> bool:
        """Whether something outside ended it, as against a crash. Known after `stop`."""
        return self._runner.returncode in (-signal.SIGKILL, -signal.SIGTERM, -signal.SIGINT)

    def cause_of_death(self) -> str:
        """How a runner that left no message ended. Known after `stop`."""
        status = self._runner.returncode
        if status is None:
            return "stopped answering"
        if status >= 0:
            return f"exited with status {status}"
        if status == -signal.SIGKILL:
            return "was killed (SIGKILL), by a user or because memory ran out"
        name = next((known.name for known in signal.Signals if known == -status), -status)
        return f"{'was killed' if self.was_killed() else 'crashed'} ({name})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _launch(self) -> None:
        self._janitor = Janitor()
        messages, messages_end = _pipe()
        self._log_pipe, log_end = _pipe()
        for end in (self._log_pipe, log_end):
            os.set_blocking(end, False)  # an unread log loses lines; it must not slow a run
        self._runner = subprocess.Popen(
            [sys.executable, "-P", "-m", "onnxtop.profiler.runner", str(messages_end)],
            stdin=subprocess.PIPE,
            stdout=log_end,
            stderr=log_end,
            pass_fds=[messages_end],
            env=os.environ | _runner_environment(self._janitor.folder),
            start_new_session=True,  # so Ctrl+C and Ctrl+Z reach the front process alone
        )
        self._janitor.take_charge_of(self._runner.pid)
        os.close(messages_end)
        os.close(log_end)
        assert self._runner.stdin
        self._requests = self._runner.stdin
        self._inbox: Inbox[Message] = Inbox(messages, Message)

    def _read_log(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._log_tail = (self._log_tail + os.read(self._log_pipe, _PIPE_BYTES))[-_LOG_BYTES:]
            lines = _COLOUR.sub("", self._log_tail.decode(errors="replace")).splitlines()
            self.log = tuple(printable(line) for line in lines[-_LOG_LINES:] if line.strip())


def _pipe() -> tuple[int, int]:
    reading, writing = os.pipe()
    with contextlib.suppress(OSError):  # over the user's quota; the default size works too
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return reading, writing


def _runner_environment(scratch: Path) -> dict[str, str]:
    return {
        "TMPDIR": str(scratch),
        "ORT_DISABLE_TELEMETRY": "1",
        "OPENBLAS_NUM_THREADS": "1",  # numpy's idle threads would compete with the model's
        "PYTHONUNBUFFERED": "1",
    }
