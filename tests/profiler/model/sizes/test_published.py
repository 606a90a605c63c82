# ruff: noqa: E501 (a table of cases reads best with one to a line)
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.model.source.configs import MAX_CONFIG_BYTES
from tests.support.graphs import decoder, inputs_for, runnable_inputs, shapes, write

PREPROCESSOR, CONFIG, GENAI = "preprocessor_config.json", "config.json", "genai_config.json"
PICTURE = "float[batch, 3, height, width] x"
WHISPER = {"num_mel_bins": 80, "max_source_positions": 1500}


def model_with(folder, inputs, configs, inside="."):
    for name, content in configs.items():
        (folder / name).write_bytes(
            content if isinstance(content, bytes) else json.dumps(content).encode()
        )
    (folder / inside).mkdir(exist_ok=True)
    return write(folder / inside, f"({inputs}) => (float[] y) {{ y = Identity(x) }}")


@pytest.mark.parametrize("inside", [".", "onnx"])
@pytest.mark.parametrize(
    ("inputs", "configs", "shape"),
    [
        (PICTURE, {CONFIG: {"image_size": 384}}, (1, 3, 384, 384)),
        (PICTURE, {CONFIG: {"image_size": [96.0, "160"]}}, (1, 3, 96, 160)),
        (PICTURE, {CONFIG: {"vision_config": {"image_size": [96, 160]}}}, (1, 3, 96, 160)),
        (PICTURE, {PREPROCESSOR: {"size": {"height": 96, "width": 160}}}, (1, 3, 96, 160)),
        (PICTURE, {PREPROCESSOR: {"size": {"shortest_edge": 800}}}, (1, 3, 800, 800)),
        (PICTURE, {PREPROCESSOR: {"size": 300, "crop_size": 280}, CONFIG: {"image_size": 518}}, (1, 3, 280, 280)),
        (PICTURE, {PREPROCESSOR: {"size": 300, "crop_size": 280, "do_center_crop": False}}, (1, 3, 300, 300)),
        ("float[?, ?, ?, 3] x", {PREPROCESSOR: {"size": {"height": 96, "width": 160}}}, (1, 96, 160, 3)),
        ("float[batch, num_samples] x", {PREPROCESSOR: {"sampling_rate": 48000}}, (1, 48000)),
        ("float[batch, feature_size, 10] x", {PREPROCESSOR: {"feature_size": 80}}, (1, 80, 10)),
        ("float[batch, encoder_sequence_length, 4] x", {CONFIG: WHISPER}, (1, 1500, 4)),
        ('float[batch, "encoder_sequence_length / 2", 4] x', {CONFIG: WHISPER}, (1, 1500, 4)),
        ("float[batch, encoder_length, 4] x", {CONFIG: {"encoder": {"model_type": "vit", "image_size": 384, "patch_size": 16}}}, (1, 577, 4)),
        ("float[batch, heads, past, d] x", {GENAI: {"model": {"decoder": {"head_size": 48, "num_key_value_heads": 3}}}}, (1, 3, 127, 48)),
    ],
)  # fmt: skip
def test_sizes_come_from_configs(tmp_path, inside, inputs, configs, shape):
    made = inputs_for(model_with(tmp_path, inputs, configs, inside))
    assert shapes(made)["x"] == shape
    (note,) = made.notes
    assert f" in {next(iter(configs))}" in note


def test_a_cached_encoder_is_as_long_as_the_encoder(tmp_path):
    inputs = """float[batch, encoder_sequence_length, 4] x, float[batch, 2, past, 8] past_decoder,
        float[batch, 2, out, 8] past_encoder, int64[batch, ?] encoder_mask"""
    path = model_with(tmp_path, inputs, {CONFIG: WHISPER})
    for settings, states in (({}, 1500), ({"dim_params": {"out": 50}}, 50)):
        found = shapes(inputs_for(path, **settings))
        assert (found["x"][1], found["past_encoder"][2], found["encoder_mask"][1]) == (states,) * 3
        assert found["past_decoder"][2] == 127


@pytest.mark.parametrize(("positions", "past"), [(64, 63), (4096, 127), (10**9, 127)])
def test_a_cache_is_no_longer_than_the_models_context(tmp_path, positions, past):
    (tmp_path / CONFIG).write_text(json.dumps({"max_position_embeddings": positions}))
    made = runnable_inputs(write(tmp_path, decoder()))
    assert (shapes(made)["attention_mask"], bool(made.notes)) == ((1, past + 1), past < 127)


def test_the_user_and_the_graph_overrule_a_config(tmp_path):
    path = model_with(tmp_path, PICTURE, {CONFIG: {"image_size": 100}})
    made = inputs_for(path, input_dims={"x": (1, 3, 32, 32)})
    assert (shapes(made)["x"], made.notes) == ((1, 3, 32, 32), ())
    path = write(tmp_path, f"({PICTURE}) => (float[] y) {{ y = SpaceToDepth<blocksize = 16>(x) }}")
    assert runnable_inputs(path).notes == (
        "chose width = 224, height = 224 to fit an unnamed SpaceToDepth",
    )


def test_a_formula_is_no_key(tmp_path):
    path = model_with(tmp_path, 'float[batch, "frames / 2", 4] x', {CONFIG: {"frames": 60}})
    assert inputs_for(path).notes == ()


def test_the_nearest_config_is_the_models(tmp_path):
    path = model_with(tmp_path, PICTURE, {CONFIG: {"image_size": 100}}, "onnx")
    (path.parent / CONFIG).write_text('{"image_size": 50}')
    assert shapes(inputs_for(path))["x"] == (1, 3, 50, 50)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_reads_as_people_and_python_save_it(tmp_path, encoding):
    content = '{\r\n"limit": Infinity, "image_size": 96}\r\n'.encode(encoding)
    assert shapes(inputs_for(model_with(tmp_path, PICTURE, {CONFIG: content})))["x"][2] == 96


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"image_size": 3', "not a JSON object"),
        (b'{\n// edited\n"image_size": 3}', "not a JSON object, at line 2"),
        (b'{"image_size": 96.5}', "image_size in config.json is no whole number"),
        (b'{"image_size": "96x96"}', "image_size in config.json is no whole number"),
        (b"[1]", "not a JSON object"),
        (b"", "not a JSON object"),
        (b"[" * 100_000, "not a JSON object"),
        (b'{"image_size": ' + b"9" * 5000 + b"}", "not a JSON object"),
        (b" " * MAX_CONFIG_BYTES + b"{}", "over the limit of 4 MiB"),
        (b'{"image_size": 1000000}', "image_size in config.json is over 4,096"),
    ],
    ids=lambda value: str(value[:20]),
)
def test_a_config_that_cannot_be_used_gets_a_note(tmp_path, content, cause):
    made = inputs_for(model_with(tmp_path, PICTURE, {CONFIG: content}))
    (note,) = made.notes
    assert (shapes(made)["x"], cause in note) == ((1, 3, 224, 224), True)


_KEYS = st.sampled_from(
    [
        "size",
        "crop_size",
        "height",
        "width",
        "image_size",
        "patch_size",
        "encoder",
        "model_type",
        "num_channels",
        "num_mel_bins",
        "max_source_positions",
        "max_position_embeddings",
    ]
)
_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.sampled_from([-1, 0, 1, 7, 2**70, "vit"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=4),
)


@given(st.dictionaries(_KEYS, _VALUES))
def test_any_config_gives_sizes(tmp_path, content):
    inputs = "float[N, C, H, W] x, float[N, encoder_length, 4] e, float[N, 2, past, 4] cache"
    made = inputs_for(model_with(tmp_path, inputs, {CONFIG: content, PREPROCESSOR: content}))
    assert all(size > 0 for shape in shapes(made).values() for size in shape)
