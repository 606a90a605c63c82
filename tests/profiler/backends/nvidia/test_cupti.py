"""The decoding of CUPTI's records. test_layouts.py holds their offsets against the headers."""

import ctypes
import struct

import pytest

from onnxtop.profiler.activity import (
    Activity,
)
from onnxtop.profiler.backends.nvidia import cupti
from onnxtop.profiler.backends.tracer import TracerUnavailableError

RECORD_BYTES = 216
NAMES = {name: ctypes.create_string_buffer(name.encode()) for name in ("conv", "memset32")}


def record(kind, *fields):
    data = bytearray(RECORD_BYTES)
    for offset, form, *values in ((0, "I", kind), *fields):
        struct.pack_into(form, data, offset, *values)
    return bytes(data)


def kernel(name, correlation):
    sizes = (48, "7i", 13, 7, 2, 1, 128, 1, 1)
    address = ctypes.addressof(NAMES[name])
    return record(10, (16, "2Q", 100, 150), sizes, (92, "I", correlation), (104, "Q", address))


class Library:
    """Hands over its records when flushed, as CUPTI does."""

    def __init__(self, records):
        self.data = b"".join(records)

    def __getattr__(self, name):
        return vars(Library)[name.removeprefix("cuptiActivity").lower()].__get__(self)

    def registercallbacks(self, lend, take_back):
        self.lend, self.take_back = lend, take_back

    def enable(self, kind):
        return 0

    disable = enable

    def flushall(self, flags):
        address, size, most = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
        self.lend(*map(ctypes.byref, (address, size, most)))
        ctypes.memmove(address, self.data, len(self.data))
        self.take_back(None, 0, address, size, len(self.data))

    def getnextrecord(self, address, used, reference):
        cursor = reference._obj
        cursor.value = cursor.value + RECORD_BYTES if cursor.value else address.value
        return 0 if cursor.value < address.value + used.value else 12


def test_kernels_copies_and_fills_get_the_time_of_their_launch(monkeypatch):
    records = [
        kernel("conv", 5),
        record(5, (8, "Q", 40), (32, "I", 5)),
        record(1, (4, "B", 1), (16, "2Q", 10, 20), (40, "2I", 14, 4)),
        record(4, (8, "Q", 3), (32, "I", 4)),
        record(2, (16, "2Q", 60, 70), (40, "2I", 15, 9)),
        kernel("memset32", 8),
    ]
    monkeypatch.setattr(cupti, "_load_library", lambda: Library(records))
    tracer = cupti.Cupti()
    tracer.start(launches=True)
    assert tracer.stop() == [
        Activity("kernel", "conv", 100, 150, 40, (7, 2, 1), (128, 1, 1), 13),
        Activity("copy", "copy host to device", 10, 20, 3, stream=14),
        Activity("fill", "fill", 60, 70, stream=15),
        Activity("fill", "fill", 100, 150, stream=13),
    ]


def test_a_missing_library_names_the_cure(monkeypatch):
    monkeypatch.setattr(cupti, "_candidates", lambda: ["libabsent.so"])
    with pytest.raises(TracerUnavailableError, match="pip install nvidia-cuda-cupti"):
        cupti.Cupti()
