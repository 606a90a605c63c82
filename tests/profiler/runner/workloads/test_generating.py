import hashlib
import json
import tempfile
from unittest.mock import Mock, call

import numpy as np
import onnx
import onnxruntime
import pytest
from msgspec.structs import replace

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.monitor.monitor import Monitor
from onnxtop.profiler.protocol.messages import Pace
from onnxtop.profiler.runner.session.bench import Bench
from onnxtop.profiler.runner.workloads import stepping
from onnxtop.profiler.runner.workloads.choosing import load_workload
from onnxtop.profiler.settings import RunSettings
from tests.support import decoders
from tests.support.cli import onnxtop
from tests.support.waiting import frame_when

PROMPT = [7, 1, 30, 4, 11]
WORDS = " ".join(f"w{token}" for token in PROMPT)


def generate(model, runs=1, **options):
    return measure(RunSettings.checked(model=str(model), **options), iterations=runs)


def prompt_file(folder, rows):
    np.save(folder / "ids.npy", np.array(rows))
    return {"input_ids": str(folder / "ids.npy")}


def uncached(path, prompt, count):
    """Greedy tokens of a model with a shared cache, each from a whole pass with an empty one."""
    session, tokens = onnxruntime.InferenceSession(path), list(prompt)
    empty = {
        each.name: np.zeros((1, each.shape[1], 0, each.shape[3]), np.float32)
        for each in session.get_inputs()[2:]
    }
    for _ in range(count):
        ids = np.array([tokens])
        feed = empty | {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        tokens.append(int(session.run(["logits"], feed)[0][0, -1].argmax()))
    return tokens[len(prompt) :]


@pytest.mark.parametrize("layout", [decoders.with_past, decoders.merged, decoders.split])
def test_each_layout_of_a_decoder_makes_the_tokens_of_an_uncached_pass(tmp_path, layout):
    layout(tmp_path)
    decoders.write_tokenizer(tmp_path)
    frame = generate(tmp_path, runs=3, prompt=WORDS, new_tokens=12)

    expected, generation = decoders.greedy(PROMPT, 12), frame.generation
    assert len(set(expected)) > 3
    assert list(generation.token_ids) == expected
    assert generation.text == " ".join(f"w{token}" for token in expected)
    assert (generation.prompt_tokens, generation.new_tokens) == (5, 12)
    assert not generation.cache_is_shared
    assert [(each.name, each.timing.runs) for each in frame.phases] == [
        ("prefill", 3),
        ("decode", 33),
    ]
    assert [depth for depth, _ in generation.ms_by_depth] == list(range(5, 16))


@pytest.mark.parametrize("layout", [decoders.merged, decoders.split])
def test_an_encoder_reads_the_prompt_once_and_its_cache_is_kept(tmp_path, layout):
    layout(tmp_path, "text")
    frame = generate(tmp_path, runs=2, load_args=prompt_file(tmp_path, [PROMPT]), new_tokens=10)

    expected = decoders.greedy([decoders.START], 10, decoders.encode_text(PROMPT))
    assert expected != decoders.greedy([decoders.START], 10)
    assert list(frame.generation.token_ids) == expected
    encode, prefill, decode = frame.phases
    assert (encode.name, prefill.name, decode.name) == ("encode", "prefill", "decode")
    assert frame.generation.ttft_ms == encode.timing.total_ms + prefill.timing.total_ms
    assert "Tanh" in {each.group for each in encode.profile.instructions}
    assert frame.generation.cache_bytes == 2 * (11 + 5) * decoders.WIDTH * 4


@pytest.mark.parametrize(("prompt", "opening"), [(None, []), ("w9 w8", [9, 8])])
def test_after_an_encoder_of_sound_the_prompt_follows_the_start_token(tmp_path, prompt, opening):
    decoders.merged(tmp_path, "sound")
    decoders.write_tokenizer(tmp_path)
    sound = np.random.default_rng(0).normal(size=(1, 5, decoders.WIDTH)).astype(np.float32)
    np.savez(tmp_path / "sound.npz", input_features=sound)
    frame = generate(tmp_path, inputs=str(tmp_path / "sound.npz"), prompt=prompt, new_tokens=8)
    expected = decoders.greedy([decoders.START, *opening], 8, np.tanh(sound[0]))
    assert list(frame.generation.token_ids) == expected


@pytest.mark.parametrize("options", [{}, {"fixed_shapes": True}, {"tracer": "none"}])
def test_a_shared_cache_makes_the_tokens_of_an_uncached_pass(tmp_path, options):
    model = decoders.shared_cache(tmp_path)
    prompts = prompt_file(tmp_path, [PROMPT, PROMPT[::-1], PROMPT])
    frame = generate(tmp_path, runs=2, load_args=prompts, new_tokens=20, **options)

    assert list(frame.generation.token_ids) == uncached(model, PROMPT, 20)
    assert (frame.batch, frame.generation.cache_is_shared) == (3, True)
    shapes = {each.name: each.shape for each in frame.setup.inputs}
    assert shapes["past_key_values.1.value"] == (3, 2, 25, 32)
    assert shapes["attention_mask"] == (3, 25 if "fixed_shapes" in options else 6)


def test_the_figures_follow_from_the_phases(tmp_path):
    decoders.shared_cache(tmp_path)
    frame = generate(tmp_path, runs=4, batch=2, prompt_tokens=30, new_tokens=10)
    generation, (prefill, decode) = frame.generation, frame.phases

    assert (frame.timing, frame.profile) == (decode.timing, decode.profile)
    assert generation.tokens_per_s == frame.timing.rate == 2 * 1000 / generation.tpot_ms
    assert generation.prefill_tokens_per_s == pytest.approx(60_000 / prefill.timing.total_ms)
    assert prefill.first_ms > 0 < decode.first_ms
    a_token = 2 * 2 * 2 * 2 * 32 * 4  # sequences, layers, key and value, heads, size, bytes
    assert generation.cache_bytes == 40 * a_token
    products = 2 * (128 * 256 + 128 * 128 + 3 * 128 * 256) + 128 * 512
    assert generation.step_bytes == pytest.approx(4 * products + 35 * a_token, rel=0.01)
    assert generation.gigabytes_per_s == generation.step_bytes / generation.tpot_ms / 1e6
    peaks = (4 * generation.gigabytes_per_s, generation.gigabytes_per_s / 2)
    shares = [replace(generation, peak_gigabytes_per_s=peak).bandwidth_share for peak in peaks]
    assert (shares, generation.peak_gigabytes_per_s > 0) == ([0.25, 2], True)


def test_each_phase_has_its_own_shapes_and_our_nodes_are_labelled(tmp_path):
    decoders.shared_cache(tmp_path)
    for phase, tokens in zip(generate(tmp_path, prompt_tokens=30).phases, (30, 1), strict=True):
        nodes = {each.name: each.node for each in phase.profile.instructions}
        assert nodes["/lm_head/MatMul"].flops == 2 * tokens * 128 * 512
        assert nodes["/onnxtop/ArgMax"].module == "/onnxtop"
        assert nodes["/model/layers.0/attn/GroupQueryAttention"].bytes_moved is None


def test_one_new_token_is_a_prefill_alone(tmp_path):
    decoders.with_past(tmp_path)
    frame = generate(tmp_path, runs=5, load_args=prompt_file(tmp_path, [PROMPT]), new_tokens=1)
    assert [(each.name, each.timing.runs) for each in frame.phases] == [("prefill", 5)]
    assert list(frame.generation.token_ids) == decoders.greedy(PROMPT, 1)
    assert (frame.generation.tpot_ms, frame.generation.ttft_ms) == (None, frame.timing.total_ms)


def test_a_duration_ends_with_a_whole_generation(tmp_path):
    decoders.shared_cache(tmp_path)
    settings = RunSettings(model=str(tmp_path), new_tokens=700)
    prefill, decode = measure(settings, duration=0.01).phases
    assert decode.timing.runs == 699 * prefill.timing.runs


@pytest.mark.parametrize("layout", [decoders.shared_cache, decoders.merged])
def test_fp16_halves_the_cache(tmp_path, layout):
    layout(tmp_path)
    whole, half = (generate(tmp_path, new_tokens=4, fp16=fp16) for fp16 in (False, True))
    assert half.generation.cache_bytes * 2 == whole.generation.cache_bytes
    assert half.generation.token_ids[0] == whole.generation.token_ids[0]


def test_a_state_of_fixed_size_is_zeroed_for_each_generation(tmp_path):
    text = """<ir_version: 9, opset_import: ["" : 17]>
        g (int64[batch, length] input_ids, float[batch, 1] past_conv_0)
            => (float[batch, 9] logits, float[batch, 1] present_conv_0) {
            axis = Constant<value = int64[1] {1}>()  nine = Constant<value = float {9}>()
            digits = Constant<value = float[9] {0, 1, 2, 3, 4, 5, 6, 7, 8}>()
            numbers = Cast<to = 1>(input_ids)  total = ReduceSum(numbers, axis)
            present_conv_0 = Add(past_conv_0, total)  rest = Mod<fmod = 1>(present_conv_0, nine)
            apart = Sub(digits, rest)  far = Abs(apart)  logits = Neg(far) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    frame = generate(tmp_path, runs=2, load_args=prompt_file(tmp_path, [[1, 3]]), new_tokens=5)
    assert frame.generation.token_ids == (4, 8, 7, 5, 1)


def test_genais_config_may_give_other_names(tmp_path):
    path = decoders.shared_cache(tmp_path)
    expected, model = uncached(path, PROMPT, 6), onnx.load(path)
    names = {"input_ids": "ids", "attention_mask": "seen", "logits": "scores"}
    for layer in "01":
        for part in ("key", "value"):
            names[f"past_key_values.{layer}.{part}"] = f"{part}_in{layer}"
            names[f"present.{layer}.{part}"] = f"{part}_out{layer}"
    for value in (*model.graph.input, *model.graph.output):
        value.name = names[value.name]
    for values in (each for node in model.graph.node for each in (node.input, node.output)):
        values[:] = [names.get(name, name) for name in values]
    onnx.save(model, path)
    inputs = {"past_key_names": "key_in%d", "past_value_names": "value_in%d"}
    outputs = {"present_key_names": "key_out%d", "present_value_names": "value_out%d"}
    decoder = {
        "inputs": inputs | {"input_ids": "ids", "attention_mask": "seen"},
        "outputs": outputs | {"logits": "scores"},
    }
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": {"decoder": decoder}}))
    ids = {"ids": prompt_file(tmp_path, [PROMPT])["input_ids"]}
    assert list(generate(tmp_path, load_args=ids, new_tokens=6).generation.token_ids) == expected


def test_weights_are_found_behind_the_links_of_a_cache(tmp_path):
    path = decoders.shared_cache(tmp_path / "blobs")
    expected = uncached(path, PROMPT, 4)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="model.onnx_data")
    (tmp_path / "snapshot").mkdir()
    for name, blob in (("model.onnx", "aa"), ("model.onnx_data", "bb")):
        (tmp_path / "snapshot" / name).symlink_to(path.with_name(name).rename(path.with_name(blob)))
    ids = prompt_file(tmp_path, [PROMPT])
    frame = generate(tmp_path / "snapshot", load_args=ids, new_tokens=4)
    assert list(frame.generation.token_ids) == expected


def test_like_files_of_weights_may_be_one_blob_of_a_cache(tmp_path):
    path = decoders.shared_cache(tmp_path / "snapshot")
    expected = uncached(path, PROMPT, 4)
    layout = {"all_tensors_to_one_file": False, "size_threshold": 256}
    onnx.save(onnx.load(path), path, save_as_external_data=True, **layout)
    files, blobs = list(path.parent.iterdir()), tmp_path / "blobs"
    blobs.mkdir()
    for file in files:
        file.symlink_to(file.rename(blobs / hashlib.sha256(file.read_bytes()).hexdigest()))
    assert len(list(blobs.iterdir())) < len(files)
    frame = generate(path.parent, load_args=prompt_file(tmp_path, [PROMPT]), new_tokens=4)
    assert list(frame.generation.token_ids) == expected


@pytest.mark.parametrize("layout", [decoders.shared_cache, decoders.with_past])
def test_tracing_a_live_run_leaves_its_tokens_as_they_were(tmp_path, layout):
    path = layout(tmp_path)
    decoders.write_tokenizer(tmp_path, 512 if layout is decoders.shared_cache else 61)
    is_shared = layout is decoders.shared_cache
    expected = uncached(path, PROMPT, 40) if is_shared else decoders.greedy(PROMPT, 40)
    settings = RunSettings(model=str(tmp_path), prompt=WORDS, new_tokens=40)

    def has_traced_often(frame):
        assert not frame.status.failure
        tokens = list(frame.generation.token_ids) if frame.generation else []
        assert tokens == expected[: len(tokens)]
        return frame.phases and all(p.profile and p.profile.bursts > 4 for p in frame.phases)

    with Monitor(settings, pace=Pace(budget=1, shortest_period_s=0.05)) as monitor:
        generation = frame_when(monitor, has_traced_often).generation
    assert 0 < generation.streamed <= len(generation.text)


@pytest.fixture
def in_this_process(tmp_path, monkeypatch):
    """Opens a workload that generates 9 tokens after the prompt."""
    decoders.with_past(tmp_path)
    decoders.write_tokenizer(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def opened():
        settings = RunSettings(model=str(tmp_path), provider="cpu", prompt=WORDS, new_tokens=9)
        workload = load_workload(Bench(settings, {}, Mock()))
        (graph,) = workload.graphs
        graph.open(graph.options())
        return workload

    return opened


def test_a_step_that_is_not_captured_pays_for_no_run_options(in_this_process):
    workload = in_this_process()
    bound = workload.graphs[0].bound
    bound.run = Mock(wraps=bound.run)
    workload.time_steps(60, rounds=1)
    assert bound.run.call_args_list == [call(None)] * 9


@pytest.mark.parametrize(("room_bytes", "worked_out"), [(10**6, 1), (0, 9)])
def test_later_generations_reuse_the_inputs_that_there_is_room_for(
    in_this_process, monkeypatch, room_bytes, worked_out
):
    monkeypatch.setattr(stepping, "_REMEMBERED_BYTES", room_bytes)
    workload = in_this_process()
    workload.time_steps(60, rounds=1)
    workload.script.controls = Mock(wraps=workload.script.controls)
    workload.time_steps(60, rounds=1)
    assert workload.script.controls.call_count == worked_out
    assert list(workload.news().token_ids) == decoders.greedy(PROMPT, 9)


def test_a_decoders_file_is_one_fixed_step_unless_generation_is_asked_for(tmp_path):
    path = decoders.shared_cache(tmp_path)
    fixed = generate(path)
    assert (fixed.generation, fixed.phases) == (None, ())
    assert any("--generate" in note for note in fixed.setup.notes)
    assert generate(path, generate=True).generation.new_tokens == 128


def test_the_samples_generate_with_no_flags():
    done = onnxtop("perf", "sample:llama-tiny", "-n", 1, "--json")
    assert len(json.loads(done.stdout)["frame"]["generation"]["token_ids"]) == 128


def test_a_cache_that_grows_cannot_have_fixed_shapes(tmp_path):
    decoders.with_past(tmp_path)
    with pytest.raises(InputError, match=r"grows.*onnxruntime_genai"):
        generate(tmp_path, fixed_shapes=True)


def test_a_folder_runs_one_ordinary_model_but_not_one_half_of_an_export(tmp_path):
    decoders.split(tmp_path, "text").unlink()
    with pytest.raises(InputError, match=r"decoder_model\.onnx cannot generate: it lacks a cache"):
        generate(tmp_path)
    (tmp_path / "decoder_model.onnx").unlink()
    frame = generate(tmp_path)
    assert (frame.generation, frame.setup.model_name) == (None, tmp_path.name)
