"""Converting a model to fp16, for the providers that cannot do it themselves.

Each operator whose schema allows it is given fp16 operands. Casts appear only where a value passes
between such an operator and one that must stay in fp32, and at the model's inputs and outputs.
"""

import contextlib
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import onnx
import onnx.inliner
from onnx import GraphProto, NodeProto, SparseTensorProto, TensorProto, helper, shape_inference

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.fp16.signatures import Signature, find_signature
from onnxtop.profiler.model.fp16.weight_writer import WeightWriter
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import (
    all_graphs,
    attributes,
    constant_of,
    in_dependency_order,
    operators,
    opsets,
    sparse_constants,
    subgraphs,
)

FLOAT, HALF, UNDEFINED = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.UNDEFINED

# These lack fp16 kernels on the GPU, need the range of fp32, or state a type in an attribute.
_STAY_FP32 = operators(
    """Bernoulli CumSum DFT DequantizeLinear Det DynamicQuantizeMatMul EyeLike GridSample
    MatMulIntegerToFloat Multinomial OneHot OptionalGetElement QuantizeLinear RandomNormalLike
    RandomUniformLike Range RoiAlign STFT Unique"""
)
_FP32_SLOTS = {("Resize", 1), ("Resize", 2), ("Upsample", 1)}
_TAKE_EITHER = ("Cast", "Shape", "Size")
_CARRY_FP16 = ("If", "Loop", "Scan")
# fp16 holds whole numbers only up to 2048, and none above 65504. What these operators give, and
# plain arithmetic on it, stays in fp32. That also keeps quantised patterns fit for fusion.
_GIVE_FP32 = operators(
    "ConvInteger DequantizeLinear DynamicQuantizeLinear MatMulInteger Shape Size"
)
_PASS_ON_FP32 = operators(
    """Add Cast Ceil Concat Div Floor Gather Max Min Mul Pow Range ReduceProd Reshape Round Slice
    Sqrt Squeeze Sub Unsqueeze"""
)
FP16_SUFFIX = "/as_fp16"


def convert_to_fp16(model: Model, folder: Path, halved: Collection[str] = ()) -> Path:
    """Write the converted model into `folder`.

    Its inputs and outputs keep their names, and all but the `halved` ones their types.
    """
    if model.is_ort_format:
        raise InputError("--fp16 cannot convert an .ort file; name the .onnx that it was made from")
    source = model.proto
    if source.functions:
        source = onnx.inliner.inline_local_functions(source)
    with contextlib.suppress(shape_inference.InferenceError):  # it only adds to the known types
        source = shape_inference.infer_shapes(source)
    path = folder / "fp16.onnx"
    try:
        with WeightWriter(model.path.parent, folder / "fp16.weights") as weights:
            converter = _Converter(source.graph, opsets(source), weights, ChainMap())
            graph = converter.convert(lambda name: HALF if name in halved else FLOAT)
        _give_names_back(graph)
        converted = onnx.ModelProto(
            ir_version=max(source.ir_version, 4),  # before 4, every weight had to be an input
            opset_import=source.opset_import,
            functions=source.functions,
            graph=graph,
        )
        path.write_bytes(converted.SerializeToString())
    except OSError as error:
        raise InputError(
            f"cannot write the fp16 model to {folder}: {error.strerror}. "
            "Set TMPDIR to another folder"
        ) from None
    return path


@dataclass
class _Value:
    """A value of the source graph, and the forms that it has in the converted one."""

    name: str
    kind: int
    """Its element type in the source. UNDEFINED where that is not known, or it is no tensor."""
    graph: GraphProto
    """The converted graph that it belongs to."""
    made_as: int = FLOAT
    """The type that its producer gives it, if it is a float: FLOAT or HALF."""
    constant: TensorProto | SparseTensorProto | None = None
    needs_fp32: bool = False
    """Whether it comes of a size or of quantised numbers, and so is to stay in fp32."""
    copies: set[int] = field(default_factory=set)
    """The types in which it has been fetched so far."""

    def name_as(self, kind: int) -> str:
        return self.name + FP16_SUFFIX if (self.kind, kind) == (FLOAT, HALF) else self.name


class _Converter:
    """Converts one graph. A subgraph has a converter of its own, which sees the outer values."""

    def __init__(
        self,
        source: GraphProto,
        versions: Mapping[str, int],
        weights: WeightWriter,
        outer: ChainMap[str, _Value],
    ) -> None:
        self._source = source
        self._versions = versions
        self._weights = weights
        self._values = outer.new_child()
        self._graph = GraphProto(name=source.name)
        self._declared = {
            info.name: info.type.tensor_type.elem_type
            for info in (*source.value_info, *source.input, *source.output)
        }

    def convert(self, edge_type: Callable[[str], int]) -> GraphProto:
        """Build the converted graph, giving each fp32 input and output its `edge_type`."""
        for tensor in self._source.initializer:
            self._add_constant(tensor.name, tensor)
        sparse = dict(sparse_constants(self._source))
        for name, each in sparse.items():
            self._values[name] = _Value(name, each.values.data_type, self._graph, constant=each)
        for info in self._source.input:
            if info.name not in self._values.maps[0]:
                kind = edge_type(info.name)
                name = self._define(info.name, UNDEFINED, kind).name_as(kind)
                self._graph.input.append(_retyped(info, name))
        for node in in_dependency_order(self._source):
            if node.op_type == "Constant" and (constant := constant_of(node)) is not None:
                self._add_constant(node.output[0], constant)
            elif sparse.keys().isdisjoint(node.output):
                self._graph.node.append(self._converted(node))
        for info in self._source.output:
            self._graph.output.append(_retyped(info, self._fetch(info.name, edge_type(info.name))))
        return self._graph

    def _converted(self, source: NodeProto) -> NodeProto:
        node = NodeProto()
        node.CopyFrom(source)
        if subgraphs(node):
            return self._with_bodies(node)
        operands = [self._value(name) for name in node.input]
        signature = find_signature(node.domain, node.op_type, self._versions)
        bound = _bind(signature, operands)
        computed = [value for value in operands if value.name and value.constant is None]
        needs_fp32 = bool(computed) and all(value.needs_fp32 for value in computed)
        stays = node.op_type in _STAY_FP32 or signature.has_containers
        stays |= "Scatter" in node.op_type and attributes(node).get("reduction", "none") != "none"
        stays |= needs_fp32 and (node.op_type in _PASS_ON_FP32 or computed[0].kind == FLOAT)
        lowered = set() if stays else {v for v in signature.take_fp16 if bound.get(v) == FLOAT}

        for slot, value in enumerate(operands):
            to_fp16 = signature.input(slot) in lowered and (node.op_type, slot) not in _FP32_SLOTS
            taken = value.made_as if node.op_type in _TAKE_EITHER else HALF if to_fp16 else FLOAT
            node.input[slot] = self._fetch(value.name, taken)
        for slot, name in enumerate(source.output):
            variable = signature.output(slot)
            kind = bound.get(variable) or signature.fixed.get(variable, UNDEFINED)
            made_as: int = HALF if variable in lowered else FLOAT
            if node.op_type in ("Cast", "ConstantOfShape"):
                kind, made_as = self._restate_type(node, to_fp16=not stays)
            value = self._define(name, kind, made_as)
            value.needs_fp32 = node.op_type in _GIVE_FP32 or (
                needs_fp32 and node.op_type in _PASS_ON_FP32
            )
            node.output[slot] = name and value.name_as(made_as)
        return node

    def _restate_type(self, node: NodeProto, to_fp16: bool) -> tuple[int, int]:
        """Convert a node that has its result's type in an attribute.

        Returns that type in the source, and the type that the result is made as.
        """
        settings = attributes(node)
        value = settings.get("value", helper.make_tensor("", FLOAT, [1], [0]))
        kind = settings.get("to", value.data_type)
        if kind != FLOAT or not to_fp16:
            return kind, FLOAT
        del node.attribute[:]
        if node.op_type == "Cast":
            node.attribute.append(helper.make_attribute("to", HALF))
        else:
            node.attribute.append(helper.make_attribute("value", self._weights.as_fp16(value, "")))
        return FLOAT, HALF

    def _with_bodies(self, node: NodeProto) -> NodeProto:
        """Convert a node that has subgraphs, and the subgraphs too."""
        bodies = subgraphs(node)
        edges = [info for body in bodies for info in (*body.input, *body.output)]
        is_declared = all(info.type.WhichOneof("value") for info in edges)
        edge_type = HALF if node.op_type in _CARRY_FP16 and is_declared else FLOAT
        if edge_type == HALF:
            passed = zip(reversed(node.input), reversed(bodies[0].input), strict=False)
            for name, info in passed:
                self._value(name).kind = self._value(name).kind or info.type.tensor_type.elem_type
        kinds = [info.type.tensor_type.elem_type for info in bodies[0].output][-len(node.output) :]
        for body in bodies:
            converter = _Converter(body, self._versions, self._weights, self._values)
            body.CopyFrom(converter.convert(lambda _: edge_type))
        node.input[:] = [self._fetch(name, edge_type) for name in node.input]
        for slot, name in enumerate(node.output):
            kind = kinds[slot] if edge_type == HALF and slot < len(kinds) else UNDEFINED
            node.output[slot] = name and self._define(name, kind, edge_type).name_as(edge_type)
        return node

    def _add_constant(self, name: str, tensor: TensorProto) -> None:
        self._values[name] = _Value(name, tensor.data_type, self._graph, constant=tensor)

    def _define(self, name: str, kind: int, made_as: int) -> _Value:
        kind = kind or self._declared.get(name, UNDEFINED)
        value = _Value(name, kind, self._graph, made_as if kind == FLOAT else FLOAT)
        if name:
            self._values[name] = value
        return value

    def _value(self, name: str) -> _Value:
        return self._values.get(name) or _Value(name, UNDEFINED, self._graph)

    def _fetch(self, name: str, kind: int) -> str:
        """The name of a value in this type, if it is a float.

        The Cast or the weight that gives it that type is added on first use.
        """
        value = self._value(name)
        kind = kind if value.kind == FLOAT else FLOAT
        target = value.name_as(kind)
        if kind in value.copies:
            return target
        value.copies.add(kind)
        write = self._weights.as_fp16 if kind == HALF else self._weights.copied
        if isinstance(sparse := value.constant, SparseTensorProto):
            values, indices = write(sparse.values, target), self._weights.copied(sparse.indices, "")
            value.graph.sparse_initializer.add(values=values, indices=indices, dims=sparse.dims)
        elif isinstance(value.constant, TensorProto):
            value.graph.initializer.append(write(value.constant, target))
        elif kind != value.made_as:
            made = value.name_as(value.made_as)
            label = f"{name}_to_{'fp16' if kind == HALF else 'fp32'}"
            value.graph.node.append(helper.make_node("Cast", [made], [target], label, to=kind))
        return target


def _bind(signature: Signature, operands: list[_Value]) -> dict[str, int]:
    """The type of each type variable. An operand of unknown type learns it from its fellows."""
    bound = {signature.input(slot): v.kind for slot, v in enumerate(operands) if v.kind}
    bound.pop("", None)
    for slot, value in enumerate(operands):
        if value.name and not value.kind:
            value.kind = bound.get(signature.input(slot), UNDEFINED)
    return bound


def _give_names_back(graph: GraphProto) -> None:
    """Swap the names of each fp16 input or output and its fp32 form."""
    edges = [info.name for info in (*graph.input, *graph.output) if info.name.endswith(FP16_SUFFIX)]
    swaps = {name: name.removesuffix(FP16_SUFFIX) for name in edges}
    swaps |= {plain: name for name, plain in swaps.items()}
    for each in all_graphs(graph) if swaps else ():
        for info in (*each.input, *each.output):
            info.name = swaps.get(info.name, info.name)
        for node in each.node:
            node.input[:] = [swaps.get(name, name) for name in node.input]
            node.output[:] = [swaps.get(name, name) for name in node.output]


def _retyped(source: onnx.ValueInfoProto, name: str) -> onnx.ValueInfoProto:
    info = onnx.ValueInfoProto()
    info.CopyFrom(source)
    if name != source.name:
        info.name, info.type.tensor_type.elem_type = name, HALF
    return info
