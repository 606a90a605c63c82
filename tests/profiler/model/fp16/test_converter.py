# ruff: noqa: E501 (a table of cases reads best with one to a line)
import numpy as np
import pytest

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.fp16.converter import convert_to_fp16
from onnxtop.profiler.model.graph.model_file import read_model
from onnxtop.profiler.model.inputs.making import infer_shapes
from onnxtop.profiler.model.source.resolving import resolve
from tests.support.graphs import (
    as_ort_format,
    decoder,
    inputs_for,
    session,
    with_external_weights,
    with_sparse_weights,
    write,
)


def convert(path, folder):
    """Convert a model, check that its answers are the same, and list each step's op and type."""
    (folder / "half").mkdir()
    converted = convert_to_fp16(read_model(path), folder / "half")
    inputs = inputs_for(path)
    results = (session(model).run(None, inputs.values) for model in (path, converted))
    for expected, actual in zip(*results, strict=True):
        np.testing.assert_allclose(actual, expected, atol=0.01, rtol=0.01, strict=True)
    model = read_model(converted)
    facts = infer_shapes(model, inputs)
    return [
        (step.op, facts[step.outputs[0]].dtype) for step in model.flat_graph.steps if step.outputs
    ]


def test_only_the_edges_have_casts(tmp_path):
    first, *inner, last = convert(resolve("sample:tiny", print), tmp_path)
    assert (first, last) == (("Cast", "float16"), ("Cast", "float32"))
    assert all(op != "Cast" and dtype == "float16" for op, dtype in inner)


def test_a_decoder_computes_in_fp16(tmp_path):
    assert ("MatMul", "float16") in convert(write(tmp_path, decoder()), tmp_path)


def test_external_weights_are_halved(tmp_path):
    convert(with_external_weights(tmp_path / "source"), tmp_path)
    assert (tmp_path / "half" / "fp16.weights").stat().st_size == 64 * 64 * 2


@pytest.mark.parametrize("in_node", [False, True])
def test_sparse_weights_are_converted(tmp_path, in_node):
    path = write(tmp_path, with_sparse_weights(in_node=in_node))
    assert convert(path, tmp_path) == [
        ("Cast", "float16"),
        ("MatMul", "float16"),
        ("Cast", "float32"),
    ]


@pytest.mark.parametrize(
    ("body", "weights", "expected"),
    [
        ("y = Resize(x, , s)", {"s": np.float32([1, 1.5])}, ("Resize", "float16")),
        ("m = Mul(x, zero) p = Mul(m, big) y = Add(x, p)", {"zero": np.float32(0), "big": np.float32(-3e38)}, ("Add", "float16")),
        ("m = Mul(x, zero) d = Add(m, tiny) y = Div(m, d)", {"zero": np.float32(0), "tiny": np.float32(1e-12)}, ("Div", "float16")),
        ("s = Shape(x) c = ConstantOfShape(s) y = Add(x, c)", {}, ("ConstantOfShape", "float16")),
        ("s = Shape(x) f = Cast<to = 1>(s) m = Mul(f, k) d = Div(m, k) i = Cast<to = 7>(d) y = Reshape(x, i)", {"k": np.float32(1e5)}, ("Mul", "float32")),
        ("a = Add(x, w) c = CumSum(w, axis) y = Add(a, c)", {"w": (4, 4), "axis": 0}, ("CumSum", "float32")),
        ("a = com.microsoft.FastGelu(x) y = MatMul(a, a)", {}, ("FastGelu", "float16")),
        ("s = SplitToSequence(x) r = ConcatFromSequence<axis = 0>(s) y = Relu(r)", {}, ("Relu", "float16")),
        ("q, s, z = DynamicQuantizeLinear(x) i = MatMulInteger(q, w, z) f = Cast<to = 1>(i) y = Mul(f, s)", {"w": np.full((4, 4), 255, np.uint8)}, ("Mul", "float32")),
        ("y = Loop(n, , x) <body = b (int64 i, bool c, float[4, 4] a) => (bool d, float[4, 4] e) { d = Identity(c) p = MatMul(a, w) e = Add(p, x) }>", {"n": 3, "w": (4, 4)}, ("MatMul", "float16")),
        ("y = If(c) <then_branch = a () => (float[] r) { r = Relu(x) }, else_branch = b () => (float[] r) { r = Constant<value_float = 1.0>() }>", {"c": True}, ("Relu", "float16")),
    ],
)  # fmt: skip
def test_each_part_gets_the_type_that_it_needs(tmp_path, body, weights, expected):
    path = write(tmp_path, f"(float[4, 4] x) => (float[] y) {{ {body} }}", **weights)
    assert expected in convert(path, tmp_path)


def test_an_old_model_with_weights_as_inputs_is_converted(tmp_path):
    text = "(float[4, 4] x, float[4, 4] w) => (float[4, 4] y) { y = MatMul(x, w) }"
    path = write(tmp_path, text, ir_version=3, opset=9, w=(4, 4))
    assert ("MatMul", "float16") in convert(path, tmp_path)


def test_what_cannot_be_converted_is_refused(tmp_path):
    path = write(tmp_path, decoder())
    with pytest.raises(InputError, match=r"cannot convert an \.ort file"):
        convert_to_fp16(read_model(as_ort_format(path)), tmp_path)
    with pytest.raises(InputError, match="Set TMPDIR"):
        convert_to_fp16(read_model(path), tmp_path / "absent")


def test_a_scatter_that_accumulates_stays_in_fp32(tmp_path):
    text = """(float[8, 4] x, int64[8, 4] targets) => (float[8, 4] y) {
        h = Relu(x) y = ScatterElements<reduction = "add">(h, targets, h) }"""
    assert ("ScatterElements", "float32") in convert(write(tmp_path, text), tmp_path)
