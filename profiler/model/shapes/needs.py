"""The sizes that an operator needs of its operands, where ONNX's inference does not say."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnxtop.profiler.model.graph.flat_graph import Step
from onnxtop.profiler.model.shapes.facts import UNKNOWN, Fact
from onnxtop.profiler.model.shapes.layouts import STATE_SLOTS

CACHE_SLOTS = {"GroupQueryAttention": (3, 4), "MultiHeadAttention": (6, 7), "Attention": (4, 5)}
"""The inputs of a fused attention that hold its cache."""

_MAX_SLOTS = 8


class Mismatch(NamedTuple):
    """An axis of an operand that has one size, and must have another."""

    got: int
    wanted: int


def mismatches(step: Step, given: Sequence[Fact]) -> list[Mismatch]:
    """The axes of a step's operands that are known to have the wrong size."""
    operands = (*given, *[UNKNOWN] * _MAX_SLOTS)
    sizes = ((operands[slot].dim(axis), wanted) for slot, axis, wanted in _needs(step, operands))
    return [Mismatch(got, wanted) for got, wanted in sizes if got and wanted and got != wanted]


def _needs(step: Step, given: Sequence[Fact]) -> Iterator[tuple[int, int, int | None]]:
    """Each slot and axis whose size the other operands decide, with that size if it is known."""
    x, second, third = given[:3]
    match step.op:
        case "Conv" | "ConvInteger" | "FusedConv":
            yield 0, 1, (second.dim(1) or 0) * step.attributes.get("group", 1)
        case "ConvTranspose" | "BatchNormalization" | "InstanceNormalization":
            yield 0, 1, second.dim(0)
        case "Gemm" | "FusedGemm":
            inner = second.dim(bool(step.attributes.get("transB")))
            yield 0, not step.attributes.get("transA"), inner
        case "MatMulNBits" | "MatMulBnb4":
            yield 0, -1, step.attributes.get("K")
        case "DynamicQuantizeMatMul" | "MatMulIntegerToFloat":
            yield 0, -1, second.dim(-2)
        case "NonMaxSuppression":
            yield 1, 2, x.dim(1)  # a score for each box
        case "Squeeze" if second.data is not None:
            yield from ((0, int(axis), 1) for axis in second.data.flat)
        case "LSTM" | "GRU" | "RNN":
            batch_first = bool(step.attributes.get("layout"))
            yield 0, -1, second.dim(2)
            for slot in STATE_SLOTS:
                yield slot, not batch_first, x.dim(not batch_first)
                yield slot, batch_first, third.dim(0)
                yield slot, 2, third.dim(2)
        case "GroupQueryAttention" | "MultiHeadAttention" if len(x.dims or ()) == 3:
            yield from _cache_needs(step, x)


def _cache_needs(step: Step, query: Fact) -> Iterator[tuple[int, int, int | None]]:
    heads = step.attributes.get("num_heads", 0)
    cached_heads = step.attributes.get("kv_num_heads", heads)
    in_query = heads if step.input(1) else heads + 2 * cached_heads  # or all three are packed in it
    keys, values = CACHE_SLOTS[step.op]
    head_size = (query.dim(2) or 0) // max(in_query, 1)
    yield from ((keys, 1, cached_heads), (values, 1, cached_heads), (keys, 3, head_size))
    if step.op == "GroupQueryAttention":  # elsewhere, values may have a size of their own
        yield values, 3, head_size
