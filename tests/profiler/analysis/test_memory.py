import pytest
from msgspec.structs import replace

from onnxtop.profiler import profile
from onnxtop.profiler.analysis.memory import largest_fit
from onnxtop.profiler.frame import Allocator, Load, Memory
from onnxtop.profiler.units import size
from onnxtop.samples import tiny
from tests.support import frames
from tests.support.generation_frames import generation_frame

MIB = 2**20
MEMORY = Memory(100 * MIB, free_bytes=10_000 * MIB, load_ms=1, first_ms=1, grown_bytes=1000 * MIB)


def fit(provider, memory=MEMORY, peak=0, **fields):
    setup = frames.setup(provider, inputs=(), batch_is_free=fields.pop("batch_is_free", True))
    frame = frames.frame_of(None, 1.0, provider, 4, setup=setup, memory=memory, **fields)
    return largest_fit(frame, peak)


def test_on_the_cpu_what_running_has_added_is_scaled():
    assert fit("cpu").batch == 40
    assert fit("cpu", peak=2000 * MIB).batch == 20  # it can never need less than its tensors
    assert fit("cpu", replace(MEMORY, free_bytes=0)).batch == 4  # which has run


def test_on_a_gpu_libraries_and_the_arenas_slack_do_not_grow_with_the_batch():
    allocator = Allocator(100 * MIB, peak_bytes=300 * MIB, held_bytes=600 * MIB)
    assert fit("cuda", replace(MEMORY, allocator=allocator)).batch == 4 * (10_000 - 500) // 200
    assert fit("cuda").batch == 40


def test_there_is_no_estimate_where_it_would_mean_nothing():
    assert fit("cpu", batch_is_free=False) is None
    assert fit("cpu", load=Load(concurrency=4)) is None
    assert fit("cpu", replace(MEMORY, grown_bytes=None)) is None


@pytest.mark.parametrize(("is_shared", "times"), [(True, 91), (False, 46)])
def test_the_context_grows_into_the_room_that_is_left(is_shared, times):
    frame = generation_frame(cache_is_shared=is_shared)
    generation = replace(frame.generation, cache_bytes=100 * MIB)
    found = largest_fit(replace(frame, generation=generation, memory=MEMORY), 0)
    assert found.context == times * (generation.prompt_tokens + generation.new_tokens)


def test_a_real_run_has_the_figures_with_any_tracer_or_none():
    weights = sum(len(each.raw_data) for each in tiny.build().graph.initializer)

    def memory(**fields):
        run = profile("sample:tiny", iterations=2, provider="cpu", batch=8, **fields)
        assert f"\nEstimate: {size(weights)} of weights, and " in run.report()
        return run.to_dict()["memory"]

    image, features = 8 * 3 * 64 * 64 * 4, 8 * 16 * 64 * 64 * 4
    for figures in (memory(optimization="none"), memory(tracer="none")):
        assert figures["peak_activation_bytes"] == image + 2 * features
        assert (figures["peak_node"], figures["cache_bytes"]) == ("/stem/Relu", 0)
        assert figures["weights_bytes"] == weights
        assert figures["held_bytes"] > figures["peak_activation_bytes"]
        assert figures["largest_batch"] > 8
        assert figures["load_ms"] > 0


def test_a_generations_cache_is_no_activation():
    def memory(new_tokens):
        lengths = {"prompt_tokens": 16, "new_tokens": new_tokens}
        return profile("sample:llama-tiny", iterations=1, provider="cpu", **lengths).to_dict()[
            "memory"
        ]

    short, long = memory(16), memory(48)
    assert long["cache_bytes"] == 2 * short["cache_bytes"]
    assert long["peak_activation_bytes"] == short["peak_activation_bytes"] > 0
    assert long["largest_context"] > 64
