"""Each tracer by itself, over the stand-in HIP."""

import pytest

pytestmark = pytest.mark.amd

PRELUDE = """
import ctypes, os
from onnxtop.profiler.backends.tracer import TracerUnavailableError
from onnxtop.profiler.backends.amd.tracers.rocprofiler import RocprofilerSdk
from onnxtop.profiler.backends.amd.tracers.roctracer import Roctracer

def load_hip():
    return ctypes.CDLL(os.environ["ROCM_PATH"] + "/lib/libamdhip64.so.7")

def failure_of(call):
    try:
        call()
    except TracerUnavailableError as error:
        return str(error)

memory = ctypes.create_string_buffer(8)
"""


@pytest.fixture(params=["roctracer", "sdk-rocm-6", "sdk-rocm-7"])
def trace(request, node):
    """Runs code that has a `tracer` and `hip`, in the order that the runner makes them."""
    kind = "Roctracer" if request.param == "roctracer" else "RocprofilerSdk"
    node.remove("librocprofiler-sdk.so." + ("1" if request.param == "sdk-rocm-6" else "0"))
    return lambda code: node.python(f"{PRELUDE}tracer = {kind}()\nhip = load_hip()\nif 1:{code}")


def test_a_burst_holds_every_kernel_copy_and_fill_with_its_exact_time(trace):
    activities, began, ended = trace("""
        hip.double_launch(b"before_the_burst", 1000)
        tracer.start()
        began = tracer.now_ns()
        hip.hipMemcpy(memory, memory, 8, 1)
        hip.hipMemset(memory, 0, 8)
        hip.double_launch(b"_Z4reluPf", 12345)
        hip.hipMemcpy(memory, memory, 8, 2)
        hip.double_launch(b"last_and_late", 678)
        hip.hipStreamSynchronize(None)
        ended = tracer.now_ns()
        result = tracer.stop(), began, ended
    """)
    assert [(kind, name, end - start) for kind, name, start, end, *_ in activities] == [
        ("copy", "copy host to device", 7000),
        ("fill", "fill", 3000),
        ("kernel", "_Z4reluPf", 12345),
        ("copy", "copy device to host", 7000),
        ("kernel", "last_and_late", 678),
    ]
    assert all(began < start < end <= ended for _, _, start, end, *_ in activities)
    assert all(launched is None for _, _, _, _, launched, *_ in activities)


def test_a_copy_within_the_device_is_not_counted_as_a_kernel(trace):
    kinds = trace("""
        tracer.start()
        hip.hipMemcpy(memory, memory, 8, 3)
        result = [activity.kind for activity in tracer.stop()]
    """)
    assert kinds == ["copy"]


def test_bursts_are_separate_and_nothing_is_recorded_between_them(trace):
    bursts = trace("""
        result = []
        for name in (b"first", b"second"):
            hip.double_launch(name, 1000)  # so that its code loads outside the burst
            tracer.start()
            hip.double_launch(name, 1000)
            result.append([activity.name for activity in tracer.stop()])
            tracer.detach()
            hip.double_launch(b"untraced", 1000)
    """)
    assert bursts == [["first"], ["second"]]


def test_launch_times_are_those_of_each_kernels_own_call(trace):
    leads, later = trace("""
        tracer.start(launches=True)
        for duration in (5000, 9000, 2000):
            hip.double_launch(b"kernel", duration)
        leads = [each.start_ns - each.launched_ns for each in tracer.stop()]
        tracer.start()
        hip.double_launch(b"kernel", 1000)
        result = leads, [each.launched_ns for each in tracer.stop()]
    """)
    assert (leads, later) == ([1000] * 3, [None])


def test_a_burst_larger_than_the_buffer_loses_nothing(trace):
    count = trace("""
        tracer.start()
        for _ in range(140_000):
            hip.double_launch(b"kernel", 1)
        result = sum(activity.name == "kernel" for activity in tracer.stop())
    """)
    assert count == 140_000


def test_python_exits_cleanly_in_the_middle_of_a_burst(trace):
    assert trace("""
        tracer.start()
        hip.double_launch(b"kernel", 1000)
        del tracer
        result = True
    """)


def test_the_sdk_gives_launch_sizes_in_workgroups(node):
    sizes = node.python(f"""{PRELUDE}
tracer, hip = RocprofilerSdk(), load_hip()
tracer.start()
hip.double_launch(b"kernel", 1000)
result = tracer.stop()[0][5:7]
""")
    assert sizes == [[4, 2, 1], [256, 1, 1]]


def test_a_kernel_that_roctracer_cannot_name_keeps_its_time(node):
    node.set_faults("roctracer-nameless")
    ((_, name, start, end, *_),) = node.python(f"""{PRELUDE}
tracer, hip = Roctracer(), load_hip()
tracer.start()
hip.double_launch(b"kernel", 1234)
result = tracer.stop()
""")
    assert (name, end - start) == ("unnamed kernel", 1234)


@pytest.mark.parametrize(
    ("fault", "call", "cause"),
    [
        ("", "Roctracer().start", "the provider has not loaded HIP"),
        ("roctracer-fails", "load_hip() and Roctracer().start", "(-1): the stand-in was told to"),
        ("sdk-fails", "RocprofilerSdk", "create_context failed (16): Configuration is locked"),
        ("sdk-too-new", "RocprofilerSdk", "rocprofiler-sdk 2.0 is newer than this onnxtop knows"),
    ],
)
def test_a_failure_names_its_cause(node, fault, call, cause):
    node.set_faults(fault)
    assert cause in node.python(f"{PRELUDE}result = failure_of({call})")


@pytest.mark.parametrize(
    ("kind", "library", "package"),
    [
        ("Roctracer", "libroctracer64.so.4", "roctracer"),
        ("RocprofilerSdk", "librocprofiler-sdk.so.1", "rocprofiler-sdk"),
    ],
)
def test_a_missing_library_is_named_with_its_package(node, kind, library, package):
    node.remove("libroctracer*", "librocprofiler*")
    message = node.python(f"{PRELUDE}result = failure_of({kind})")
    assert library in message
    assert f"apt install {package}" in message


def test_a_tracer_comes_from_the_rocm_that_has_the_providers_hip(node):
    other = node.folder / "other-rocm"
    other.mkdir()
    (other / "libroctracer64.so.4").write_text("from another ROCm")
    node.env["LD_LIBRARY_PATH"] = str(other)
    assert node.python(f"{PRELUDE}result = failure_of(Roctracer().now_ns)") is None
