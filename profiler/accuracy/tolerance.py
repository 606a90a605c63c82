"""What the two sides do differently, from which follows the error that may pass."""

import hashlib
from collections.abc import Iterator

from onnx import GraphProto, NodeProto

from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import all_nodes, attributes, operators
from onnxtop.profiler.model.graph.weights import read_tensor
from onnxtop.profiler.model.shapes.facts import Facts

_NARROW_FLOATS = {"float16": "fp16", "bfloat16": "bf16"}
_QUANTISERS = operators(
    "DynamicQuantizeLSTM DynamicQuantizeLinear DynamicQuantizeMatMul QuantizeLinear"
)
_INT8_ACCURACY_LEVEL = 4


def narrow_arithmetic(model: Model, facts: Facts) -> set[str]:
    """The 16-bit types that a model computes in. Each provider rounds those in its own way."""
    graph = model.flat_graph
    computed = (name for name in graph.producer if name not in graph.constants)
    return {_NARROW_FLOATS.get(facts[name].dtype, "fp32") for name in computed}


def differing_weights(first: Model, second: Model) -> set[str]:
    """The precisions of the weights that only one of the two models has."""
    return {precision for _, precision in set(_weights(first)) ^ set(_weights(second))}


def quantises(node: NodeProto) -> bool:
    """Whether a node rounds its first input to a few bits as it runs."""
    return node.op_type in _QUANTISERS or _rounds_in_blocks(node)


def has_int8_blocks(graph: GraphProto) -> bool:
    """Whether a product rounds its operand to int8, as an optimiser may have it do unasked."""
    return any(map(_rounds_in_blocks, all_nodes(graph)))


def _rounds_in_blocks(node: NodeProto) -> bool:
    is_packed = node.op_type == "MatMulNBits"
    return is_packed and attributes(node).get("accuracy_level") == _INT8_ACCURACY_LEVEL


def _weights(model: Model) -> Iterator[tuple[bytes, str]]:
    """A digest and the precision of each weight. Exporters change names, so those are out."""
    for tensor, precision in model.weight_precisions():
        # The weights of an .ort file cannot be read, and so differ from any other file's.
        content = (
            bytes(model.path)
            if model.is_ort_format
            else read_tensor(tensor, model.path.parent).tobytes()
        )
        yield hashlib.sha256(content).digest(), precision
