"""Token generation on a real GPU, judged by the CPU's pass over the sequence with no cache."""

import re

import pytest

from onnxtop.profiler.backends.registry import provider_named
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.monitor.monitor import Monitor
from onnxtop.profiler.settings import RunSettings
from tests.support import decoders
from tests.support.cli import onnxtop
from tests.support.waiting import frame_when

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["node by node", "captured"])
def llama(request, provider):
    settings = RunSettings(model="sample:llama-135m", provider=provider)
    if request.param != "captured":
        return settings
    if not (option := provider_named(provider).remedies.graph_capture):
        pytest.skip(f"{provider} may have no graph capture")
    return settings.changed(provider_options={option: "1"})


def test_the_logits_are_those_of_a_pass_with_no_cache(llama):
    done = onnxtop("verify", *llama.changed(batch=2, prompt_tokens=20, new_tokens=30).arguments())
    assert (done.returncode, "PASSED" in done.stdout) == (0, True), done.stdout + done.stderr


def test_kernels_keep_their_nodes_from_the_first_depth_to_the_last(llama):
    frame = measure(llama.changed(prompt_tokens=8, new_tokens=1200), iterations=1)
    assert (frame.tracing.unavailable, frame.tracing.lost_runs) == (None, 0)
    for phase in frame.phases:
        assert 0 < phase.profile.total_ms < 1.2 * phase.timing.total_ms
        if not frame.setup.fused:
            assert phase.profile.unattributed_ms == 0
            assert any(each.name == "/onnxtop/ArgMax" for each in phase.profile.instructions)
    assert 0.01 < frame.generation.bandwidth_share < 1.1


def test_bursts_in_a_live_run_change_no_token(llama):
    expected = measure(llama.changed(tracer="none"), iterations=1).generation.token_ids

    def has_traced_each_phase(frame):
        assert not frame.status.failure
        tokens = frame.generation.token_ids if frame.generation else ()
        assert tokens == expected[: len(tokens)]
        return frame.phases and all(p.profile and p.profile.bursts > 2 for p in frame.phases)

    with Monitor(llama) as monitor:
        frame = frame_when(monitor, has_traced_each_phase)
    assert frame.sensors.energy_per_inference_j * frame.timing.rate == (
        pytest.approx(frame.sensors.mean_power_w, rel=0.3)
    )


@pytest.mark.parametrize("layout", [decoders.merged, decoders.split])
def test_a_cache_that_grows_gives_the_right_tokens(provider, layout, tmp_path):
    if provider_named(provider).compiles:
        pytest.skip(f"{provider} would compile for every token")
    layout(tmp_path, "text")
    decoders.write_tokenizer(tmp_path)
    settings = RunSettings(model=str(tmp_path), provider=provider, prompt="w7 w1 w30", new_tokens=9)
    expected = decoders.greedy([decoders.START], 9, decoders.encode_text([7, 1, 30]))
    assert list(measure(settings, iterations=2).generation.token_ids) == expected


def test_a_batch_past_the_memory_is_refused_before_the_run(provider):
    settings = RunSettings(
        model="sample:llama-135m", provider=provider, batch=512, prompt_tokens=8000
    )
    with pytest.raises(InputError, match=re.escape("of free memory, at a batch of 512: the most")):
        measure(settings, iterations=1)
