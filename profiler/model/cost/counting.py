"""The arithmetic and memory traffic of an operator, counted from its shapes."""

import math
from collections import defaultdict
from collections.abc import Iterable

from onnxtop.profiler.frame import Node, Tensor
from onnxtop.profiler.model.cost.problems import find_problems, lowered_type
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import compute_type_of, operators
from onnxtop.profiler.model.inputs.making import Inputs
from onnxtop.profiler.model.shapes.products import WITH_PRODUCTS, Operation, products_of
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.units import byte_size

_ELEMENTWISE = operators(
    """Abs Add BiasAdd Ceil Clip Cos CumSum Div Elu Erf Exp FastGelu Floor Gelu HardSigmoid
    HardSwish LeakyRelu Log Mish Mod Mul Neg Pow PRelu QLinearAdd QLinearLeakyRelu QLinearMul
    QLinearSigmoid QuickGelu Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Sqrt Sub Tanh"""
)
# Operations for each element of the result. A function such as exp counts as one.
_FLOPS_PER_ELEMENT = {
    **dict.fromkeys(_ELEMENTWISE, 1),
    **dict.fromkeys(("BatchNormalization", "BiasGelu", "DequantizeLinear", "QuantizeLinear"), 2),
    **dict.fromkeys(("RMSNormalization", "SimplifiedLayerNormalization"), 4),
    **dict.fromkeys(("LogSoftmax", "QLinearSoftmax", "Softmax"), 5),
    **dict.fromkeys(("GroupNormalization", "InstanceNormalization", "LayerNormalization"), 7),
    "BiasSoftmax": 6,
    "SkipLayerNormalization": 8,
    "SkipSimplifiedLayerNormalization": 5,
}
_TAKE_ANY_NUMBER = ("Max", "Mean", "Min", "Sum")
_QUANTISE_THEIR_INPUT = ("DynamicQuantizeLSTM", "DynamicQuantizeMatMul")
_INT8_ACCURACY_LEVEL = 4

_MOVE_NOTHING = ("Flatten", "Identity", "Reshape", "Shape", "Size", "Squeeze", "Unsqueeze")
_READ_WHAT_THEY_WRITE = ("Gather", "GatherElements", "GatherND", "Slice")
_CONTROL_FLOW = ("If", "Loop", "Scan", "SequenceMap")  # their bodies are counted
_TABLE_SLOTS = {"EmbedLayerNormalization": (2, 3, 4), "QEmbedLayerNormalization": (2, 3, 4)}


def flops(operation: Operation) -> float | None:
    """Count an operator's arithmetic. None if it only moves data, or its work is not known."""
    op = operation.op
    if op in WITH_PRODUCTS:
        products = products_of(operation)
        return float(sum(product.flops for product in products)) if products else None
    try:
        if op.startswith("Reduce") or "Global" in op:
            return float(math.prod(operation.shape(0)))
        size = float(math.prod(operation.result))
        if op.endswith("Pool"):
            return size * float(math.prod(operation.attributes["kernel_shape"]))
        return size * (
            len(operation.inputs) - 1 if op in _TAKE_ANY_NUMBER else _FLOPS_PER_ELEMENT[op]
        )
    except (LookupError, TypeError):
        return None


def bytes_moved(operation: Operation) -> int | None:
    """An operator's least memory traffic: each operand read once, and each result written once."""
    op, inputs = operation.op, operation.inputs
    if op in _MOVE_NOTHING:
        return 0
    if op in _CONTROL_FLOW or not any(operation.outputs):
        return None
    written = _bytes(operation.outputs)
    if op in _READ_WHAT_THEY_WRITE:
        return 2 * written + _bytes(inputs[1:])
    if op == "GatherBlockQuantized":
        packed = math.prod(operation.result) * int(operation.attributes.get("bits", 4)) // 8
        return written + packed + _bytes(inputs[1:2])
    rows = math.prod(operation.result) if op in _TABLE_SLOTS else 0
    return written + _bytes(
        Tensor(tensor.dtype, (rows,)) if tensor and slot in _TABLE_SLOTS.get(op, ()) else tensor
        for slot, tensor in enumerate(inputs)
    )


def compute_type(operation: Operation, *, on_cpu: bool) -> str | None:
    """The type of an executed operator's arithmetic, or of the data that it moves."""
    op = operation.op
    level = operation.attributes.get("accuracy_level")
    if op in _QUANTISE_THEIR_INPUT or (on_cpu and level == _INT8_ACCURACY_LEVEL):
        return "i8"
    if op in _MOVE_NOTHING or op in _CONTROL_FLOW or op.startswith("Memcpy"):
        return None
    tensors = [*operation.inputs[:1], *operation.outputs[:1]]
    if op == "DequantizeLinear":
        tensors.reverse()
    return next(filter(None, (compute_type_of(t.dtype) for t in tensors if t)), None)


def flops_by_type(
    model: Model, inputs: Inputs, settings: RunSettings, on_cpu: Iterable[Node] = ()
) -> dict[str, float]:
    """Total the model's FLOPs for each compute type.

    It counts the convolutions and matrix products whose shapes the graph tells, each once.
    Those `on_cpu` keep their own type, whatever the precision flags say.
    """
    totals: defaultdict[str, float] = defaultdict(float)
    for problem in find_problems(model, inputs, settings):
        if problem.product is not None and not problem.is_pattern:
            totals[problem.compute_type] += problem.product.flops
    for node in on_cpu:
        if node.op_type in WITH_PRODUCTS and node.flops and node.compute_type:
            lowered = lowered_type(node.compute_type, settings)
            totals[lowered] -= min(node.flops, totals[lowered])
            totals[node.compute_type] += node.flops
    return {name: total for name, total in totals.items() if total}


def _bytes(tensors: Iterable[Tensor | None]) -> int:
    return sum(byte_size(tensor.dtype, tensor.shape) for tensor in tensors if tensor)
