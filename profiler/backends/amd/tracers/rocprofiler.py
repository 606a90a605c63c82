"""Kernel times from rocprofiler-sdk, AMD's newer tracer, which must be set up before HIP loads."""

import atexit
import ctypes
import math
from ctypes import CFUNCTYPE, byref, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, ClassVar, NamedTuple

from onnxtop.profiler.activity import (
    DEVICE_TO_DEVICE,
    DEVICE_TO_HOST,
    HOST_TO_DEVICE,
    OTHER_COPY,
    UNNAMED_KERNEL,
    Activity,
)
from onnxtop.profiler.backends.amd.hip import Hip
from onnxtop.profiler.backends.amd.tracers import rocprofiler_types as sdk
from onnxtop.profiler.backends.amd.tracers.common import (
    BurstRecords,
    classify_kernel,
    load_library,
    loaded_hip,
)
from onnxtop.profiler.backends.tracer import TracerUnavailableError, function_of

_LIBRARIES = ("librocprofiler-sdk.so.1", "librocprofiler-sdk.so.0")
_CLIENT_NAME = b"onnxtop"
_ALL_OPERATIONS = (None, c_size_t(0))
_BUFFER_BYTES = 8 * 2**20  # a full buffer calls into Python in the middle of a run

_COPIES = {
    sdk.MEMORY_COPY_HOST_TO_DEVICE: HOST_TO_DEVICE,
    sdk.MEMORY_COPY_DEVICE_TO_HOST: DEVICE_TO_HOST,
    sdk.MEMORY_COPY_DEVICE_TO_DEVICE: DEVICE_TO_DEVICE,
}


class _Recorder(NamedTuple):
    """The SDK's ids of a context, which is started and stopped as one, and of its buffer."""

    context: c_uint64
    buffer: c_uint64


class RocprofilerSdk:
    hooks_in_at_once: ClassVar[bool] = True
    detach_leak_bytes: ClassVar[int | None] = None

    _device_work: _Recorder
    _host_calls: _Recorder

    def __init__(self, *, launches: bool = True) -> None:
        # HIP's hook looks for the SDK among the global symbols.
        self._library = load_library(_LIBRARIES, "rocprofiler-sdk", ctypes.RTLD_GLOBAL)
        self._status_text = function_of(self._library, "rocprofiler_get_status_string")
        self._status_text.restype = ctypes.c_char_p
        self._hooks_host_calls = launches
        self._layouts = sdk.layouts(self._major_version())
        self._names: dict[int, str] = {}
        self._burst = BurstRecords()
        self._hip: Hip | None = None
        self._started: list[_Recorder] = []
        self._problem: str | None = "rocprofiler-sdk did not call back to be set up"

        # The library keeps these pointers for the life of the process.
        symbol_callback = CFUNCTYPE(None, self._layouts.callback_record, c_void_p, c_void_p)
        self._symbol_callback = symbol_callback(self._receive_symbol)
        self._buffer_callback = sdk.BufferCallback(self._receive_records)
        self._configure_callback = sdk.Configure(self._configure)
        self._configuration = sdk.ConfigureResult(
            ctypes.sizeof(sdk.ConfigureResult), sdk.Initialize(self._initialize)
        )
        self._call("force_configure", self._configure_callback)
        if self._problem:
            raise TracerUnavailableError(self._problem)

    def refuse_if_in_use(self) -> None:
        """Do nothing: its records go to a buffer of our own."""

    def start(self, *, launches: bool = False) -> None:
        self._hip = self._hip or loaded_hip()
        self._burst = BurstRecords()
        for recorder in [self._device_work, self._host_calls] if launches else [self._device_work]:
            self._call("start_context", recorder.context)
            self._started.append(recorder)

    def now_ns(self) -> int:
        now = c_uint64()
        self._call("get_timestamp", byref(now))
        return now.value

    def stop(self) -> list[Activity]:
        try:
            self._burst.collect(self._hip or loaded_hip(), self._flush)
        finally:
            while self._started:
                self._call("stop_context", self._started.pop().context)
        return self._burst.activities()

    def detach(self) -> None:
        """Do nothing.

        The SDK cannot let go of the queues, but with no context started it passes work through.
        """

    def _major_version(self) -> int:
        major, minor, patch = c_uint32(), c_uint32(), c_uint32()
        self._call("get_version", byref(major), byref(minor), byref(patch))
        if major.value > 1:
            raise TracerUnavailableError(
                f"rocprofiler-sdk {major.value}.{minor.value} is newer than this onnxtop knows"
            )
        return major.value

    def _configure(self, _version: int, _runtime: bytes, _priority: int, client: int) -> int:
        self._client = self._layouts.client_id.from_address(client)
        self._client.name = _CLIENT_NAME
        return ctypes.addressof(self._configuration)

    def _initialize(self, finalize: int, _data: int | None) -> int:
        # Left alone, the SDK finalises after Python has gone, and its callbacks then crash.
        client = self._layouts.client_id.from_buffer_copy(self._client)
        atexit.register(self._finalize, CFUNCTYPE(None, type(client))(finalize), client)
        try:
            self._create_services()
        except TracerUnavailableError as error:  # it cannot be raised through the library
            self._problem = str(error)
            return -1
        self._problem = None
        return 0

    def _finalize(self, finalize: Any, client: ctypes.Structure) -> None:
        """Shut the SDK down. As a method, it has `atexit` keep the callbacks alive until then."""
        finalize(client)

    def _create_services(self) -> None:
        """Set up the contexts and buffers, which the SDK allows only while it initialises us."""
        symbols = self._create_context()
        service = (sdk.CALLBACK_TRACING_CODE_OBJECT, *_ALL_OPERATIONS, self._symbol_callback, None)
        self._call("configure_callback_tracing_service", symbols, *service)
        self._call("start_context", symbols)  # for good: a name is given once, when its code loads
        self._device_work = self._create_recorder(
            sdk.BUFFER_TRACING_KERNEL_DISPATCH, sdk.BUFFER_TRACING_MEMORY_COPY
        )
        if self._hooks_host_calls:  # which wraps every HIP call, those of the clean runs too
            self._host_calls = self._create_recorder(sdk.BUFFER_TRACING_HIP_RUNTIME_API)

    def _create_context(self) -> c_uint64:
        context = c_uint64()
        self._call("create_context", byref(context))
        return context

    def _create_recorder(self, *kinds: int) -> _Recorder:
        context, buffer = self._create_context(), c_uint64()
        size, watermark = c_size_t(_BUFFER_BYTES), c_size_t(_BUFFER_BYTES * 7 // 8)
        delivery = (sdk.BUFFER_POLICY_LOSSLESS, self._buffer_callback, None)
        self._call("create_buffer", context, size, watermark, *delivery, byref(buffer))
        for kind in kinds:
            self._call("configure_buffer_tracing_service", context, kind, *_ALL_OPERATIONS, buffer)
        return _Recorder(context, buffer)

    def _flush(self) -> None:
        for recorder in self._started:
            self._call("flush_buffer", recorder.buffer)

    def _receive_symbol(self, record: Any, _user_data: int, _data: int | None) -> None:
        if (record.kind, record.operation, record.phase) == (
            sdk.CALLBACK_TRACING_CODE_OBJECT,
            sdk.CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER,
            sdk.CALLBACK_PHASE_LOAD,
        ):
            symbol = sdk.KernelSymbol.from_address(record.payload)
            name = (symbol.kernel_name or b"").decode(errors="replace")
            self._names[symbol.kernel_id] = name.removesuffix(".kd")

    def _receive_records(
        self, _context: int, _buffer: int, headers: Any, count: int, *_: Any
    ) -> None:
        for index in range(count):
            header = headers[index].contents
            if header.category != sdk.BUFFER_CATEGORY_TRACING:
                continue
            if header.kind == sdk.BUFFER_TRACING_KERNEL_DISPATCH:
                dispatch = sdk.KernelDispatch.from_address(header.payload)
                self._burst.add(dispatch.correlation_id[0], self._kernel(dispatch))
            elif header.kind == sdk.BUFFER_TRACING_MEMORY_COPY:
                copy = sdk.MemoryCopy.from_address(header.payload)
                name = _COPIES.get(copy.operation, OTHER_COPY)
                times = copy.start_timestamp, copy.end_timestamp
                activity = Activity("copy", name, *times, stream=copy.thread_id)
                self._burst.add(copy.correlation_id[0], activity)
            elif header.kind == sdk.BUFFER_TRACING_HIP_RUNTIME_API:
                call = self._layouts.hip_api_record.from_address(header.payload)
                self._burst.add_launch(call.correlation_id[0], call.start_timestamp)

    def _kernel(self, dispatch: sdk.KernelDispatch) -> Activity:
        info = dispatch.dispatch_info
        kind, name = classify_kernel(self._names.get(info.kernel_id) or UNNAMED_KERNEL)
        times = (dispatch.start_timestamp, dispatch.end_timestamp)
        stream = dispatch.thread_id  # its queues are the hardware's, which streams share
        if kind != "kernel":
            return Activity(kind, name, *times, stream=stream)
        block = tuple(info.workgroup_size)
        x, y, z = (math.ceil(info.grid_size[axis] / max(block[axis], 1)) for axis in range(3))
        return Activity(kind, name, *times, grid=(x, y, z), block=block, stream=stream)

    def _call(self, name: str, *arguments: object) -> None:
        if status := function_of(self._library, f"rocprofiler_{name}")(*arguments):
            cause = (self._status_text(status) or b"").decode()
            raise TracerUnavailableError(f"rocprofiler_{name} failed ({status}): {cause}")
