"""Reading a model file, or saying why it is not one."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import onnx

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.graph import lazy_reader
from onnxtop.profiler.model.graph.flat_graph import FlatGraph
from onnxtop.profiler.model.graph.limits import MAX_FILE_BYTES, refuse_past_limits
from onnxtop.profiler.model.graph.ort_format import read_ort_format
from onnxtop.profiler.model.graph.protos import (
    all_nodes,
    all_tensors,
    mend_text,
    opsets,
    plain_domain,
    subgraphs,
    type_name,
)
from onnxtop.profiler.model.graph.weights import (
    LFS_POINTER,
    linked_folder,
    needed_bytes,
    path_beside_weights,
    weight_files,
)

_ORT_MAGIC = b"ORTM"
_OTHER_FORMATS = {
    LFS_POINTER: "a Git LFS pointer, not the model itself; run 'git lfs pull'",
    b"/annex/objects/": "a git-annex pointer, not the model itself; run 'git annex get'",
    b"<": "a web page, not a model; download the raw file",
    b"PK\x03\x04": "a zip archive (a PyTorch checkpoint?), not an ONNX model",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\x85\xa7version": "a MIGraphX program; name the .onnx file that it was made from",
    b"GGUF": "a GGUF file, not an ONNX model",
    b"\x89HDF": "an HDF5 file, not an ONNX model",
}
_PRECISIONS = {
    "float64": "fp64",
    "float32": "fp32",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float8": "fp8",
    "float4": "fp4",
    "int8": "int8",
    "uint8": "int8",
    "int4": "int4",
    "uint4": "int4",
}


@dataclass(frozen=True, eq=False)
class Model:
    """A model as read from its file: the graph, and where its weights are."""

    path: Path
    proto: onnx.ModelProto
    """The model without the data of its large tensors: see `weights.read_tensor`.

    Never modify it.
    """
    files: tuple[Path, ...]
    """The model file, then its external weights."""
    is_ort_format: bool = False

    @cached_property
    def inputs(self) -> dict[str, onnx.ValueInfoProto]:
        """The inputs that must be fed. Old exporters list the weights as inputs too."""
        graph = self.proto.graph
        stored = {tensor.name for tensor in graph.initializer}
        stored |= {tensor.values.name for tensor in graph.sparse_initializer}
        return {value.name: value for value in graph.input if value.name not in stored}

    @cached_property
    def weights_folder(self) -> Path | None:
        """Where its weights really are, if links lead there from the model's folder.

        ONNX Runtime follows such links only when it is told the folder.
        """
        return linked_folder(self.path, self.files[1:])

    @cached_property
    def flat_graph(self) -> FlatGraph:
        return FlatGraph(self.proto)

    def inputs_behind(self, value: str) -> list[str]:
        """The inputs that a value comes of, the nearest first. One that is stored has none."""
        step = self.flat_graph.producer.get(value)
        sources = self.flat_graph.sources(step) if step else [value]
        return [name for name in sources if name in self.inputs]

    @cached_property
    def has_control_flow(self) -> bool:
        bodies = [self.proto.graph.node, *(function.node for function in self.proto.functions)]
        return any(subgraphs(node) for body in bodies for node in body)

    @cached_property
    def precision(self) -> str:
        """The type of most of the weights or, with no weights, of the inputs."""
        sizes: Counter[str] = Counter()
        for tensor, precision in self.weight_precisions():
            sizes[precision] += math.prod(tensor.dims)
        of_weights = [name for name, size in sizes.most_common() if size > 1]
        of_inputs = [_precision(value.type.tensor_type.elem_type) for value in self.inputs.values()]
        return next(filter(None, of_weights + of_inputs), "fp32")

    def weight_precisions(self) -> Iterator[tuple[onnx.TensorProto, str]]:
        """Each stored tensor of numbers, as against indices and flags, with its precision."""
        graph = self.proto.graph
        packed = {
            node.input[1]: f"int{attribute.i}"
            for node in all_nodes(graph)
            for attribute in node.attribute
            if node.op_type == "MatMulNBits" and attribute.name == "bits" and len(node.input) > 1
        }
        for tensor in all_tensors(graph):
            if precision := packed.get(tensor.name) or _precision(tensor.data_type):
                yield tensor, precision


def read_model(path: Path) -> Model:
    """Read the graph, in a time and memory that do not depend on the size of the weights."""
    try:
        if (head := _head(path))[4:8] == _ORT_MAGIC:
            return Model(path, read_ort_format(path), (path,), is_ort_format=True)
        proto = _parse(path, head)
        if (target := path_beside_weights(path, proto)) != path:
            return read_model(target)  # afresh, as large tensors refer to their file by its name
        return Model(path, proto, (path, *weight_files(path, proto)))
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from None


def weight_locations(path: Path) -> list[str]:
    """The files that a model needs beside it, which need not be there yet."""
    head = _head(path)
    return [] if head[4:8] == _ORT_MAGIC else list(needed_bytes(path, _parse(path, head)))


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(64)


def _parse(path: Path, head: bytes) -> onnx.ModelProto:
    if not head:
        raise InputError(f"{path} is empty")
    for magic, description in _OTHER_FORMATS.items():
        if head.lstrip().startswith(magic):
            raise InputError(f"{path} is {description}")
    if path.suffix == ".pb" and head[0] == 0x0A:  # the tag of a GraphDef's first node
        raise InputError(f"{path} looks like a TensorFlow graph; convert it with tf2onnx")
    starts_as_model = head[0] == 0x08  # the tag of ir_version, which every writer puts first
    size = path.stat().st_size
    if starts_as_model and size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over ONNX's limit of 2 GiB; save it with external weights")
    try:
        proto = lazy_reader.read_without_weights(path)
        refuse_past_limits(proto)
    except lazy_reader.TooComplexError as error:
        raise InputError(f"{path} has {error}, which is the limit") from None
    except lazy_reader.MalformedError as error:
        if not starts_as_model:
            raise InputError(f"{path} is not an ONNX model") from None
        if isinstance(error, lazy_reader.TruncatedError):
            raise InputError(f"{path} is cut short at {size:,} bytes; copy it again") from None
        raise InputError(f"{path} is damaged, or is not an ONNX model") from None
    if not proto.graph.output:
        raise InputError(f"{path} is not an ONNX model: it holds no graph with outputs")
    mend_text(proto)
    _refuse_mistyped_attributes(path, proto)
    return proto


def _refuse_mistyped_attributes(path: Path, proto: onnx.ModelProto) -> None:
    """Refuse a model in which an attribute has another type than its schema says.

    No runtime takes these, and all that reads the graph relies on their types.
    """
    versions = opsets(proto)
    for node in all_nodes(proto.graph):
        domain = plain_domain(node.domain)
        for attribute in node.attribute:
            expected = _attribute_types(domain, node.op_type, versions.get(domain, 1))
            if attribute.type not in (0, expected.get(attribute.name, attribute.type)):
                raise InputError(
                    f"{path} is invalid: attribute {attribute.name!r} of "
                    f"{node.op_type} {node.name!r} has the wrong type"
                )


@cache
def _attribute_types(domain: str, op: str, opset: int) -> dict[str, int]:
    if not (0 < opset < 2**31 and onnx.defs.has(op, opset, domain)):
        return {}
    attributes: dict[str, Any] = onnx.defs.get_schema(op, opset, domain).attributes
    return {name: int(attribute.type) for name, attribute in attributes.items()}


def _precision(element_type: int) -> str | None:
    return _PRECISIONS.get(type_name(element_type).partition("_")[0])
