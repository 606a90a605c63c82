"""Kinds of model that have broken other profilers, each through the real command."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.cli import onnxtop
from tests.support.graphs import (
    as_ort_format,
    decoder,
    inputs_for,
    parse,
    session,
    two_tables,
    with_external_weights,
    write,
)

ONNX_TEST_DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"


def report(model, *flags, **keywords):
    done = onnxtop("perf", model, "-n", 2, "--provider", "cpu", *flags, **keywords)
    assert done.returncode == 0, done.stderr
    assert "\nRate: " in done.stdout
    return done.stdout


def refusal(model, *flags, status=2):
    done = onnxtop("perf", model, "-n", 2, "--provider", "cpu", *flags)
    assert (done.returncode, done.stdout) == (status, ""), done.stderr
    return done.stderr[done.stderr.index("onnxtop: ") :]


def test_indices_are_in_range_and_the_choices_are_shown(tmp_path):
    text = report(write(tmp_path, two_tables()))
    assert "random in [0, 8)" in text
    assert "random in [0, 2)" in text


def test_a_decoder_runs_with_its_cache(tmp_path):
    assert "Batch size: 3\n" in report(write(tmp_path, decoder()), "--batch", 3)


def test_every_kind_of_input_runs(tmp_path):
    text = """(string[N] a, bool[N, 2] b, int64 c, seq(float[2]) d, optional(float[2]) e,
               map(int64, float) f)
        => (string[N] u, bool[N, 2] v, int64 w, seq(float[2]) x, float[2] y, float[] z) {
        u = Identity(a) v = Not(b) w = Neg(c) x = Identity(d) y = OptionalGetElement(e)
        z = ai.onnx.ml.CastMap(f) }"""
    assert "sequence of 3" in report(write(tmp_path, text))


def test_types_that_numpy_lacks_run(tmp_path):
    text = """(bfloat16[N, 3] a, float8e4m3fn[N, 3] b, int4[N, 3] c) => (bfloat16[N, 3] y)
        <float scale = {0.5}> {
        p = Cast<to = 1>(a) q = Cast<to = 1>(b) r = DequantizeLinear(c, scale)
        s = Sum(p, q, r) y = Cast<to = 16>(s) }"""
    assert "random in [-8, 8)" in report(write(tmp_path, text, opset=21, ir_version=10))


def test_a_type_that_numpy_lacks_cannot_be_returned_beside_a_string(tmp_path):
    text = """(float[2] a, string[2] s) => (bfloat16[2] y, string[2] t) {
        y = Cast<to = 16>(a) t = Identity(s) }"""
    (line,) = refusal(write(tmp_path, text), status=3).splitlines()
    assert "cannot return 'y', whose type NumPy lacks, from a model with a string" in line


def test_fixed_shapes_leave_free_a_name_that_has_two_sizes(tmp_path):
    text = """(float[N, 3, S, S] x, float[N, 3, S, S] half) => (float[] y) {
        small = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x) y = Add(small, half) }"""
    assert "half[2] = 112" in report(write(tmp_path, text), "--fixed-shapes")


def test_weights_listed_as_inputs_stay_as_stored(tmp_path):
    text = "(float[2, 6] x, int64[2] s) => (float[?, ?] y) { r = Reshape(x, s) y = Relu(r) }"
    assert "{3, 4}" in report(write(tmp_path, text, s=[3, 4], ir_version=3, opset=9))


def test_an_ort_file_runs(tmp_path):
    assert "Gather" in report(as_ort_format(write(tmp_path, two_tables())))


@pytest.mark.parametrize(
    "linked", [(), ("model.onnx",), ("weights.bin",), ("model.onnx", "weights.bin")]
)
def test_external_weights_are_found_from_any_folder_and_through_links(tmp_path, linked):
    real = with_external_weights(tmp_path / "real").parent
    folder = tmp_path / "named"
    folder.mkdir()
    for name in ("model.onnx", "weights.bin"):
        if name in linked:
            (folder / name).symlink_to(real / name)
        elif linked != ("model.onnx",):
            shutil.copy(real / name, folder)
    assert "MatMul" in report("named/model.onnx", cwd=tmp_path)


def test_fp16_converts_the_model_and_stays_accurate():
    done = onnxtop("verify", "sample:tiny", "--provider", "cpu", "--fp16")
    assert done.returncode == 0, done.stderr
    assert "PASSED" in done.stdout


def test_fp16_runs_a_product_whose_operand_has_its_batch_transposed(tmp_path):
    text = """(float[5, 2, 8] x, float[5, 4] z) => (float[2, 8, 4] y) {
        t = Transpose<perm = [1, 2, 0]>(x)  p = MatMul(t, z)  y = Add(p, w) }"""
    report(write(tmp_path, parse(text, w=np.ones(4, np.float32))), "--fp16")


def test_fp16_runs_a_cubic_resize_of_a_table_of_positions(tmp_path):
    text = """(float[1, 2, 2, 8] x) => (float[1, 2, 2, 8] y) {
        g = Tanh(table)  t = Transpose<perm = [0, 3, 1, 2]>(g)
        r = Resize<mode = "cubic">(t, , scales)  u = Transpose<perm = [0, 2, 3, 1]>(r)
        v = Add(u, x)  y = MatMul(v, w) }"""
    table, w = np.ones((1, 4, 4, 8), np.float32), np.ones((8, 8), np.float32)
    model = parse(text, table=table, w=w, scales=np.float32([1, 1, 0.5, 0.5]))
    report(write(tmp_path, model), "--fp16")


def test_bad_models_and_flags_get_one_line(tmp_path):
    path = write(tmp_path, "(float[1, 3] x) => (float[1, 3] y) { y = Relu(x) }", ir_version=99)
    assert "IR version 99" in refusal(path)
    assert refusal(path, "--batch", 64) == "onnxtop: --batch 64: the model's batch is fixed at 1\n"
    path.write_bytes(path.read_bytes()[:30])
    assert refusal(path) == f"onnxtop: {path} is cut short at 30 bytes; copy it again\n"


def test_a_batch_that_cannot_fit_is_refused():
    assert "lower --batch" in refusal("sample:tiny", "--batch", 10**8)


def test_a_tensor_that_cannot_be_allocated_is_named(tmp_path):
    text = "(float[N, 1] x) => (float[] y) { [spread] y = Expand(x, s) }"
    message = refusal(write(tmp_path, text, s=[1, 2**46]), status=3)
    assert "out of memory at Expand 'spread'" in message


def test_generated_inputs_that_fail_are_explained(tmp_path):
    model = parse("(float[N, L] x) => (float[] y) { [fold] y = Reshape(x, s) }", s=[-1, 1009, 1013])
    message = refusal(write(tmp_path, model), status=3)
    assert all(part in message for part in ("Reshape 'fold'", "input 'x'", "--input-dim @x"))


@pytest.mark.parametrize(
    "path", sorted(ONNX_TEST_DATA.glob("simple/*/model.onnx")), ids=lambda path: path.parent.name
)
def test_onnxs_own_test_models_take_generated_and_real_inputs(path):
    try:
        running = session(path)
    except Exception:
        pytest.skip("ONNX Runtime cannot load it here")
    for settings in ({}, {"inputs": str(path.parent)}):
        assert running.run(None, inputs_for(path, **settings).values)


@pytest.mark.network
@pytest.mark.parametrize(
    "model",
    [
        "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx",
        "hf://Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx",
        "hf://rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    ],
)
def test_published_models_run_with_no_flags(model):
    assert "Summary:" in report(model)
