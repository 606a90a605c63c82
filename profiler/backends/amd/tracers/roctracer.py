"""Kernel times from roctracer, AMD's older tracer. Between bursts HIP has no hook at all."""

import atexit
import ctypes
import functools
from ctypes import c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from typing import ClassVar

from onnxtop.profiler.activity import (
    DEVICE_TO_DEVICE,
    DEVICE_TO_HOST,
    FILL,
    HOST_TO_DEVICE,
    OTHER_COPY,
    UNNAMED_KERNEL,
    Activity,
    ActivityKind,
)
from onnxtop.profiler.backends.amd.hip import Hip
from onnxtop.profiler.backends.amd.rocm_install import find_tracer_library, release_of
from onnxtop.profiler.backends.amd.tracers.common import (
    BurstRecords,
    classify_kernel,
    load_library,
    loaded_hip,
)
from onnxtop.profiler.backends.tracer import TracerUnavailableError, function_of

DOMAIN_HIP_OPS = 2
DOMAIN_HIP_API = 3
OP_DISPATCH = 0
OP_COPY = 1

_LIBRARIES = ("libroctracer64.so.4",)
_LOSSY_RELEASE = "7.2.1"
_BUFFER_BYTES = 8 * 2**20  # a full buffer calls into Python in the middle of a run

# A record's kind is OpenCL's command type.
_COPIES: dict[int, tuple[ActivityKind, str]] = {
    0x11F3: ("copy", DEVICE_TO_HOST),
    0x11F4: ("copy", HOST_TO_DEVICE),
    0x11F5: ("copy", DEVICE_TO_DEVICE),
    0x1201: ("copy", DEVICE_TO_HOST),
    0x1202: ("copy", HOST_TO_DEVICE),
    0x1203: ("copy", DEVICE_TO_DEVICE),
    0x1207: ("fill", FILL),
}

_BufferCallback = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_void_p)


class Properties(ctypes.Structure):
    """`roctracer_properties_t`"""

    _fields_ = (
        ("mode", c_uint32),
        ("buffer_size", c_size_t),
        ("alloc_fun", c_void_p),
        ("alloc_arg", c_void_p),
        ("buffer_callback_fun", _BufferCallback),
        ("buffer_callback_arg", c_void_p),
    )


class Record(ctypes.Structure):
    """`activity_record_t`. `kernel_name` is a pointer in a dispatch alone."""

    _fields_ = (
        ("domain", c_uint32),
        ("kind", c_uint32),
        ("op", c_uint32),
        ("correlation_id", c_uint64),
        ("begin_ns", c_uint64),
        ("end_ns", c_uint64),
        ("device_id", ctypes.c_int),
        ("queue_id", c_uint64),
        ("kernel_name", c_char_p),
    )


def loses_records() -> bool:
    """Whether it is that of the one release of ROCm in which AMD confirms this."""
    library = find_tracer_library(_LIBRARIES)
    return library is not None and release_of(library) == _LOSSY_RELEASE


class Roctracer:
    hooks_in_at_once: ClassVar[bool] = False
    detach_leak_bytes: ClassVar[int | None] = None

    def __init__(self, *, launches: bool = True) -> None:
        if not find_tracer_library(_LIBRARIES):
            _library()  # only loading tells whether the linker has it
        self._properties = Properties(
            buffer_size=_BUFFER_BYTES, buffer_callback_fun=_BufferCallback(self._receive)
        )
        self._pool = c_void_p()
        self._hip: Hip | None = None
        self._burst = BurstRecords()

    def refuse_if_in_use(self) -> None:
        """Do nothing: its records go to a buffer of our own."""

    def start(self, *, launches: bool = False) -> None:
        if self._hip is None:
            # roctracer looks for HIP once, and without it records nothing for good.
            self._hip = loaded_hip()
            self._call("open_pool_expl", ctypes.byref(self._properties), ctypes.byref(self._pool))
            atexit.register(self._disable)  # no record may call into a Python that has gone
        self._burst = BurstRecords()
        # A pool of our own: a build of ONNX Runtime that traces uses the default one.
        for op in (OP_DISPATCH, OP_COPY):
            self._call("enable_op_activity_expl", DOMAIN_HIP_OPS, op, self._pool)
        if launches:
            self._call("enable_domain_activity_expl", DOMAIN_HIP_API, self._pool)

    def now_ns(self) -> int:
        now = c_uint64()
        self._call("get_timestamp", ctypes.byref(now))
        return now.value

    def stop(self) -> list[Activity]:
        try:
            # Work is reported only if tracing is still on when HIP learns that it has finished.
            self._burst.collect(self._hip or loaded_hip(), self._flush)
        finally:
            self._disable()
        self._flush()
        return self._burst.activities()

    def detach(self) -> None:
        """Do nothing, since `stop` has removed the hook."""

    def _flush(self) -> None:
        self._call("flush_activity_expl", self._pool)

    def _disable(self) -> None:
        for domain in (DOMAIN_HIP_API, DOMAIN_HIP_OPS):
            self._call("disable_domain_activity", domain)

    def _receive(self, begin: int, end: int, _argument: int | None) -> None:
        """Copy a buffer's records out.

        Their names live in it, and it is reused once this returns.
        """
        for address in range(begin, end, ctypes.sizeof(Record)):
            record = Record.from_address(address)
            if record.domain == DOMAIN_HIP_API:
                self._burst.add_launch(record.correlation_id, record.begin_ns)
            elif record.domain == DOMAIN_HIP_OPS and record.op in (OP_DISPATCH, OP_COPY):
                times = record.begin_ns, record.end_ns
                activity = Activity(*_describe(record), *times, stream=record.queue_id)
                self._burst.add(record.correlation_id, activity)

    def _call(self, name: str, *arguments: object) -> None:
        if status := function_of(_library(), f"roctracer_{name}")(*arguments):
            last_error = function_of(_library(), "roctracer_error_string")
            last_error.restype = c_char_p
            cause = (last_error() or b"").decode(errors="replace")
            raise TracerUnavailableError(f"roctracer_{name} failed ({status}): {cause}")


@functools.cache
def _library() -> ctypes.CDLL:
    """Loaded at the first burst: if HSA finds it at start-up, it wraps every HSA call for good."""
    return load_library(_LIBRARIES, "roctracer")


def _describe(record: Record) -> tuple[ActivityKind, str]:
    if record.op == OP_COPY:
        return _COPIES.get(record.kind, ("copy", OTHER_COPY))
    return classify_kernel((record.kernel_name or b"").decode(errors="replace") or UNNAMED_KERNEL)
