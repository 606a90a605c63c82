"""When CUPTI may attach and detach, over a stand-in that aborts if that is unsafe."""

import textwrap
from pathlib import Path

import pytest

from onnxtop.profiler.hook.tracers import MEMORY_BUDGET
from tests.profiler.backends.nvidia.conftest import DOUBLES as DRIVERS
from tests.program.programs import watch
from tests.support import wheels
from tests.support.compiling import gcc

pytestmark = pytest.mark.nvidia

# A session on the CPU that says it is on CUDA, and launches one kernel in each call.
ON_CUDA = """
import ctypes, psutil
gpu, core = ctypes.CDLL("libcupti.so.13"), ort.capi._pybind_state.InferenceSession
run, options = core.run, {"device_id": "1"}
core.run = lambda *arguments: (gpu.double_launch(200_000), run(*arguments))[1]
core.get_providers = lambda _: ["CUDAExecutionProvider", "CPUExecutionProvider"]
core.get_provider_options = lambda _: {"CUDAExecutionProvider": options}
detachments = ctypes.c_int.in_dll(gpu, "double_detachments")
is_attached = ctypes.c_bool.in_dll(gpu, "double_is_attached")
"""
IN_BURSTS = """
    tracing._LONGEST_ATTACHMENT_S = 2  # on a slow machine, a burst is always wanted
    s = load()
    wait_for_onnxtop()
    before = psutil.Process().memory_info().rss
    def work():
        while detachments.value < {bursts} and not s._onnxtop.model.no_tracing:
            call(s)
    in_threads(4, work)
    print(detachments.value, psutil.Process().memory_info().rss - before)
"""


@pytest.fixture(scope="module")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    flags = ["-shared", "-fPIC", *wheels.nvidia_headers(*wheels.CUPTIS[2])]
    gcc(folder / "libcupti.so.13", Path(__file__).parent / "doubles/cupti.c", *flags)
    gcc(folder / "libcuda.so.1", DRIVERS / "cuda.c", *flags)
    return folder


@pytest.fixture
def on_cuda(tmp_path, libraries):
    def on_cuda(code, *flags, **variables):
        env = {"LD_LIBRARY_PATH": str(libraries), "CUDA_HOME": str(tmp_path), **variables}
        return watch(tmp_path, ON_CUDA + textwrap.dedent(code), *flags, env=env)

    return on_cuda


def test_one_burst_gives_the_kernels_and_then_cupti_leaves(on_cuda):
    watched = on_cuda("s = load(); call(s, 200); print(detachments.value, is_attached.value)")
    frame = watched.frame()
    assert watched.stdout == "1 False\n"
    assert (frame.profile.kernel_ms, frame.profile.launches) == (pytest.approx(0.2), 1)
    assert (frame.tracing.tracer, frame.profile.traced_runs) == ("cupti", 8)
    assert (frame.setup.device.name, frame.setup.device.pci_address) == ("Tesla T4", "0000:c1:00.0")


def test_bursts_beside_busy_threads_have_one_call_each(on_cuda):
    watched = on_cuda(IN_BURSTS.format(bursts=20), "--burst-every", 0.1)
    profile = watched.frame().profile
    assert int(watched.stdout.split()[0]) >= 20
    assert (profile.kernel_ms, profile.launches) == (pytest.approx(0.2), 1)


def test_what_a_threads_first_call_sets_up_is_not_missed_in_later_calls(on_cuda):
    code = """
        plain, own = core.run, threading.local()
        def run_after_set_up(*arguments):
            if threading.current_thread() is not threading.main_thread() and not vars(own):
                own.is_set_up = gpu.double_launch(1000), True
            return plain(*arguments)
        core.run = run_after_set_up
        s = load()
        call(s, 30)
        wait_for_onnxtop()
        for _ in range(3):
            while not hook().channel.ring[0]:  # until a burst has been ordered
                time.sleep(0.01)
            in_threads(1, lambda: call(s, 9))
        while detachments.value < 10:
            call(s)
    """
    frame = on_cuda(code, "--burst-every", 0.1).frame()
    assert (frame.tracing.lost_runs, frame.profile.launches) == (0, 1)


def test_bursts_end_when_a_leak_has_used_their_budget(on_cuda):
    code = IN_BURSTS.format(bursts=100)
    watched = on_cuda(code, "--burst-every", 0.1, DOUBLE_LEAK=str(12 << 20))
    assert MEMORY_BUDGET * 0.8 < int(watched.stdout.split()[1]) < MEMORY_BUDGET
    assert "bursts have used their 256 MiB" in watched.frame().tracing.unavailable


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (
            "options['enable_cuda_graph'] = '1'; gpu.double_capture_graph(); s = load()",
            "a captured graph",
        ),
        ("sys.modules['torch'] = sys; s = load()", "torch may be using the GPU"),
        (
            "s = load(); s.io_binding(); t = threading.Timer(99, int); t.daemon = True; t.start()",
            "other threads may be copying",
        ),
    ],
)
def test_it_stays_where_detaching_is_unsafe(on_cuda, code, cause):
    watched = on_cuda(f"{code}; call(s, 50); print(detachments.value)")
    assert watched.stdout == "0\n"
    assert f"cupti stays attached, since {cause}" in watched.stderr
    assert watched.frame().profile.kernel_ms == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("gpu.cuptiSubscribe(None, None, None)", "another profiler"),
        ("os.environ['CUDA_INJECTION64_PATH'] = 'nsys.so'", "CUDA_INJECTION64_PATH"),
        (
            "sys.modules['torch.autograd.profiler'] = sys; sys._is_profiler_enabled = True",
            "PyTorch",
        ),
    ],
)
def test_it_yields_to_another_profiler(on_cuda, code, cause):
    watched = on_cuda(f"{code}; call(load(), 50); print(is_attached.value)")
    assert (watched.stdout, watched.counts()) == ("False\n", (50, 1))
    assert cause in watched.frame().tracing.unavailable


def test_the_gpus_idle_time_and_the_programs_cores_are_measured(on_cuda):
    code = """
        def be_seen(*batches):  # a poll that takes a new shape may have missed its call
            for batch in batches:
                call(s, batch=batch), wait_for_onnxtop()

        s, began = load(), time.monotonic()
        be_seen(1, 2, 3)
        until = time.thread_time() + 0.3
        while time.thread_time() < until:
            pass
        time.sleep(1)
        be_seen(4, 5, 6)
        print(time.monotonic() - began, time.process_time())
    """
    watched = on_cuda(code)
    program, (wall_s, used_s) = watched.frame().program, map(float, watched.stdout.split())
    assert 1.3 / wall_s < program.gpu_idle_share < 1
    assert 0.25 / wall_s < program.cores < used_s / 1.3
