"""NVIDIA's tracer: CUPTI's activity API, through ctypes."""

import ctypes
import os
import re
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from onnxtop.profiler.activity import (
    DEVICE_TO_DEVICE,
    DEVICE_TO_HOST,
    FILL,
    HOST_TO_DEVICE,
    OTHER_COPY,
    UNNAMED_KERNEL,
    Activity,
)
from onnxtop.profiler.backends.tracer import TracerUnavailableError, function_of

KIND_MEMCPY, KIND_MEMSET, KIND_DRIVER, KIND_RUNTIME, KIND_CONCURRENT_KERNEL = 1, 2, 4, 5, 10
COPY_NAMES = {1: HOST_TO_DEVICE, 2: DEVICE_TO_HOST, 8: DEVICE_TO_DEVICE}
_DRIVER_KERNEL = re.compile(r"mem(set|cpy)\d+(?:_post)?")
FLUSH_FORCED = 1
_BUFFER_BYTES = 1 << 20

# The leading fields of the records, which are the same in CUDA 12 and 13.
KIND = struct.Struct("I")
# start, end, stream, grid, block, correlation, name
KERNEL_RECORD = struct.Struct("16x2Q16xI3i3i16xI8xQ")
# direction (not in a fill), start, end, stream, correlation
COPY_RECORD = struct.Struct("4xB11x2Q8x2I")
CALL_RECORD = struct.Struct("8xQ16xI")  # start, correlation

_SIZE_POINTER = ctypes.POINTER(ctypes.c_size_t)
_BufferRequested = ctypes.CFUNCTYPE(
    None, ctypes.POINTER(ctypes.c_void_p), _SIZE_POINTER, _SIZE_POINTER
)
_BufferCompleted = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_uint32, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t
)
_Subscriber = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint32, ctypes.c_void_p
)


class Cupti:
    hooks_in_at_once: ClassVar[bool] = False
    detach_leak_bytes: ClassVar[int | None] = 78_000

    def __init__(self, *, launches: bool = True) -> None:
        self._library = _load_library()
        self._callbacks = _BufferRequested(self._lend), _BufferCompleted(self._take_back)
        self._buffers: dict[int, ctypes.Array[ctypes.c_char]] = {}
        self._free: list[int] = []
        self._filled: list[tuple[int, int]] = []
        self._kinds: tuple[int, ...] = ()

    def refuse_if_in_use(self) -> None:
        """CUPTI takes one subscriber, and PyTorch's and NVIDIA's profilers each are one."""
        handle, callback = ctypes.c_void_p(), _Subscriber(lambda *_: None)
        if function_of(self._library, "cuptiSubscribe")(ctypes.byref(handle), callback, None):
            raise TracerUnavailableError("another profiler in the program has subscribed to it")
        self._call("cuptiUnsubscribe", handle)

    def start(self, *, launches: bool = False) -> None:
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks)
        self._kinds = (KIND_CONCURRENT_KERNEL, KIND_MEMCPY, KIND_MEMSET)
        self._kinds += (KIND_DRIVER, KIND_RUNTIME) if launches else ()
        for kind in self._kinds:
            self._call("cuptiActivityEnable", kind)

    def now_ns(self) -> int:
        timestamp = ctypes.c_uint64()
        self._call("cuptiGetTimestamp", ctypes.byref(timestamp))
        return timestamp.value

    def stop(self) -> list[Activity]:
        for kind in self._kinds:
            self._call("cuptiActivityDisable", kind)
        self._call("cuptiActivityFlushAll", FLUSH_FORCED)
        filled, self._filled = self._filled, []
        activities = self._decode(filled)
        self._free += [address for address, _ in filled]
        return activities

    def detach(self) -> None:
        """Take CUPTI out of the process. Merely disabled, it slows launches by about 13%."""
        self._call("cuptiFinalize")

    def _lend(
        self,
        address: "ctypes._Pointer[ctypes.c_void_p]",
        size: "ctypes._Pointer[ctypes.c_size_t]",
        most_records: "ctypes._Pointer[ctypes.c_size_t]",
    ) -> None:
        if not self._free:
            buffer = ctypes.create_string_buffer(_BUFFER_BYTES)
            self._buffers[ctypes.addressof(buffer)] = buffer
            self._free.append(ctypes.addressof(buffer))
        address[0], size[0], most_records[0] = self._free.pop(), _BUFFER_BYTES, 0

    def _take_back(self, context: int, stream: int, address: int, size: int, used: int) -> None:
        if address:
            self._filled.append((address, used))

    def _decode(self, filled: list[tuple[int, int]]) -> list[Activity]:
        correlated: list[tuple[int, Activity]] = []
        launched_ns: dict[int, int] = {}
        names: dict[int, str] = {0: UNNAMED_KERNEL}
        for buffer, offset in self._records(filled):
            (kind,) = KIND.unpack_from(buffer, offset)
            if kind == KIND_CONCURRENT_KERNEL:
                fields = KERNEL_RECORD.unpack_from(buffer, offset)
                (start, end, stream), grid, block = fields[:3], fields[3:6], fields[6:9]
                correlation, name = fields[9:]
                if name not in names:
                    names[name] = ctypes.string_at(name).decode(errors="replace")
                kernel = Activity("kernel", names[name], start, end, None, grid, block, stream)
                correlated.append((correlation, _as_copy(kernel) or kernel))
            elif kind in (KIND_MEMCPY, KIND_MEMSET):
                direction, start, end, stream, correlation = COPY_RECORD.unpack_from(buffer, offset)
                fill = Activity("fill", FILL, start, end, stream=stream)
                copy = fill._replace(kind="copy", name=COPY_NAMES.get(direction, OTHER_COPY))
                correlated.append((correlation, copy if kind == KIND_MEMCPY else fill))
            elif kind in (KIND_DRIVER, KIND_RUNTIME):
                start, correlation = CALL_RECORD.unpack_from(buffer, offset)
                launched_ns[correlation] = start
        if not launched_ns:
            return [activity for _, activity in correlated]
        return [a._replace(launched_ns=launched_ns.get(number)) for number, a in correlated]

    def _records(
        self, filled: list[tuple[int, int]]
    ) -> Iterator[tuple["ctypes.Array[ctypes.c_char]", int]]:
        next_record = function_of(self._library, "cuptiActivityGetNextRecord")
        for address, used in filled:
            record = ctypes.c_void_p()
            arguments = ctypes.c_void_p(address), ctypes.c_size_t(used), ctypes.byref(record)
            while used and next_record(*arguments) == 0 and record.value:
                yield self._buffers[address], record.value - address

    def _call(self, function: str, *arguments: object) -> None:
        if status := function_of(self._library, function)(*arguments):
            text = ctypes.c_char_p()
            function_of(self._library, "cuptiGetResultString")(status, ctypes.byref(text))
            cause = (text.value or b"error %d" % status).decode()
            raise TracerUnavailableError(f"{function} failed with {cause}")


def _as_copy(kernel: Activity) -> Activity | None:
    """The fill or copy that a kernel stands for, if any.

    A captured graph may do its fills and copies with kernels of the driver's own.
    """
    if not (found := _DRIVER_KERNEL.fullmatch(kernel.name)):
        return None
    fill = Activity("fill", FILL, kernel.start_ns, kernel.end_ns, stream=kernel.stream)
    return fill if found[1] == "set" else fill._replace(kind="copy", name=DEVICE_TO_DEVICE)


def _load_library() -> ctypes.CDLL:
    for candidate in _candidates():
        try:
            return ctypes.CDLL(candidate)
        except OSError:
            continue
    raise TracerUnavailableError("libcupti.so cannot be found: pip install nvidia-cuda-cupti")


def _candidates() -> Iterator[str]:
    """The files that may be CUPTI, the newest first.

    Wheels lead, since they come with the CUDA that ONNX Runtime uses.
    """
    toolkit = Path(os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda")
    places = [(Path(folder), "nvidia/*/lib") for folder in sys.path]
    for root, folder in [*places, (toolkit, "lib64"), (toolkit, "extras/CUPTI/lib64")]:
        found = root.glob(f"{folder}/libcupti.so.[0-9][0-9]")
        yield from map(str, sorted(found, key=lambda path: path.name, reverse=True))
    yield from ("libcupti.so.13", "libcupti.so.12")
