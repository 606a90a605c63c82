"""A process's end of the folder that `wire.py` describes. Nothing here waits for onnxtop."""

import contextlib
import ctypes
import fcntl
import itertools
import json
import mmap
import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from onnxtop.profiler.hook import wire

_LAST_SLOT, _WORDS = wire.SLOTS - 1, len(wire.CALL_FIELDS)  # for speed


class Channel:
    """Any method raises `OSError` once onnxtop has gone, and its folder with it.

    No descriptor is kept for later, since a daemon closes them all and reuses their numbers.
    """

    def __init__(self) -> None:
        self.folder = Path(os.environ[wire.FOLDER_VARIABLE])
        self.name = f"{os.getpid()}-{os.urandom(4).hex()}"
        self._serials = itertools.count(1)
        self._sent = 0
        self._lock = threading.RLock()
        with self.create(self.name + wire.RING_SUFFIX) as file:
            os.posix_fallocate(file.fileno(), 0, wire.RING_BYTES)  # or a full disk means SIGBUS
            fcntl.flock(file, fcntl.LOCK_EX)  # the mapping holds it, and so shows that we live
            self.ring = _mapped(file.fileno(), wire.RING_BYTES)

    def record(self, began_ns: int, took_ns: int, subject: int, kind: int, ordinal: int) -> None:
        """Word by word, since `struct` is slow once a call has emptied the CPU's caches."""
        serial = next(self._serials)
        ring, at = self.ring, (1 + (serial & _LAST_SLOT)) * _WORDS
        ring[at + 5] = 0  # or a reader could mix this record with the one that it replaces
        ring[at] = began_ns
        ring[at + 1] = took_ns
        ring[at + 2] = subject
        ring[at + 3] = kind
        ring[at + 4] = ordinal
        ring[at + 5] = serial

    def send(self, message: wire.Message) -> None:
        text = json.dumps([type(message).__name__, vars(message)])
        with self._lock:
            with self.create(f"{self.name}.{self._sent + 1}") as file:
                file.write(text.encode())
            self._sent += 1

    def read_orders(self) -> wire.Orders:
        self.ring[0] = 0
        with self._opened() as folder:
            descriptor = os.open(wire.ORDERS, os.O_RDONLY, dir_fd=folder)
        with os.fdopen(descriptor, "rb") as file:
            return wire.Orders(**json.load(file))

    @contextlib.contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """A file that appears whole, or not at all."""
        draft, flags = f".{name}", os.O_RDWR | os.O_CREAT | os.O_TRUNC
        with self._opened() as folder:
            with os.fdopen(os.open(draft, flags, 0o600, dir_fd=folder), "r+b") as file:
                yield file
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[int]:
        """The folder, unless it has gone and another user has taken its name."""
        folder = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            if os.fstat(folder).st_uid != os.geteuid():
                raise PermissionError(f"{self.folder} is another user's")
            yield folder
        finally:
            os.close(folder)


def _mapped(descriptor: int, size: int) -> memoryview:
    """As `mmap.mmap`, which keeps a descriptor, and in the end closes whatever has its number."""
    libc, length = ctypes.CDLL(None, use_errno=True), ctypes.c_size_t(size)
    libc.mmap.restype = ctypes.c_ssize_t
    access = mmap.PROT_READ | mmap.PROT_WRITE
    address = libc.mmap(None, length, access, mmap.MAP_SHARED, descriptor, ctypes.c_long(0))
    if address == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    memory = (ctypes.c_ubyte * size).from_address(address)
    weakref.finalize(memory, libc.munmap, ctypes.c_void_p(address), length).atexit = False
    return memoryview(memory).cast("B").cast("q")
