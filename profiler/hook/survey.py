"""ONNX Runtime's profiler in one of the program's sessions, and the file that it holds open.

The runtime opens that file with the session, and writes it when the profiler ends. By then forked
workers may share it, and a daemon may have closed it and given its number to a file of its own. So
a new file takes that number while the runtime writes.
"""

import contextlib
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onnxtop.profiler.hook.channel import Channel

_DESCRIPTORS = Path("/proc/self/fd")


class Survey:
    """It ends when it is told to, or else with the session or the process."""

    def __init__(self, session: Any, prefix: str) -> None:
        """`prefix` starts the name of the file that the session has just opened."""
        self.session = weakref.ref(session)
        self.origin_ns: int = session.get_profiling_start_time_ns()
        self.destination: tuple[Channel, str] | None = None
        """Where onnxtop expects this process's profile."""
        self._prefix = prefix
        self._first_numbers = self._numbers()
        self.end = weakref.finalize(session, self._end, session._sess.end_profiling)

    def _end(self, write_and_close: Any) -> None:
        with contextlib.suppress(Exception), contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # the profiler must end even so: it takes memory
                file, intact = self._open_file(stack), self._numbers()
                for number in intact or self._first_numbers:
                    if not intact:
                        stack.enter_context(_set_aside(number))
                    os.dup2(file, number)
            write_and_close()

    def _open_file(self, stack: contextlib.ExitStack) -> int:
        if self.destination:
            channel, name = self.destination
            with contextlib.suppress(OSError):  # onnxtop has gone
                return stack.enter_context(channel.create(name)).fileno()
        return stack.enter_context(Path(os.devnull).open("wb")).fileno()

    def _numbers(self) -> list[int]:
        """The descriptors of the runtime's file."""
        numbers = []
        for link in _DESCRIPTORS.iterdir():
            with contextlib.suppress(FileNotFoundError):  # it has been closed meanwhile
                if link.readlink().name.startswith(f"{self._prefix}_"):
                    numbers.append(int(link.name))
        return numbers


@contextlib.contextmanager
def _set_aside(number: int) -> Iterator[None]:
    """Give a descriptor back afterwards, if it is open."""
    if not (_DESCRIPTORS / str(number)).is_symlink():
        yield
        return
    is_inheritable, copy = os.get_inheritable(number), os.dup(number)
    try:
        yield
    finally:
        os.dup2(copy, number, is_inheritable)
        os.close(copy)
