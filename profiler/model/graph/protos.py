"""Small helpers for walking and reading ONNX messages."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from google.protobuf.message import Message
from numpy.typing import NDArray
from onnx import AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto

Array: TypeAlias = NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

_COMPUTE_TYPES = {
    "float64": "f64",
    "float32": "f32",
    "float16": "f16",
    "bfloat16": "bf16",
    "float8": "fp8",
    "int8": "i8",
    "uint8": "i8",
}


def operators(names: str) -> frozenset[str]:
    """The set of the operator names in a text, which are parted by white space."""
    return frozenset(names.split())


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
    """The initializers and the tensors in attributes, of the graph and every graph within it."""
    for each in all_graphs(graph):
        yield from each.initializer
        for sparse in each.sparse_initializer:
            yield from (sparse.values, sparse.indices)
        for node in each.node:
            yield from (a.t for a in node.attribute if a.type == AttributeProto.TENSOR)


def sparse_constants(graph: GraphProto) -> Iterator[tuple[str, SparseTensorProto]]:
    """The graph's sparse initializers and Constant nodes, each with the name of its value."""
    for sparse in graph.sparse_initializer:
        yield sparse.values.name, sparse
    for node in graph.node:
        for attribute in node.attribute if node.op_type == "Constant" and node.output else ():
            if attribute.type == AttributeProto.SPARSE_TENSOR:
                yield node.output[0], attribute.sparse_tensor


def outline(sparse: SparseTensorProto) -> TensorProto:
    """The type and shape of the dense tensor that a sparse one stands for, without any data."""
    return TensorProto(dims=sparse.dims, data_type=sparse.values.data_type)


def in_dependency_order(graph: GraphProto) -> list[NodeProto]:
    """The nodes, each after those it reads. ONNX demands this order, but runtimes do not."""
    nodes = list(graph.node)
    producer = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    ordered, entered, placed = [], set(), set()
    stack = list(reversed(range(len(nodes))))
    while stack:
        index = stack[-1]
        if index not in entered:
            entered.add(index)
            needed = (producer.get(name, index) for name in names_read(nodes[index]))
            stack += [earlier for earlier in needed if earlier not in entered]
        elif stack.pop() not in placed:
            placed.add(index)
            ordered.append(nodes[index])
    return ordered


def names_read(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for body in subgraphs(node):
        own = {name for inner in body.node for name in inner.output}
        own.update(value.name for value in body.input)
        yield from (name for inner in body.node for name in names_read(inner) if name not in own)


def constant_of(node: NodeProto) -> TensorProto | None:
    """The value of a Constant node, if it is a dense array of numbers."""
    for name, value in attributes(node).items():
        if isinstance(value, TensorProto):
            return value
        if name.startswith(("value_int", "value_float")):
            dtype = np.int64 if name.startswith("value_int") else np.float32
            return onnx.numpy_helper.from_array(np.array(value, dtype))
    return None


def plain_domain(domain: str) -> str:
    """The name of a domain. The standard one has two spellings, of which "" is kept."""
    return "" if domain == "ai.onnx" else domain


def opsets(model: onnx.ModelProto) -> dict[str, int]:
    """The version of each domain, by its plain name."""
    return {plain_domain(entry.domain): entry.version for entry in model.opset_import}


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


def mend_text(message: Message) -> None:
    """Spell out as text, in place, each name that is not UTF-8.

    Protobuf hands those back as bytes.
    """
    for field, value in message.ListFields():
        if field.type == field.TYPE_MESSAGE:
            for inner in (value,) if isinstance(value, Message) else value:
                mend_text(inner)
        elif field.type == field.TYPE_STRING and not isinstance(value, str):
            if isinstance(value, bytes):
                setattr(message, field.name, _as_text(value))
            elif bytes in map(type, value):
                value[:] = [_as_text(each) for each in value]


def _as_text(value: str | bytes) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else value


def numpy_type(element_type: int) -> np.dtype[Any]:
    """The numpy type of an ONNX element type.

    Raises `KeyError` for a type that the onnx package does not know.
    """
    return onnx.helper.tensor_dtype_to_np_dtype(element_type)


def type_name(element_type: int) -> str:
    """The name of an ONNX element type, as `frame.Tensor.dtype` spells it."""
    if element_type == TensorProto.STRING:
        return "string"
    try:
        return numpy_type(element_type).name
    except KeyError:
        return "undefined"


def compute_type_of(dtype: str) -> str | None:
    """rocMLIR's spelling of a `type_name`. None for the types of indices, flags and text."""
    return _COMPUTE_TYPES.get(dtype.partition("_")[0])


def show_shape(shape: Sequence[object]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"
