"""BERT-base. No node reads a shape, so all of it runs on a GPU and can be captured as a graph."""

import math

import numpy as np
import onnx

from onnxtop.samples.builder import Builder

_LAYERS = 12
_HEADS = 12
_HIDDEN = 768
_INTERMEDIATE = 3072
_VOCABULARY = 30522
_POSITIONS = 512
_TOKEN_TYPES = 2
_DEVIATION = 0.02
_MASKED = -10000.0  # finite in fp16


def build() -> onnx.ModelProto:
    b = Builder("bert-base")
    ids, mask, types = (
        b.input(name, ["batch", "sequence"], onnx.TensorProto.INT64)
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    states = b.output("last_hidden_state", ["batch", "sequence", _HIDDEN])
    pooled = b.output("pooler_output", ["batch", _HIDDEN])

    x = _embeddings(b, ids, mask, types)
    bias = _mask_bias(b, mask)
    for layer in range(_LAYERS):
        module = f"/encoder/layer.{layer}"
        context = _attention(b, f"{module}/attention/self", x, bias)
        x = _residual(b, f"{module}/attention/output", context, x, _HIDDEN)
        y = _linear(b, f"{module}/intermediate/dense", x, _HIDDEN, _INTERMEDIATE)
        y = _gelu(b, f"{module}/intermediate/intermediate_act_fn", y)
        output = states if layer == _LAYERS - 1 else ""
        x = _residual(b, f"{module}/output", y, x, _INTERMEDIATE, output)

    first = b.node("/pooler", "Gather", x, b.constant("pooler.index", 0, np.int64), axis=1)
    x = b.dense("/pooler/dense", first, _HIDDEN, _HIDDEN)
    b.node("/pooler/activation", "Tanh", x, output=pooled)
    return b.model


def _embeddings(b: Builder, ids: str, mask: str, types: str) -> str:
    def look_up(table: str, rows: int, indices: str) -> str:
        module = f"/embeddings/{table}_embeddings"
        weight = b.weight(f"{module}.weight", (rows, _HIDDEN), _DEVIATION)
        return b.node(module, "Gather", weight, indices)

    # Counting the mask numbers the tokens 0, 1, 2... without a Shape node, which runs on the CPU.
    axis = b.constant("embeddings.axis", 1, np.int64)
    positions = b.node("/embeddings", "CumSum", mask, axis, exclusive=1)
    x = look_up("word", _VOCABULARY, ids)
    x = b.node("/embeddings", "Add", x, look_up("token_type", _TOKEN_TYPES, types))
    x = b.node("/embeddings", "Add", x, look_up("position", _POSITIONS, positions))
    return _layer_norm(b, "/embeddings/LayerNorm", x)


def _mask_bias(b: Builder, mask: str) -> str:
    x = b.node("", "Unsqueeze", mask, b.constant("mask.axes", [1, 2], np.int64))
    x = b.node("", "Cast", x, to=onnx.TensorProto.FLOAT)
    x = b.node("", "Sub", b.constant("mask.one", 1), x)
    return b.node("", "Mul", x, b.constant("mask.masked", _MASKED))


def _attention(b: Builder, module: str, x: str, bias: str) -> str:
    head_size = _HIDDEN // _HEADS
    split = b.constant(f"{module}.split", [0, 0, _HEADS, head_size], np.int64)
    merged = b.constant(f"{module}.merged", [0, 0, _HIDDEN], np.int64)

    def heads(projection: str, order: list[int]) -> str:
        y = _linear(b, f"{module}/{projection}", x, _HIDDEN, _HIDDEN)
        return b.node(module, "Transpose", b.node(module, "Reshape", y, split), perm=order)

    query = heads("query", [0, 2, 1, 3])
    key = heads("key", [0, 2, 3, 1])
    value = heads("value", [0, 2, 1, 3])
    scores = b.node(module, "MatMul", query, key)
    scores = b.node(module, "Mul", scores, b.constant(f"{module}.scale", head_size**-0.5))
    weights = b.node(module, "Softmax", b.node(module, "Add", scores, bias), axis=-1)
    context = b.node(module, "MatMul", weights, value)
    context = b.node(module, "Transpose", context, perm=[0, 2, 1, 3])
    return b.node(module, "Reshape", context, merged)


def _residual(b: Builder, module: str, x: str, skip: str, inward: int, output: str = "") -> str:
    x = b.node(module, "Add", _linear(b, f"{module}/dense", x, inward, _HIDDEN), skip)
    return _layer_norm(b, f"{module}/LayerNorm", x, output)


def _linear(b: Builder, module: str, x: str, inward: int, outward: int) -> str:
    x = b.node(module, "MatMul", x, b.weight(f"{module}.weight", (inward, outward), _DEVIATION))
    return b.node(module, "Add", b.weight(f"{module}.bias", (outward,), _DEVIATION), x)


def _layer_norm(b: Builder, module: str, x: str, output: str = "") -> str:
    scale = b.constant(f"{module}.weight", np.ones(_HIDDEN))
    bias = b.weight(f"{module}.bias", (_HIDDEN,), _DEVIATION)
    return b.node(module, "LayerNormalization", x, scale, bias, output=output, epsilon=1e-12)


def _gelu(b: Builder, module: str, x: str) -> str:
    y = b.node(module, "Div", x, b.constant(f"{module}.root_two", math.sqrt(2)))
    y = b.node(module, "Add", b.node(module, "Erf", y), b.constant(f"{module}.one", 1))
    return b.node(module, "Mul", b.node(module, "Mul", x, y), b.constant(f"{module}.half", 0.5))
