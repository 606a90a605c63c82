"""Letting one call run alone, so that the kernels of that time are its own."""

import contextlib
import threading
import time
from collections.abc import Iterator

PATIENCE_S = 2.0
"""For how long a call waits for others. One may need another to end, so none waits for good."""

_POLL_S = 0.0002


class Gate:
    """A call joins `inside`, and then goes ahead unless the gate `is_shut`. That takes no lock."""

    def __init__(self) -> None:
        self.inside: list[None] = []
        """An entry for each call that is under way, but for one that has shut the gate."""
        self.is_shut = False
        self.was_forced = False
        """Since it was last shut, a call has lost its patience and gone in."""
        self.bolt = threading.RLock()
        """While it is held, no call forces its way in. Only a tracer's own work holds it."""
        self._turn = threading.Lock()

    def enter(self) -> None:
        self.inside.append(None)
        if not self.is_shut:
            return
        self.inside.pop()
        if self._turn.acquire(timeout=PATIENCE_S):
            self.inside.append(None)
            self._turn.release()
        else:
            with self.bolt:
                self.inside.append(None)
                self.was_forced = True

    def leave(self) -> None:
        self.inside.pop()

    @contextlib.contextmanager
    def passing(self) -> Iterator[None]:
        self.enter()
        try:
            yield
        finally:
            self.leave()

    @contextlib.contextmanager
    def shut(self) -> Iterator[bool]:
        """Keep new calls out. Gives whether those that were under way have ended in time."""
        deadline = time.monotonic() + PATIENCE_S
        if not self._turn.acquire(timeout=PATIENCE_S):
            yield False
            return
        try:
            self.is_shut, self.was_forced = True, False
            while self.inside and time.monotonic() < deadline:
                time.sleep(_POLL_S)
            yield not self.inside
        finally:
            self.is_shut = False
            self._turn.release()
