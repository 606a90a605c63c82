"""The convolutions and matrix products within an operator, worked out from its shapes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnxtop.profiler.frame import Tensor
from onnxtop.profiler.model.graph.protos import Shape, operators

CONVOLUTIONS = operators(
    """Conv ConvInteger ConvTranspose ConvTransposeWithDynamicPads DeformConv FusedConv NhwcConv
    NhwcFusedConv QLinearConv"""
)
MATRIX_PRODUCTS = operators(
    """DynamicQuantizeMatMul FusedMatMul FusedMatMulActivation GemmFastGelu MatMul MatMulBnb4
    MatMulInteger MatMulInteger16 MatMulIntegerToFloat MatMulNBits QLinearMatMul TransposeMatMul"""
)
GEMMS = frozenset(("FusedGemm", "Gemm", "GemmFloat8", "QGemm"))
ATTENTIONS = frozenset(("Attention", "GroupQueryAttention", "MultiHeadAttention", "QAttention"))
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4, "DynamicQuantizeLSTM": 4}
WITH_PRODUCTS = CONVOLUTIONS | MATRIX_PRODUCTS | GEMMS | ATTENTIONS | {*GATES, "Einsum"}


@dataclass(frozen=True)
class Operation:
    """One call of an operator. Tensors are by slot, and None where absent or of unknown shape."""

    op: str
    domain: str
    attributes: Mapping[str, Any]
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor | None]

    def shape(self, slot: int) -> Shape:
        """The shape of the input in a slot. Raises `LookupError` if it is not known."""
        return _shape(self.inputs[slot])

    def has(self, slot: int) -> bool:
        """Whether the input in a slot is there, with a known shape."""
        return slot < len(self.inputs) and self.inputs[slot] is not None

    @property
    def result(self) -> Shape:
        """The shape of the first output. Raises `LookupError` if it is not known."""
        return _shape(self.outputs[0])

    @property
    def weight_slot(self) -> int:
        """The slot of the second operand.

        Quantised operators put the first operand's scale and zero point before it.
        """
        return 3 if self.op in ("QLinearConv", "QLinearMatMul", "QGemm") else 1


@dataclass(frozen=True)
class Convolution:
    """The sizes of a convolution. `size` and `output` are the spatial axes before and after it."""

    batch: int
    channels: int
    filters: int
    groups: int
    size: Shape
    kernel: Shape
    pads: tuple[tuple[int, int], ...]
    """The padding before and after, for each axis."""
    strides: Shape
    dilations: Shape
    output: Shape
    channels_last: bool = False
    transposed: bool = False

    @property
    def flops(self) -> int:
        places = self.batch * math.prod(self.size if self.transposed else self.output)
        return 2 * places * self.channels // self.groups * self.filters * math.prod(self.kernel)


@dataclass(frozen=True)
class MatrixProduct:
    """`g` products of (m x k) by (k x n)."""

    g: int
    m: int
    n: int
    k: int
    transposed_a: bool = False
    transposed_b: bool = False

    @property
    def flops(self) -> int:
        return 2 * self.g * self.m * self.n * self.k


@dataclass(frozen=True)
class Attention:
    """The sizes of an attention: how many queries and keys it has, and how wide a head is."""

    g: int
    """The batch times the heads."""
    queries: int
    keys: int
    key_size: int
    value_size: int

    @property
    def flops(self) -> int:
        """The FLOPs of its two products, with no discount for a causal mask."""
        return 2 * self.g * self.queries * self.keys * (self.key_size + self.value_size)


@dataclass(frozen=True)
class Recurrence:
    """The products of a recurrent layer, over all its steps."""

    flops: int


Product = Convolution | MatrixProduct | Attention | Recurrence


def products_of(operation: Operation) -> list[Product]:
    """List the products that an operator computes, with its main one last.

    Empty if it has none, or too little is known.
    """
    op = operation.op
    try:
        if op in CONVOLUTIONS:
            return [_convolution(operation)]
        if op in MATRIX_PRODUCTS or op in GEMMS:
            return [_matrix_product(operation)]
        if op in ATTENTIONS:
            return _attention(operation)
        if op in GATES:
            return [_recurrence(operation)]
        if op == "Einsum":
            return [_einsum(operation)]
    except (LookupError, ValueError, TypeError, ZeroDivisionError):
        pass
    return []


def _shape(tensor: Tensor | None) -> Shape:
    if tensor is None:
        raise LookupError
    return tensor.shape


def _convolution(operation: Operation) -> Convolution:
    settings = operation.attributes
    channels_last = bool(
        operation.op.startswith("Nhwc")
        or operation.domain.endswith("nhwc")
        or settings.get("channels_last")
    )
    if channels_last:
        (batch, *size, channels), (_, *output, filters) = operation.shape(0), operation.result
    else:
        (batch, channels, *size), (_, filters, *output) = operation.shape(0), operation.result
    if "kernel_shape" in settings:
        kernel = tuple(settings["kernel_shape"])
    else:
        weight = operation.shape(operation.weight_slot)
        kernel = weight[1:-1] if operation.op == "NhwcConv" else weight[2:]
    strides = tuple(settings.get("strides") or [1] * len(size))
    dilations = tuple(settings.get("dilations") or [1] * len(size))
    stated = settings.get("pads") or [0] * 2 * len(size)
    pads = []
    for axis, sizes in enumerate(zip(size, output, kernel, strides, dilations, strict=True)):
        length, result, taps, stride, dilation = sizes
        total = max((result - 1) * stride + (taps - 1) * dilation + 1 - length, 0)
        if settings.get("auto_pad", "").startswith("SAME"):
            before = (total + (settings["auto_pad"] == "SAME_LOWER")) // 2
            pads.append((before, total - before))
        else:
            pads.append((stated[axis], stated[axis + len(size)]))
    return Convolution(
        batch,
        channels,
        filters,
        settings.get("group") or 1,
        tuple(size),
        kernel,
        tuple(pads),
        strides,
        dilations,
        tuple(output),
        channels_last,
        transposed="Transpose" in operation.op,
    )


def _matrix_product(operation: Operation) -> MatrixProduct:
    a, result = operation.shape(0), operation.result
    transposed_a, transposed_b = (bool(operation.attributes.get(t)) for t in ("transA", "transB"))
    # The profile leaves out a weight that was packed, and only a matrix ever is.
    is_matrix = not operation.has(operation.weight_slot) or operation.op not in MATRIX_PRODUCTS
    is_packed = operation.op in ("MatMulNBits", "MatMulBnb4")
    b = (0, 0) if is_matrix or is_packed else operation.shape(operation.weight_slot)
    k = a[-1]
    if transposed_a and len(a) > 1:
        k = a[0] if operation.attributes.get("transBatchA") else a[-2]
    n = result[-1] if len(b) > 1 else 1
    rows = math.prod(result) // n
    m = rows
    if math.prod(b[:-2]) > 1:  # otherwise the batch folds into the rows
        m = result[-2] if len(a) > 1 else 1
    return MatrixProduct(rows // m, m, n, k, transposed_a, transposed_b or is_packed)


def _attention(operation: Operation) -> list[Product]:
    if not operation.domain.startswith("com.microsoft"):
        return [_standard_attention(operation)]
    heads = operation.attributes["num_heads"]
    batch, queries, hidden = operation.result
    head_size = hidden // heads
    if operation.op == "GroupQueryAttention":
        keys = queries + (operation.shape(3)[2] if operation.has(3) else 0)
        if len(operation.outputs) > 1 and (present := operation.outputs[1]):
            keys = present.shape[2]  # less than that sum, where the cache is updated in place
        return [Attention(batch * heads, queries, keys, head_size, head_size)]
    if operation.op == "MultiHeadAttention":
        query = operation.shape(0)
        key = operation.shape(1) if operation.has(1) else query
        keys = key[2 if len(key) == 4 else 1] + (operation.shape(6)[2] if operation.has(6) else 0)
        key_size = query[2] // heads if len(query) == 3 else query[-1]
        return [Attention(batch * heads, queries, keys, key_size, head_size)]
    widths = operation.attributes.get("qkv_hidden_sizes") or [hidden] * 3
    past = 8 if operation.op == "QAttention" else 4
    keys = queries + (operation.shape(past)[3] if operation.has(past) else 0)
    return [
        MatrixProduct(1, batch * queries, sum(widths), operation.shape(0)[-1]),
        Attention(batch * heads, queries, keys, widths[0] // heads, head_size),
    ]


def _standard_attention(operation: Operation) -> Attention:
    query, key, result = operation.shape(0), operation.shape(1), operation.result
    keys = key[-2] + (operation.shape(4)[2] if operation.has(4) else 0)
    if len(query) == 4:
        return Attention(query[0] * query[1], query[2], keys, query[3], result[3])
    heads = operation.attributes["q_num_heads"]
    return Attention(query[0] * heads, query[1], keys, query[2] // heads, result[2] // heads)


def _recurrence(operation: Operation) -> Recurrence:
    *steps, width = operation.shape(0)
    hidden = operation.attributes["hidden_size"]
    directions = 2 if operation.attributes.get("direction") == "bidirectional" else 1
    cells = math.prod(steps) * directions * GATES[operation.op] * hidden
    return Recurrence(2 * cells * (width + hidden))


def _einsum(operation: Operation) -> MatrixProduct:
    """An Einsum as a matrix product. Raises `ValueError` unless it multiplies two operands."""
    terms, arrow, result = operation.attributes["equation"].replace(" ", "").partition("->")
    left, right = (
        _index_sizes(term, operation.shape(slot)) for slot, term in enumerate(terms.split(","))
    )
    sizes = {index: max(left.get(index, 1), right.get(index, 1)) for index in left | right}
    shared = left.keys() & right.keys()
    summed = {i for i in shared if isinstance(i, str) and not (arrow and i in result)}

    def extent(indices: set[str | int]) -> int:
        return math.prod(sizes[index] for index in indices)

    m, n = extent(left.keys() - shared), extent(right.keys() - shared)
    return MatrixProduct(extent(shared - summed), m, n, extent(set(summed)))


def _index_sizes(term: str, shape: Shape) -> dict[str | int, int]:
    """The size of each index in one term of an Einsum.

    The axes under an ellipsis are numbered from the right, as they broadcast.
    """
    before, _, after = term.partition("...")
    covered = range(len(before) + len(after) - len(shape), 0)
    return dict(zip([*before, *covered, *after], shape, strict=True))
