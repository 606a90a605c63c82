"""onnxtop's end of the folder that `hook/wire.py` describes."""

import contextlib
import fcntl
import json
import mmap
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np
import psutil
from numpy.typing import NDArray

from onnxtop.profiler.errors import RunError
from onnxtop.profiler.files import replace_file
from onnxtop.profiler.hook import wire
from onnxtop.profiler.monitor.janitor import Janitor

Calls = NDArray[np.void]
"""Records with the fields `wire.CALL_FIELDS`, in the order in which they ended."""

RECORD = np.dtype([(name, np.int64) for name in wire.CALL_FIELDS])
_MESSAGES = {kind.__name__: kind for kind in get_args(wire.Message)}
_SHORTEST_CPU_SPAN_S = 1.0


class Worker:
    """One process of the program."""

    def __init__(self, ring_path: Path) -> None:
        self.name = ring_path.name.removesuffix(wire.RING_SUFFIX)
        self.first_ns = self.last_ns = 0
        """From the start of its first call, of any model, to the end of its last."""
        self.cores: float | None = None
        """Its CPU time over the wall time, in about that span."""
        self.has_ended = False
        self.was_overrun = False
        """Calls have been overwritten unread."""
        self._path = ring_path
        self._file = ring_path.open("r+b")
        self._ring = mmap.mmap(self._file.fileno(), wire.RING_BYTES)
        self._serials = np.zeros(wire.SLOTS, np.int64)
        self._received = 0
        self._first_cpu: tuple[float, float] | None = None

    def alert(self) -> None:
        """Have it read the orders at its next call."""
        self._ring[0] = 1

    def receive(self) -> tuple[list[wire.Message], Calls]:
        """What is new. The calls are read first, so the messages tell of all their subjects."""
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.has_ended = True
        calls = self._new_calls()
        if len(timed := calls[calls["kind"] != wire.BUILD]):
            self.first_ns = self.first_ns or int(timed["began_ns"].min())
            self.last_ns = max(self.last_ns, int((timed["began_ns"] + timed["took_ns"]).max()))
            self._measure_cpu()
        return list(self._new_messages()), calls

    def close(self) -> None:
        self._ring.close()
        self._file.close()
        self._path.unlink(missing_ok=True)

    def _new_calls(self) -> Calls:
        records = np.frombuffer(self._ring, RECORD, offset=RECORD.itemsize)
        slots = np.flatnonzero(records["serial"] > self._serials)
        serials = records["serial"][slots]
        calls = records[slots]
        is_whole = records["serial"][slots] == serials  # else it was overwritten meanwhile
        self.was_overrun |= bool((serials - self._serials[slots] > wire.SLOTS).any())
        self._serials[slots[is_whole]] = serials[is_whole]
        in_order: Calls = calls[is_whole][np.argsort(serials[is_whole])]
        return in_order

    def _new_messages(self) -> Iterator[wire.Message]:
        while (path := self._path.with_name(f"{self.name}.{self._received + 1}")).exists():
            kind, fields = json.loads(path.read_bytes())  # a path need not be UTF-8
            path.unlink()
            self._received += 1
            yield msgspec.convert(fields, _MESSAGES[kind])

    def _measure_cpu(self) -> None:
        with contextlib.suppress(psutil.Error):
            used: Any = psutil.Process(int(self.name.partition("-")[0])).cpu_times()
            now, used_s = time.monotonic(), used.user + used.system
            began, before_s = self._first_cpu = self._first_cpu or (now, used_s)
            if now - began >= _SHORTEST_CPU_SPAN_S:
                self.cores = (used_s - before_s) / (now - began)


class Mailbox:
    """The folder, and the processes that have a ring in it."""

    def __init__(self, folder: Path, orders: wire.Orders) -> None:
        self.folder = folder
        self.was_used = False
        self._workers: dict[Path, Worker] = {}
        self.order(orders)

    def order(self, orders: wire.Orders) -> None:
        self.orders = orders
        replace_file(self.folder / wire.ORDERS, json.dumps(vars(orders)).encode())
        for worker in self.workers():
            worker.alert()

    def workers(self) -> list[Worker]:
        for path in self.folder.glob(f"[0-9]*{wire.RING_SUFFIX}"):
            if path not in self._workers:
                self._workers[path], self.was_used = Worker(path), True
        return list(self._workers.values())

    def failure(self) -> str | None:
        """Why a process that has loaded ONNX Runtime could not load the hook."""
        try:
            return (self.folder / wire.FAILURE).read_text()
        except FileNotFoundError:
            return None

    def forget(self, worker: Worker) -> None:
        self._workers = {path: each for path, each in self._workers.items() if each is not worker}
        worker.close()


@contextlib.contextmanager
def opened_mailbox(orders: wire.Orders) -> Iterator[Mailbox]:
    """A mailbox whose folder goes with it, or with this process."""
    try:
        janitor = Janitor()
        mailbox = Mailbox(janitor.folder, orders)
    except OSError as error:
        raise RunError(f"cannot make a temporary folder: {error}") from None
    try:
        yield mailbox
    finally:
        janitor.clean_up()
