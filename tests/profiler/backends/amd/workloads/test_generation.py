"""Generation on AMD's real builds. The stand-ins compute nothing, so no token is judged."""

import pytest

from tests.support import decoders, wheels

pytestmark = pytest.mark.amd


@pytest.mark.parametrize("runtime", [wheels.MIGRAPHX, wheels.OLDER_MIGRAPHX])
def test_migraphx_compiles_once_for_each_phase(node, runtime):
    node.use_runtime(runtime)
    decoders.shared_cache(node.folder / "llama")
    frame = node.measure("--prompt-tokens", 9, "--new-tokens", 30, model="llama", length=("-n", 3))

    assert node.calls("compile", "load") == ["compile", "compile"]
    prefill, decode = frame.phases
    assert (frame.setup.provider, prefill.timing.runs, decode.timing.runs) == ("migraphx", 3, 87)
    shapes = {each.name: each.shape for each in decode.inputs}
    assert (shapes["attention_mask"], shapes["past_key_values.0.key"]) == ((1, 39), (1, 2, 39, 32))
    assert [prefill.profile.kernel_ms, decode.profile.kernel_ms] == pytest.approx([0.385] * 2)


def test_migraphx_refuses_a_cache_that_grows_before_any_compile(node):
    decoders.with_past(node.folder / "gpt")
    done = node.onnxtop("perf", "gpt")
    assert (done.returncode, node.calls("compile")) == (2, [])
    assert "MIGraphX would compile again for every token" in done.stderr
    assert "onnxruntime_genai.models.builder" in done.stderr


@pytest.mark.parametrize("runtime", [wheels.MIGRAPHX, wheels.OLDER_MIGRAPHX])
def test_the_cache_outlives_the_binding_that_gave_it(node, runtime):
    """`verify` asks for one more output than the rehearsal did, which moves all the others."""
    node.use_runtime(runtime)
    decoders.shared_cache(node.folder / "llama")
    done = node.onnxtop("verify", "llama", "--provider", "migraphx", "--new-tokens", 4)
    assert (done.returncode, "FAILED: MIGraphX is not within" in done.stdout) == (1, True), done


@pytest.mark.parametrize("layout", [decoders.with_past, decoders.shared_cache])
def test_the_rocm_provider_gives_the_kernels_of_each_phase_to_nodes(node, layout):
    node.use_runtime(wheels.ROCM)
    layout(node.folder / "decoder")
    frame = node.measure("--new-tokens", 5, model="decoder", length=("-n", 2))
    assert (frame.setup.provider, [each.timing.runs for each in frame.phases]) == ("rocm", [2, 8])
    assert all(each.profile.kernel_ms > each.profile.unattributed_ms == 0 for each in frame.phases)
