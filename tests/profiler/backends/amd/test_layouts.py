"""Our ctypes structures and constants, against AMD's own headers."""

import ctypes

import pytest

from onnxtop.profiler.backends.amd import hip
from onnxtop.profiler.backends.amd.tracers import rocprofiler_types as sdk
from onnxtop.profiler.backends.amd.tracers import roctracer
from tests.profiler.backends.amd.stand_ins import include_flags
from tests.support.compiling import check_facts

pytestmark = pytest.mark.amd


def fields_agree(structure, c_type):
    for name, kind in structure._fields_:
        if not name.startswith("_"):
            yield f"offsetof({c_type}, {name}) == {getattr(structure, name).offset}"
            if not issubclass(kind, ctypes.Structure):  # a nested one may end early
                yield f"sizeof((({c_type} *)0)->{name}) == {ctypes.sizeof(kind)}"


def agrees_in_full(structure, c_type):
    return [*fields_agree(structure, c_type), f"sizeof({c_type}) == {ctypes.sizeof(structure)}"]


def check(folder, header, facts, *flags):
    check_facts(folder, header, facts, *include_flags(), *flags)


def test_hip(tmp_path):
    facts = agrees_in_full(hip.DeviceProperties, "hipDeviceProp_tR0600")
    check(tmp_path, "hip/hip_runtime_api.h", facts)


def test_roctracer(tmp_path):
    facts = [
        *agrees_in_full(roctracer.Properties, "roctracer_properties_t"),
        *agrees_in_full(roctracer.Record, "activity_record_t"),
        f"ACTIVITY_DOMAIN_HIP_OPS == {roctracer.DOMAIN_HIP_OPS}",
        f"ACTIVITY_DOMAIN_HIP_API == {roctracer.DOMAIN_HIP_API}",
    ]
    check(tmp_path, "roctracer/roctracer.h", facts)


@pytest.mark.parametrize("major", [0, 1])
def test_rocprofiler_sdk(tmp_path, major):
    layouts = sdk.layouts(major)
    constants = {name: value for name, value in vars(sdk).items() if type(value) is int}
    symbol = "rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t"
    facts = [
        *(f"ROCPROFILER_{name} == {value}" for name, value in constants.items()),
        *agrees_in_full(sdk.ConfigureResult, "rocprofiler_tool_configure_result_t"),
        *agrees_in_full(sdk.RecordHeader, "rocprofiler_record_header_t"),
        *agrees_in_full(layouts.client_id, "client_id"),
        *agrees_in_full(layouts.callback_record, "callback_record"),
        *fields_agree(layouts.hip_api_record, "hip_api_record"),
        *fields_agree(sdk.MemoryCopy, "memory_copy_record"),
        *fields_agree(sdk.KernelDispatch, "rocprofiler_buffer_tracing_kernel_dispatch_record_t"),
        *fields_agree(sdk.DispatchInfo, "rocprofiler_kernel_dispatch_info_t"),
        *fields_agree(sdk.KernelSymbol, symbol),
    ]
    assert "BUFFER_TRACING_KERNEL_DISPATCH" in constants
    check(tmp_path, "rocprofiler_types.h", facts, f"-DSDK_MAJOR={major}")


def test_a_wrong_layout_is_caught(tmp_path):
    facts = agrees_in_full(sdk.layouts(0).callback_record, "rocprofiler_callback_tracing_record_t")
    with pytest.raises(AssertionError, match="static assertion failed"):
        check(tmp_path, "rocprofiler-sdk/fwd.h", facts)
