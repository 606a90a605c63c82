"""The real AMD builds of ONNX Runtime in a program, over the stand-ins for ROCm."""

import pytest

from tests.profiler.backends.amd.conftest import built_libraries, node  # noqa: F401
from tests.profiler.backends.amd.test_runs import MIGRAPHX_KERNELS, kernels
from tests.program.programs import watch
from tests.support import wheels

pytestmark = pytest.mark.amd


@pytest.fixture
def on_rocm(node):  # noqa: F811
    def on_rocm(code, *flags, runtime=wheels.MIGRAPHX):
        node.use_runtime(runtime)
        env = node.env | {"LD_LIBRARY_PATH": str(node.rocm / "lib")}
        return watch(node.folder, code, *flags, env=env)

    return on_rocm


@pytest.mark.parametrize("tracer", ["roctracer", "rocprofiler-sdk"])
def test_a_burst_holds_exactly_the_kernels_and_copies_of_a_call(on_rocm, tracer):
    code = (
        "call(load(providers=[('MIGraphXExecutionProvider', {'migraphx_fp16_enable': '1'})]), 40)"
    )
    frame = on_rocm(code, "--tracer", tracer).frame()
    assert [each for each in kernels(frame) if each[1]] == MIGRAPHX_KERNELS
    assert frame.profile.copy_ms == pytest.approx(0.014)
    assert (frame.tracing.tracer, frame.setup.device.name) == (tracer, "AMD Instinct MI300X")
    assert frame.sensors.latest.power_w == 569
    assert frame.settings.flags("provider", "provider_options", "fp16", "offload_copy") == [
        *("--provider", "migraphx", "--fp16", "--enable-offload-copy")
    ]


def test_options_that_come_with_set_providers_are_those_of_the_replay(on_rocm):
    code = """
        s = load()
        s.set_providers(["MIGraphXExecutionProvider"], [{"migraphx_fp16_enable": "1"}])
        call(s, 3)
    """
    watched = on_rocm(code, "--tracer", "none")
    (frame,) = (each for each in map(watched.frame, watched.snapshots) if each.program.calls)
    assert frame.settings.flags("provider", "fp16") == ["--provider", "migraphx", "--fp16"]


def test_kernels_have_their_nodes_in_later_bursts_too_and_agree_with_a_replay(on_rocm, node):  # noqa: F811
    code = """
        s = load(providers=["ROCMExecutionProvider"])
        call(s, 20)
        asked = hook().orders.bursts
        while hook().orders.bursts == asked:
            call(s), time.sleep(0.01)
        call(s, 20)
    """
    frame = on_rocm(code, "--burst-every", 0.2, "--capture", runtime=wheels.ROCM).frame()
    replayed = node.measure("--inputs", "out/model-feeds", "--mix", "inputs")

    def times(profile):
        return {each.name: round(each.time_ms, 6) for each in profile.instructions if each.node}

    assert frame.profile.traced_runs > 8
    assert frame.profile.unattributed_ms == 0
    assert times(frame.profile) == times(replayed.profile) != {}


def test_a_provider_that_cannot_start_is_named(on_rocm, node):  # noqa: F811
    node.remove("libmigraphx_c*")
    watched = on_rocm("call(load(providers=['MIGraphXExecutionProvider']), 20)")
    assert "without MIGraphX: it did not start" in watched.findings()["cpu-fallback"].evidence
    assert watched.frame().profile.clock == "host"


def test_a_tracer_that_fails_leaves_the_counts(on_rocm, node):  # noqa: F811
    node.set_faults("roctracer-fails")
    watched = on_rocm("call(load(providers=['MIGraphXExecutionProvider']), 40)")
    assert watched.counts() == (40, 1)
    assert "the stand-in was told to fail" in watched.frame().tracing.unavailable
