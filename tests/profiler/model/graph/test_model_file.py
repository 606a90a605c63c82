import contextlib
import gzip
import tracemalloc

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.graph.model_file import read_model
from onnxtop.profiler.model.graph.weights import read_tensor
from tests.support.graphs import (
    as_ort_format,
    decoder,
    inputs_for,
    parse,
    two_tables,
    with_external_weights,
    write,
)

MATMUL = "(float[1, 64] x) => (float[] y) { y = MatMul(x, w) }"
WHOLE = parse(MATMUL, w=(64, 64)).SerializeToString()
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (LFS_POINTER, "is a Git LFS pointer"),
        (WHOLE[:5000], "is cut short at 5,000 bytes"),
        (WHOLE[:2], "holds no graph"),
        (b"\n<!DOCTYPE html><html>", "is a web page"),
        (gzip.compress(WHOLE), "gzip"),
        (b"\x85\xa7version\x07", "is a MIGraphX program; name the .onnx"),
        (b"PK\x03\x04rest", "zip archive"),
        (b"Hello, this is text.\n", "is not an ONNX model"),
        (bytes(100), "is not an ONNX model"),
        (b"\x14\0\0\0ORTM\0\0", "is cut short or damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_model_is_named(tmp_path, content, cause):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(InputError, match=cause) as raised:
        read_model(tmp_path / "m.onnx")
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("ort_format", [False, True])
@given(data=st.data())
def test_a_damaged_model_is_read_or_refused(tmp_path, ort_format, data):
    path = write(tmp_path, decoder())
    content = bytearray((as_ort_format(path) if ort_format else path).read_bytes())
    for _ in range(3):
        place = data.draw(st.integers(0, 900) | st.integers(-500, -1))
        content[place] = data.draw(st.integers(0, 255))
    path.write_bytes(content)
    with contextlib.suppress(InputError):
        assert inputs_for(path).batch >= 1


def test_weights_are_not_loaded_and_can_still_be_read(tmp_path):
    weights = np.random.default_rng(0).random((64, 40_000), np.float32)
    model = parse(MATMUL, w=weights)
    model.graph.initializer.append(helper.make_tensor("listed", 1, [2000], weights[0, :2000]))
    path = write(tmp_path, model)
    tracemalloc.start()
    read = read_model(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(peak, read.proto.ByteSize()) < weights.nbytes / 20
    assert read.files == (path,)
    assert np.array_equal(read_tensor(read.flat_graph.constants["w"], tmp_path), weights)
    assert np.array_equal(
        read_tensor(read.flat_graph.constants["listed"], tmp_path), weights[0, :2000]
    )


def test_names_that_are_not_utf8_become_text(tmp_path):
    content = two_tables().SerializeToString().replace(b"lookup", b"l\xf6\xf6kup")
    (tmp_path / "m.onnx").write_bytes(content.replace(b"words", b"w\xf6rds"))
    step = read_model(tmp_path / "m.onnx").flat_graph.steps[0]
    assert (step.node.name, step.inputs[0]) == (r"l\xf6\xf6kup", r"w\xf6rds")


@pytest.mark.parametrize("domain", ["", "ai.onnx"])
def test_an_attribute_of_the_wrong_type_is_named(tmp_path, domain):
    model = parse("(float[2] x) => (int64[1] y) { y = Shape<start = [0]>(x) }")
    model.graph.node[0].domain = domain
    path = write(tmp_path, model)
    with pytest.raises(InputError, match="attribute 'start' of Shape '' has the wrong type"):
        read_model(path)


@pytest.mark.parametrize(
    ("dtype", "precision"), [("float32", "fp32"), ("float16", "fp16"), ("uint8", "int8")]
)
def test_precision_is_that_of_most_weights(tmp_path, dtype, precision):
    weights = {"w": np.zeros((64, 64), dtype), "b": (64,), "ids": np.arange(9000)}
    assert read_model(write(tmp_path, MATMUL, **weights)).precision == precision


def test_external_weights_are_listed(tmp_path):
    path = with_external_weights(tmp_path)
    model = read_model(path)
    assert (model.files, model.weights_folder) == ((path, tmp_path / "weights.bin"), None)


def test_a_link_of_another_name_leads_to_weights_within_the_file_and_beside_it(tmp_path):
    path = with_external_weights(tmp_path / "real")
    model, within = onnx.load(path, load_external_data=False), np.arange(2000, dtype=np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(within, "within"))
    path.write_bytes(model.SerializeToString())
    (tmp_path / "latest.onnx").symlink_to(path)
    read = read_model(tmp_path / "latest.onnx")
    assert read.files == (path, path.with_name("weights.bin"))
    assert np.array_equal(read_tensor(read.flat_graph.constants["within"], path.parent), within)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "which is missing"), (b"1234", "has 4 of 16,384 bytes"), (LFS_POINTER, "LFS pointer")],
)
def test_unusable_external_weights_are_named(tmp_path, content, cause):
    path = with_external_weights(tmp_path)
    (tmp_path / "weights.bin").unlink()
    if content:
        (tmp_path / "weights.bin").write_bytes(content)
    with pytest.raises(InputError, match=rf"weights\.bin.*{cause}"):
        read_model(path)


def test_weights_outside_the_models_folder_are_refused(tmp_path):
    model = onnx.load(with_external_weights(tmp_path), load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights.bin"
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="not a file within the model's folder"):
        read_model(tmp_path / "inner" / "m.onnx")


def test_a_tensorflow_graph_is_named_but_onnx_may_end_in_pb(tmp_path):
    path = tmp_path / "m.pb"
    path.write_bytes(WHOLE)
    assert list(read_model(path).inputs) == ["x"]
    path.write_bytes(b"\x0a\x10\x0a\x01x\x12\x0bPlaceholder")
    with pytest.raises(InputError, match="TensorFlow graph; convert it with tf2onnx"):
        read_model(path)
