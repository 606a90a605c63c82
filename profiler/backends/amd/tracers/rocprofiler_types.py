"""rocprofiler-sdk's constants and structures, under the names in its headers.

A record that we only read ends at the last field that we need.
"""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    c_char_p,
    c_int,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import NamedTuple

BUFFER_CATEGORY_TRACING = 1
BUFFER_POLICY_LOSSLESS = 2
BUFFER_TRACING_HIP_RUNTIME_API = 5
BUFFER_TRACING_MEMORY_COPY = 10
BUFFER_TRACING_KERNEL_DISPATCH = 11
CALLBACK_TRACING_CODE_OBJECT = 10
CALLBACK_PHASE_LOAD = 1
CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER = 2
MEMORY_COPY_HOST_TO_DEVICE = 2
MEMORY_COPY_DEVICE_TO_HOST = 3
MEMORY_COPY_DEVICE_TO_DEVICE = 4


class RecordHeader(Structure):
    _fields_ = (("category", c_uint32), ("kind", c_uint32), ("payload", c_void_p))


class MemoryCopy(Structure):
    _fields_ = (
        ("size", c_uint64),
        ("kind", c_int),
        ("operation", c_int),
        ("correlation_id", c_uint64 * 2),
        ("thread_id", c_uint64),
        ("start_timestamp", c_uint64),
        ("end_timestamp", c_uint64),
    )


class DispatchInfo(Structure):
    _fields_ = (
        ("size", c_uint64),
        ("agent_id", c_uint64),
        ("queue_id", c_uint64),
        ("kernel_id", c_uint64),
        ("dispatch_id", c_uint64),
        ("private_segment_size", c_uint32),
        ("group_segment_size", c_uint32),
        ("workgroup_size", c_uint32 * 3),
        ("grid_size", c_uint32 * 3),  # in threads
    )


class KernelDispatch(Structure):
    _fields_ = (*MemoryCopy._fields_, ("dispatch_info", DispatchInfo))


class KernelSymbol(Structure):
    _fields_ = (
        ("size", c_uint64),
        ("kernel_id", c_uint64),
        ("code_object_id", c_uint64),
        ("kernel_name", c_char_p),
    )


Initialize = CFUNCTYPE(c_int, c_void_p, c_void_p)
Configure = CFUNCTYPE(c_void_p, c_uint32, c_char_p, c_uint32, c_void_p)
BufferCallback = CFUNCTYPE(
    None, c_uint64, c_uint64, POINTER(POINTER(RecordHeader)), c_size_t, c_void_p, c_uint64
)


class ConfigureResult(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("initialize", Initialize),
        ("finalize", c_void_p),
        ("tool_data", c_void_p),
    )


class Layouts(NamedTuple):
    """The structures that changed between ROCm 6 (SDK 0.x) and ROCm 7 (SDK 1.x)."""

    client_id: type[Structure]
    callback_record: type[Structure]
    hip_api_record: type[Structure]


def layouts(major: int) -> Layouts:
    correlation_id = c_uint64 * (3 if major else 2)  # 1.0 added the id of the calling call
    size = [("size", c_size_t)] if major else []

    class ClientId(Structure):
        _fields_ = (*size, ("name", c_char_p), ("handle", c_uint32))

    class CallbackRecord(Structure):
        _fields_ = (
            ("context_id", c_uint64),
            ("thread_id", c_uint64),
            ("correlation_id", correlation_id),
            ("kind", c_int),
            ("operation", c_int),
            ("phase", c_int),
            ("payload", c_void_p),
        )

    class HipApiRecord(Structure):
        _fields_ = (
            ("size", c_uint64),
            ("kind", c_int),
            ("operation", c_int),
            ("correlation_id", correlation_id),
            ("start_timestamp", c_uint64),
        )

    return Layouts(ClientId, CallbackRecord, HipApiRecord)
