import json
import re

import numpy as np
import onnx
import pytest

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.generation.export import can_generate, read_export
from onnxtop.profiler.model.generation.script import Script
from onnxtop.profiler.model.graph.model_file import read_model
from onnxtop.profiler.settings import RunSettings
from tests.support import decoders

PLENTY = 2**40


def script_of(path, free_bytes=PLENTY, **options):
    settings = RunSettings.checked(model=str(path), **options)
    return Script(read_export(read_model(path)), settings, free_bytes, static=False, halved=False)


def refusal(path, free_bytes=PLENTY, **options):
    with pytest.raises(InputError) as raised:
        script_of(path, free_bytes, **options)
    return str(raised.value)


def written(folder, signature, body):
    text = f'<ir_version: 9, opset_import: ["" : 17]> g {signature} {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    return folder / "model.onnx"


def test_default_lengths_are_cut_to_the_positions(tmp_path):
    path = decoders.with_past(tmp_path)
    assert script_of(path).lengths == (24, 24)
    assert script_of(path, prompt_tokens=40).lengths == (40, 8)
    assert script_of(path, new_tokens=47).lengths == (1, 47)
    assert script_of(decoders.shared_cache(tmp_path)).lengths == (128, 128)


@pytest.mark.parametrize(
    ("layout", "most"),
    [(decoders.with_past, 48), (decoders.merged, 48), (decoders.shared_cache, 1024)],
)
def test_a_length_past_the_positions_is_refused_with_the_largest_that_fits(tmp_path, layout, most):
    path = layout(tmp_path)
    assert script_of(path, prompt_tokens=40, new_tokens=most - 40).lengths == (40, most - 40)
    message = refusal(path, prompt_tokens=40, new_tokens=most - 39)
    assert f"its {most:,} positions" in message
    assert message.endswith(f"--new-tokens {most - 40}, or --prompt-tokens 39")
    both = refusal(path, prompt_tokens=2**30, new_tokens=2**30)
    assert both.endswith(f"--prompt-tokens {most // 2} --new-tokens {most // 2}")


def test_a_config_may_state_fewer_positions_than_the_tables_hold(tmp_path):
    path = decoders.shared_cache(tmp_path)
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": {"context_length": 100}}))
    assert "its 100 positions" in refusal(path, prompt_tokens=100)


def test_a_length_past_the_memory_is_refused_with_the_largest_that_fits(tmp_path):
    path = decoders.shared_cache(tmp_path)
    free = path.stat().st_size + 2**20
    message = refusal(path, free, batch=4, prompt_tokens=10, new_tokens=1000)
    assert "of free memory, at a batch of 4" in message
    most = int(re.search(r"--new-tokens (\d+)", message)[1])
    assert most == (2**20 - 4 * 10 * 512 * 4) // (4 * 1024) - 10
    assert script_of(path, free, batch=4, prompt_tokens=10, new_tokens=most).lengths.new == most
    assert "free memory" in refusal(path, free, batch=4, prompt_tokens=10, new_tokens=most + 1)


def test_a_model_that_is_no_decoder_is_refused_by_what_it_lacks(tmp_path):
    picture = written(tmp_path, "(float[N, 3] x) => (float[N, 3] y)", "y = Relu(x)")
    assert re.search("lacks .*input_ids.*logits.*a cache.*It takes x$", refusal(picture))
    signature = "(int64[N, S] input_ids) => (float[N, S] logits)"
    uncached = written(tmp_path, signature, "logits = Cast<to = 1>(input_ids)")
    assert "lacks a cache (past inputs with present outputs)." in refusal(uncached)
    assert not can_generate(read_model(uncached))


def test_a_decoder_without_its_encoder_or_its_start_token_says_so(tmp_path):
    path = decoders.merged(tmp_path, "text")
    assert (script_of(path).opening, script_of(path).notes) == (decoders.START, ())
    (tmp_path / "config.json").unlink()
    assert script_of(path).opening == 0
    assert "starts from token 0" in script_of(path).notes[0]
    (tmp_path / "encoder_model.onnx").unlink()
    assert re.search("'encoder_hidden_states'.*encoder_model.onnx", refusal(path))


def test_an_input_that_cannot_be_worked_out_must_be_given(tmp_path):
    path = decoders.with_past(tmp_path)
    model = onnx.load(path)
    model.graph.input.append(onnx.helper.make_tensor_value_info("gain", 1, [1]))
    onnx.save(model, path)
    assert "takes 'gain'" in refusal(path)
    assert script_of(path, fill1=["gain"]).first_inputs("decode").values["gain"] == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"input_dims": {"input_ids": [1, 5]}}, "--input-dim: 'input_ids': generation sets it"),
        ({"dim_params": {"past_sequence_length": 9}}, "generation sets it"),
        ({"dim_params": {"sequence_length": 9}}, "generation sets it"),
        ({"dim_params": {"sequence": 9}}, "no free dim is named 'sequence'"),
        ({"fill0": ["attention_mask"]}, "--fill0: 'attention_mask': generation sets it"),
        ({"fill1": ["mask"]}, "no input is named 'mask'"),
        ({"offload_copy": True}, "keeps its cache on the device"),
        ({"prompt": "w1"}, "--prompt needs a tokenizer.json"),
    ],
)
def test_a_flag_that_no_step_would_heed_is_refused(tmp_path, options, cause):
    assert cause in refusal(decoders.with_past(tmp_path), **options)


def test_a_random_prompt_is_of_the_models_tokens_and_follows_the_seed(tmp_path):
    path = decoders.with_past(tmp_path)
    first, again, other = (script_of(path, batch=50, seed=n).prompt.tokens for n in (1, 1, 2))
    assert (first.min(), first.max(), first.shape) == (0, decoders.VOCABULARY - 1, (50, 24))
    assert (first == again).all()
    assert (first != other).any()


def test_a_prompt_that_the_model_cannot_take_is_refused(tmp_path):
    path = decoders.with_past(tmp_path)
    decoders.write_tokenizer(tmp_path, words=100)
    assert "the id 61 (from --prompt), and the model has 61 tokens" in refusal(path, prompt="w61")
    assert "the prompt is empty" in refusal(path, prompt=" ")
    np.save(tmp_path / "ids.npy", np.ones((2, 3), np.int64))
    ids = {"input_ids": str(tmp_path / "ids.npy")}
    assert "there are 2 prompts" in refusal(path, load_args=ids, batch=3)
    assert "given twice" in refusal(path, load_args=ids, prompt_tokens=3)
    (tmp_path / "tokenizer.json").write_text("[1, 2]")
    assert "tokenizer.json is no tokenizer" in refusal(path, prompt="w1")


def test_a_tokenizer_does_not_pad_or_cut_the_prompt(tmp_path):
    path = decoders.with_past(tmp_path)
    decoders.write_tokenizer(tmp_path)
    content = json.loads((tmp_path / "tokenizer.json").read_text())
    content["truncation"] = {"max_length": 2, "strategy": "LongestFirst", "stride": 0}
    (tmp_path / "tokenizer.json").write_text(json.dumps(content), "utf-8-sig")
    assert script_of(path, prompt="w4 w5 w6", batch=2).prompt.tokens.tolist() == [[4, 5, 6]] * 2


def test_a_step_reads_only_the_weights_of_its_own_branch(tmp_path):
    split, merged = (
        script_of(layout(tmp_path / layout.__name__, "text"), prompt_tokens=4, new_tokens=2)
        for layout in (decoders.split, decoders.merged)
    )
    width = decoders.WIDTH
    weights = 2 * width + 2 * width * width + width * decoders.VOCABULARY
    cache = 2 * (2 + 4) * width
    for script in (split, merged):
        assert script.outline(None).step_bytes == pytest.approx(4 * (weights + cache), abs=100)


def counting_decoder(folder, position="place = Identity(count)"):
    """One that counts its own positions, and whose cache shows no sign of growing."""
    signature = (
        "(int64[B, S] input_ids, float[B, 2, ?, 4] past_value)"
        " => (float[B, S, 3] logits, float[B, 2, ?, 4] present_value)"
    )
    body = f"""table = Constant<value = float[5, 3] {{{", ".join("0" * 15)}}}>()
        zero = Constant<value = int64 {{0}}>()  one = Constant<value = int64 {{1}}>()
        last = Constant<value = int64 {{4}}>()
        shape = Shape(input_ids)  length = Gather(shape, one)
        count = Range(zero, length, one)  {position}  rows = Gather(table, place)
        first = Constant<value = int64[1] {{0}}>()  logits = Unsqueeze(rows, first)
        present_value = Neg(past_value)"""
    return written(folder, signature, body)


def test_a_table_limits_the_positions_unless_they_are_kept_within_it(tmp_path):
    assert "its 5 positions" in refusal(counting_decoder(tmp_path), prompt_tokens=9)
    clipped = counting_decoder(tmp_path, "place = Min(count, last)")
    assert script_of(clipped, prompt_tokens=9).lengths == (9, 128)


def test_a_cache_starts_empty_though_the_graph_does_not_show_its_axis(tmp_path):
    values = script_of(counting_decoder(tmp_path)).first_inputs("prefill").values
    assert values["past_value"].shape == (1, 2, 0, 4)
