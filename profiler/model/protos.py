"""Small helpers for walking and reading ONNX messages."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH]


def all_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph and every graph within it."""
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from all_graphs(inner)


def all_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for each in all_graphs(graph):
        yield from each.node


def all_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    """Initializers, and the tensors in attributes."""
    for each in all_graphs(graph):
        yield from each.initializer
        for node in each.node:
            yield from (a.t for a in node.attribute if a.type == AttributeProto.TENSOR)


def attributes(node: NodeProto) -> dict[str, Any]:
    """A node's attributes as Python values, with text decoded."""
    values = {}
    for attribute in node.attribute:
        if attribute.type != AttributeProto.UNDEFINED and not attribute.ref_attr_name:
            value = onnx.helper.get_attribute_value(attribute)
            values[attribute.name] = (
                value.decode(errors="replace") if isinstance(value, bytes) else value
            )
    return values


def numpy_type(element_type: int) -> np.dtype[Any]:
    """Raises `KeyError` for a type that the onnx package does not know."""
    return onnx.helper.tensor_dtype_to_np_dtype(element_type)


def type_name(element_type: int) -> str:
    """As `frame.Tensor.dtype` spells it."""
    if element_type == TensorProto.STRING:
        return "string"
    try:
        return numpy_type(element_type).name
    except KeyError:
        return "undefined"


def bits(dtype: str) -> int:
    """The width of one element of the type with this `type_name`."""
    digits = "".join(c for c in dtype.partition("_")[0] if c.isdigit())
    return int(digits) if digits else 8


def show_shape(shape: tuple[object, ...]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"
