from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.source.exports import choose_model, parts_of
from onnxtop.profiler.model.source.resolving import locate

T5 = "encoder_model decoder_model decoder_with_past_model decoder_model_merged"


def paths(names):
    return [PurePosixPath(name if "." in name else f"{name}.onnx") for name in names.split()]


def located(folder, names):
    for path in paths(names):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()
    found = locate(str(folder), print)
    return str(found.path.relative_to(folder)), found.notes


@pytest.mark.parametrize(
    ("names", "chosen", "others"),
    [
        ("resnet18 notes.txt .hidden.onnx", "resnet18", ""),
        ("onnx/model_q4 onnx/model onnx/model_fp16", "onnx/model", "onnx/model_fp16 onnx/model_q4"),
        ("model_q4f16 model_quantized model_fp16", "model_fp16", "model_quantized model_q4f16"),
        ("model_bnb4 model_uint8", "model_uint8", "model_bnb4"),
        ("model old/model", "model", ""),
        (T5, "decoder_model_merged", ""),
        ("encoder_model decoder_model decoder_with_past_model", "decoder_with_past_model", ""),
        (
            "cpu/cpu-int4/model cpu/cpu-int4/genai_config.json"
            " cuda/cuda-fp16/phi cuda/cuda-fp16/genai_config.json",
            "cuda/cuda-fp16/phi",
            "cpu/cpu-int4/model",
        ),
    ],
)
def test_a_folder_gives_its_plainest_model_and_names_the_others(tmp_path, names, chosen, others):
    path, notes = located(tmp_path, names)
    assert path == f"{chosen}.onnx"
    listed = ", ".join(map(str, paths(others)))
    assert notes == ((f"chose {path}, the plainest; the others are {listed}",) if others else ())


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("model.safetensors", "holds no .onnx file"),
        ("cats dogs", "several models: name one of cats.onnx, dogs.onnx"),
        ("unet/model vae/model", "several models: name one of unet/model.onnx, vae/model.onnx"),
        ("encoder decoder", "several models: name one of decoder.onnx, encoder.onnx"),
        ("a/b/c/d/model", "holds no .onnx file"),
    ],
)
def test_a_folder_without_one_model_is_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        located(tmp_path, names)


def test_a_decoders_parts_are_of_its_own_precision_where_they_can_be():
    beside = paths(f"{T5} encoder_model_fp16 decoder_model_fp16 decoder_with_past_model_fp16")
    for name in ("decoder_model_fp16.onnx", "decoder_with_past_model_fp16.onnx"):
        assert parts_of(PurePosixPath(name), beside) == (
            "decoder_with_past_model_fp16.onnx",
            "decoder_model_fp16.onnx",
            "encoder_model_fp16.onnx",
        )
    merged = "decoder_model_merged_q4.onnx"
    assert parts_of(PurePosixPath(merged), beside) == (merged, merged, "encoder_model.onnx")


@given(st.permutations(paths(f"{T5} decoder_model_merged_fp16 decoder_model_merged_int8")))
def test_the_order_of_a_listing_is_no_matter(files):
    chosen, others = choose_model("folder", files, lambda _: False)
    assert [each.stem.removeprefix("decoder_model_merged") for each in (chosen, *others)] == [
        "",
        "_fp16",
        "_int8",
    ]
