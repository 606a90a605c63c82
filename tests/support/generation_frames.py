"""Frames of a decoder that generates. Their figures are made up, in realistic proportions."""

from msgspec.structs import replace

from onnxtop.profiler.frame import Generation, Input, Phase, Tensor
from onnxtop.profiler.settings import RunSettings
from tests.support import frames

LAYERS = 4
TEXT = " there was a little girl who lived by the sea.\n\nEvery morning she went down to the boats."

_STEPS = (  # a module of each layer, its operator, and its weight in prefill and in decode
    ("attn/qkv_proj", "MatMul", 2, 2),
    ("attn", "GroupQueryAttention", 1, 3),
    ("mlp/up_proj", "MatMul", 6, 4),
    ("mlp/down_proj", "MatMul", 3, 2),
)


def decoder(total_ms, tokens):
    """The nodes of one step over that many tokens."""
    steps = [
        (f"/model/layers.{layer}/{module}/{operator}", operator, weights[tokens == 1])
        for layer in range(LAYERS)
        for module, operator, *weights in _STEPS
    ]
    steps += [("/lm_head/MatMul", "MatMul", 6), ("/onnxtop/ArgMax", "ArgMax", 1)]
    scale = total_ms / sum(weight for *_, weight in steps)
    return [
        frames.node(
            name,
            operator,
            kernels=[frames.kernel(f"{operator.lower()}_kernel", weight * scale)],
            outputs=(Tensor("float16", (1, tokens, 2048)),),
            flops=4e7 * weight * tokens,
            bytes_moved=40_000_000 * weight,
            compute_type="f16",
        )
        for name, operator, weight in steps
    ]


def decoder_inputs(tokens, depth):
    cache = [
        Input(f"past_key_values.{layer}.{part}", "float16", (1, 8, depth, 64), "the cache")
        for layer in range(LAYERS)
        for part in ("key", "value")
    ]
    return (Input("input_ids", "int64", (1, tokens), "random in [0, 32000)"), *cache)


def phase(name, total_ms, tokens=1, depth=0, *, busy=0.9, **fields):
    whole = Phase(
        name,
        decoder_inputs(tokens, depth),
        frames.timing(total_ms),
        frames.profile(decoder(busy * total_ms, tokens)),
        first_ms=100 * total_ms,
    )
    return replace(whole, **fields)


def generation_frame(prefill_ms=4.0, decode_ms=1.25, prompt=128, new=64, provider="cuda", **fields):
    """A decoder whose last token takes a fifth longer than its first.

    `fields` are those of the frame, or of its `Generation`.
    """
    phases = [phase("prefill", prefill_ms, prompt), phase("decode", decode_ms, 1, prompt)]
    phases = fields.pop("phases", phases[: 1 + (new > 1)])
    last, steps = phases[-1], new - 1
    growth = [1 + (step / max(steps - 1, 1) - 0.5) * 2 / 11 for step in range(steps)]
    generation = Generation(
        prompt,
        new,
        cache_bytes=6 * 2**20,
        cache_is_shared=True,
        step_bytes=2_000_000_000,
        peak_gigabytes_per_s=3200.0,
        ttft_ms=prefill_ms,
        tpot_ms=decode_ms if steps else None,
        tokens_per_s=1000 / decode_ms if steps else None,
        prefill_tokens_per_s=prompt * 1000 / prefill_ms,
        token_ids=tuple(range(new)),
        ms_by_depth=tuple((prompt + step, decode_ms * each) for step, each in enumerate(growth)),
    )
    own = {name: fields.pop(name) for name in Generation.__struct_fields__ if name in fields}
    dims = {"batch": 1, "sequence_length": 1, "past_sequence_length": prompt}
    setup = frames.setup(
        provider, model_name="llama", inputs=last.inputs, dims=dims, precision="fp16", tf32=False
    )
    whole = {
        "settings": RunSettings(model="/models/llama"),
        "setup": setup,
        "timing": last.timing,
        "profile": last.profile,
        "phases": tuple(phases),
        "generation": replace(generation, **own),
    }
    return frames.frame_of([], decode_ms, provider, **whole | fields)
