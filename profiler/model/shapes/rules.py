"""What ONNX's shape inference lacks: ONNX Runtime's own operators, and a few checks."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from onnx import NodeProto, TensorProto

from onnxtop.profiler.model.graph.flat_graph import (
    ELEMENT,
    ENTER,
    ITERATION,
    MERGE,
    FlatGraph,
    Step,
)
from onnxtop.profiler.model.graph.protos import operators, plain_domain
from onnxtop.profiler.model.shapes.facts import UNKNOWN, Fact, Facts

# ONNX Runtime's operators that shape their result as a standard one does: its name and version,
# and how many of the inputs it shares.
_STANDARD_TWINS = {
    "FusedConv": ("Conv", 11, 3),
    "FusedGemm": ("Gemm", 13, 3),
    "QuantizeLinear": ("QuantizeLinear", 21, 3),
    "DequantizeLinear": ("DequantizeLinear", 21, 3),
}
_KEEP_SHAPE = operators(
    """BiasAdd BiasGelu BiasSoftmax FastGelu Gelu GroupNorm Identity LayerNormalization MoE
    QLinearLeakyRelu QLinearSigmoid QLinearSoftmax QMoE QuickGelu RotaryEmbedding
    SimplifiedLayerNormalization SkipGroupNorm"""
)
_KEEP_VALUES = ("Cast", "Expand", "Identity", "Reshape", "Unsqueeze")


def known_outputs(step: Step, given: Sequence[Fact]) -> Sequence[Fact] | None:
    """The facts of a step's outputs, or None if ONNX is to be asked."""
    if not given:
        return None
    x = given[0]
    if step.op in (ENTER, ITERATION, ELEMENT, MERGE):
        return [_across_subgraph(step, given)]
    if step.op in _KEEP_SHAPE:
        return [x if step.op == "Identity" else Fact(x.type)]
    if step.op in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"):
        return [Fact(x.type), UNKNOWN, UNKNOWN, Fact(x.type)]
    if step.op == "Shape" and x.dims is not None:
        dims = x.dims[step.attributes.get("start", 0) : step.attributes.get("end")]
        return None if None in dims else [Fact.of(np.array(dims, np.int64))]
    if step.op == "Size" and x.size is not None and x.size < 2**63:
        return [Fact.of(np.array(x.size, np.int64))]
    if step.node.domain.startswith("com.microsoft") and step.op not in _STANDARD_TWINS:
        try:
            return [_contrib_output(step, given)]
        except (LookupError, TypeError, ValueError, ZeroDivisionError):  # too little is known
            return ()
    return None


def standard_node(step: Step, opsets: Mapping[str, int]) -> tuple[NodeProto, int]:
    """The step as a node that ONNX knows, with values named by slot, and its opset version."""
    domain = plain_domain(step.node.domain)
    op, opset, count = step.op, opsets.get(domain, 1), len(step.inputs)
    if domain == "com.microsoft":
        domain, (op, opset, count) = "", _STANDARD_TWINS[op]
    node = NodeProto(
        op_type=op,
        domain=domain,
        input=[name and f"in{slot}" for slot, name in enumerate(step.inputs[:count])],
        output=[f"out{slot}" for slot in range(len(step.outputs))],
        attribute=[a for a in step.node.attribute if op == step.op or "activation" not in a.name],
    )
    return node, opset


def standard_inputs(step: Step, given: list[Fact]) -> list[Fact]:
    """The facts of a step's inputs as ONNX expects them: an STFT's signal gains a last axis.

    ONNX Runtime takes a signal with none, as PyTorch exports it, and ONNX does not.
    """
    if step.op == "STFT" and given and len(dims := given[0].dims or ()) == 2:
        return [Fact.tensor(given[0].element_type, (*dims, 1)), *given[1:]]
    return given


def is_too_short(step: Step, given: Sequence[Fact]) -> bool:
    """Whether an axis is shorter than the window that slides over it, or than its reflection."""
    x, second, third, fourth = (*given, *[UNKNOWN] * 4)[:4]
    if not x.dims:
        return False
    settings, needs = step.attributes, dict[int, int]()
    match step.op:
        case "STFT":
            needs[1] = third.dim(0) or max(_integers(fourth), default=0)  # its window, or its frame
        case "Pad" if settings.get("mode") == "reflect":
            pads = _integers(second) or settings.get("pads", ())
            axes = _integers(fourth) if step.input(3) else range(len(x.dims))
            for axis, *both in zip(axes, pads, pads[len(axes) :], strict=False):
                needs[axis] = max(both) + 1 if max(both) > 0 else 0
        case "Conv" | "ConvInteger" | "FusedConv" if "SAME" not in settings.get("auto_pad", ""):
            kernel = (second.shape or ())[2:]
            dilations = settings.get("dilations") or [1] * len(kernel)
            for axis, (size, dilation) in enumerate(zip(kernel, dilations, strict=False)):
                padding = sum(settings.get("pads", ())[axis :: len(kernel)])
                needs[2 + axis] = (size - 1) * dilation + 1 - padding
    return any((x.dim(axis) or need) < need for axis, need in needs.items())


def _integers(fact: Fact) -> list[int]:
    if fact.data is None or fact.data.dtype.kind != "i":
        return []
    return [int(number) for number in fact.data.flat]


def fits(step: Step, given: Sequence[Fact], results: Sequence[Fact]) -> bool:
    """Whether a runtime would take a step's sizes.

    ONNX's inference lets through some that a runtime refuses.
    """
    if is_too_short(step, given):
        return False
    if not (given and results and (x := given[0].shape) and (y := results[0].shape) is not None):
        return True
    match step.op:
        case "Conv" | "ConvInteger" | "FusedConv" | "MaxPool" | "AveragePool":
            return min(y) > 0
        case "Reshape" | "SpaceToDepth" | "DepthToSpace":
            return math.prod(x) == math.prod(y)
    return min(y, default=0) >= 0


def counts_past_table(step: Step, flat_graph: FlatGraph, facts: Facts) -> bool:
    """Whether a step looks up more positions, counted by a Range, than its table has."""
    if step.op != "Gather":
        return False
    source = flat_graph.behind(step.input(1), _KEEP_VALUES)
    rows = facts[step.input(0)].dim(step.attributes.get("axis", 0))
    if source is None or source.op != "Range" or rows is None:
        return False
    start, stride = (facts[source.input(slot)].data for slot in (0, 2))
    count = facts[source.outputs[0]].size
    if start is None or stride is None or not count:
        return False
    return bool((start + (count - 1) * stride >= rows).any())


def _across_subgraph(step: Step, given: Sequence[Fact]) -> Fact:
    x = given[0]
    if step.op == ENTER:
        return Fact(x.type)
    if step.op == ITERATION:
        return Fact.tensor(TensorProto.INT64, ())
    if step.op == MERGE:
        agree = all(other.dims == x.dims for other in given)
        return Fact(x.type) if agree or not x.element_type else Fact.tensor(x.element_type, None)
    if x.type.HasField("sequence_type"):
        return Fact(x.type.sequence_type.elem_type)
    scans_first_axis = step.node.op_type == "Scan" and not any(
        step.attributes.get("scan_input_axes", ())
    )
    return Fact.tensor(x.element_type, x.dims[1:]) if x.dims and scans_first_axis else UNKNOWN


def _contrib_output(step: Step, given: Sequence[Fact]) -> Fact:
    """The first output of one of ONNX Runtime's own operators."""
    x, settings = given[0], step.attributes
    if not x.dims:
        return UNKNOWN
    *rows, width = x.dims
    match step.op:
        case "MatMulNBits" | "MatMulBnb4":
            return Fact.tensor(x.element_type, (*rows, settings["N"]))
        case "DynamicQuantizeMatMul" | "MatMulIntegerToFloat":
            return Fact.tensor(given[2].element_type, (*rows, given[1].dim(-1)))
        case "FusedMatMul":
            height = width if settings.get("transA") else x.dim(-2)
            columns = given[1].dim(-2 if settings.get("transB") else -1)
            return Fact.tensor(x.element_type, (*x.dims[:-2], height, columns))
        case "Attention" | "QAttention":
            hidden = settings.get("qkv_hidden_sizes", [(given[1].dim(1) or 0) // 3])[-1]
            return Fact.tensor(given[2].element_type or x.element_type, (*rows, hidden or None))
        case "MultiHeadAttention" if len(rows) == 2:
            return Fact(x.type)
        case "GroupQueryAttention":
            heads = settings["num_heads"]
            packed_heads = heads if step.input(1) else heads + 2 * settings["kv_num_heads"]
            return Fact.tensor(x.element_type, (*rows, width and width // packed_heads * heads))
        case "EmbedLayerNormalization":
            return Fact.tensor(given[2].element_type, (*x.dims, given[2].dim(1)))
        case "GatherBlockQuantized" if given[1].dims is not None:
            per_byte = 8 // settings.get("bits", 4) if x.dtype == "uint8" else 1
            return Fact.tensor(given[2].element_type, (*given[1].dims, width and width * per_byte))
        case "QLinearAdd" | "QLinearMul" if x.shape and given[3].shape is not None:
            return Fact.tensor(x.element_type, np.broadcast_shapes(x.shape, given[3].shape))
        case "QLinearGlobalAveragePool" if not settings.get("channels_last"):
            return Fact.tensor(x.element_type, (*x.dims[:2], *[1] * (len(x.dims) - 2)))
    return UNKNOWN
