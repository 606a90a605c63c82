"""The user's program as a process: starting it with the hook, its signals, and its exit status."""

import contextlib
import errno
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import FrameType
from typing import Any

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.hook import startup, wire

_RELAYED = (
    signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2,
)  # fmt: skip
_GROUP_SIGNAL_S = 0.1
_DYING_S = 5.0


class NotRunnableError(InputError):
    exit_status = 126  # as a shell has it, like the next


class NotFoundError(InputError):
    exit_status = 127


class ProgramProcess:
    """A command that runs with the hook. Nothing here ends it unasked."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], channel: Path, **streams: Any
    ) -> None:
        """Start it. With `streams`, as `Popen` takes them, it is independent of our terminal."""
        paths = [str(Path(startup.__file__).absolute().parent), environment.get("PYTHONPATH")]
        hooked = {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            wire.FOLDER_VARIABLE: str(channel),
        }
        try:
            self._process = subprocess.Popen(
                command,
                env={**environment, **hooked},
                close_fds=False,  # those that we were given; our own are not inherited
                start_new_session=bool(streams),
                **streams,
            )
        except OSError as error:
            if error.errno == errno.ENOENT:
                raise NotFoundError(f"{command[0]}: command not found") from None
            raise NotRunnableError(f"cannot run {command[0]}: {error.strerror}") from None
        self.pid = self._process.pid
        self._has_own_group = bool(streams)

    @property
    def status(self) -> int | None:
        """As a shell gives it. None while it runs."""
        code = self._process.poll()
        return code if code is None or code >= 0 else 128 - code

    def wait(self, timeout: float | None = None) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout)
        return self.status

    def signal(self, number: int) -> None:
        """Send a signal to it, and to its workers too if it has a process group of its own."""
        if self.status is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                (os.killpg if self._has_own_group else os.kill)(self.pid, number)


class SignalRelay:
    """Passes the signals that we get on to a program, unless it has got them too.

    It has if they were sent to our whole process group, as Ctrl+C is. A bystander in that group
    tells: it dies of them.
    """

    def __init__(self) -> None:
        self._program: ProgramProcess | None = None
        self._early: list[int] = []

    def pass_to(self, program: ProgramProcess) -> None:
        self._program = program
        for number in self._early:
            program.signal(number)

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        self._bystander = _bystander()
        # What is ignored, as under nohup, stays so for the program.
        heard = [number for number in _RELAYED if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, self._relay) for number in heard}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
            self._bystander.communicate()

    def _relay(self, number: int, frame: FrameType | None) -> None:
        bystander = self._bystander
        with contextlib.suppress(subprocess.TimeoutExpired):
            bystander.wait(_GROUP_SIGNAL_S)  # a service manager signals one process after another
        if not _answers(bystander):
            with contextlib.suppress(subprocess.TimeoutExpired):
                bystander.wait(_DYING_S)
        if bystander.returncode is not None:
            self._bystander = _bystander()
        if not self._program:
            self._early.append(number)
        elif bystander.returncode != -number:
            self._program.signal(number)


def _answers(bystander: "subprocess.Popen[bytes]") -> bool:
    """Whether it has been spared. However late it gets a core, a signal reaches it first."""
    assert bystander.stdin
    assert bystander.stdout
    with contextlib.suppress(BrokenPipeError):
        os.write(bystander.stdin.fileno(), b"?")
    return bool(os.read(bystander.stdout.fileno(), 1))


def _bystander() -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        ["/bin/sh", "-c", "ulimit -c 0; exec cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
    )
