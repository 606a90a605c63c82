"""Following a source's named frames: each second, an entry of each goes to every output."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, Self

from onnxtop.profiler.errors import OnnxtopError, RunError
from onnxtop.profiler.formats.entries import Entry
from onnxtop.profiler.monitor.long_runs.history import History
from onnxtop.profiler.monitor.long_runs.ledger import Ledger
from onnxtop.profiler.monitor.source import Source

_MOST_GONE = 64
"""How many runs are remembered after their names have left the source, in case they return."""


class Output(Protocol):
    """Where entries go, such as the CSV file."""

    def add(self, moment: float, entries: Sequence[Entry]) -> None:
        """Take the entries of one second. Raises `OnnxtopError` if they are lost."""


class Logbook:
    """Keeps the histories, and feeds the outputs.

    It has a thread of its own, so a paused display or a stalled terminal leaves no gap, and a slow
    disk holds up nobody. Leave it after the source has stopped, for a last entry that is final.
    """

    def __init__(self, outputs: Sequence[Output], on_loss: Callable[[str], None]) -> None:
        self.histories: dict[str, History] = {}
        self.on_loss = on_loss
        """Told why entries were first lost. The run goes on, and leaving the logbook raises it."""
        self._failure: OnnxtopError | None = None
        self._outputs = outputs
        self._source: Source | None = None
        self._ledgers: dict[str, Ledger] = {}
        self._present: list[str] = []
        self._lock = threading.RLock()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep, name="logbook", daemon=True)

    def follow(self, source: Source) -> None:
        """Start to make entries of a source that has just been started."""
        self._source = source
        self._catch_up()
        self._thread.start()

    @contextmanager
    def around_command(self) -> Iterator[None]:
        """Look at the source before a reset or a restart drops what it has counted, and after."""
        self._catch_up()
        yield
        self._catch_up()

    def write(self, moment: float, *, is_last: bool = False) -> None:
        """Make the entries of one moment."""
        with self._lock:
            self._catch_up()
            entries = [self._ledgers[name].entry(is_last=is_last) for name in self._present]
            for entry in entries:
                self.histories[entry.source].add(moment, entry)
        for output in self._outputs:
            try:
                output.add(moment, entries)
            except OnnxtopError as error:
                self._note_loss(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *rest: object) -> None:
        self._closing.set()
        if self._source:
            self._thread.join()
        if self._failure and not kind:
            raise self._failure

    def _catch_up(self) -> None:
        with self._lock:
            frames = self._source.frames() if self._source else {}
            self._present = list(frames)
            for name, frame in frames.items():
                if name not in self._ledgers:
                    self._ledgers[name], self.histories[name] = Ledger(name), History(time.time())
                self._ledgers[name].take(frame)
            for name in [name for name in self._ledgers if name not in frames][:-_MOST_GONE]:
                del self._ledgers[name], self.histories[name]

    def _note_loss(self, error: OnnxtopError) -> None:
        if not self._failure:
            self._failure = error
            self.on_loss(f"{error}; the run goes on")

    def _keep(self) -> None:
        try:
            while not self._closing.wait(1 - time.time() % 1):  # on the second, as on every host
                self.write(time.time())
            self.write(time.time(), is_last=True)
        except Exception as error:  # a thread's traceback would land on the screen
            self._note_loss(RunError(f"the record has stopped: internal error: {error!r}"))
