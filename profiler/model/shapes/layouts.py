"""Which axes of an input are its batch, channels and picture, going by the operator that it feeds.

Names do not always tell: `[480, 640, 3]` is one picture, and `[35, 4]` may be four sentences.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onnx import TensorProto, numpy_helper

from onnxtop.profiler.model.graph.flat_graph import ENTER, FlatGraph, Step
from onnxtop.profiler.model.graph.protos import operators
from onnxtop.profiler.model.graph.weights import is_external

RECURRENT = ("LSTM", "GRU", "RNN")
STATE_SLOTS = (5, 6)
"""The inputs of a recurrent layer that hold its first state."""

_CONVOLUTIONS = operators("Conv ConvInteger ConvTranspose FusedConv QLinearConv")
_KEEP_AXES = operators(
    """Cast Clip DequantizeLinear Dropout DynamicQuantizeLinear Identity Pad QuantizeLinear Relu
    Resize Slice"""
) | {ENTER}
_INTEGERS = (TensorProto.INT32, TensorProto.INT64)
_WITH_CONSTANT = ("Add", "Div", "MatMul", "Mul", "Sub")

_AxisOrder = tuple[int | None, ...]
"""For each axis of a value, the input's axis that it came from. None for one that was added."""


class Layout(NamedTuple):
    """Which axes of an input are its batch, its channels, and its picture's height and width."""

    batch: int | None
    """The batch axis, or None where the graph adds it itself."""
    channels: int | None = None
    picture: _AxisOrder = ()


def find_layout(flat_graph: FlatGraph, name: str, rank: int) -> Layout | None:
    """Read an input's layout from the convolution or recurrent layer that it feeds.

    None unless it reaches one with its axes intact.
    """
    for step, slot, order in _follow_axes(flat_graph, name, rank):
        if step.op in RECURRENT and slot in (0, *STATE_SLOTS) and len(order) == 3:
            return Layout(order[0 if step.attributes.get("layout") else 1])
        if step.op in _CONVOLUTIONS and slot == 0 and len(order) > 2:
            return Layout(order[0], order[1], order[2:] if len(order) == 4 else ())
    return None


def readers(flat_graph: FlatGraph, name: str) -> Iterator[tuple[Step, int]]:
    """The steps that read an input with its shape unchanged, each with its slot."""
    names = {name}
    pending = [name]
    while pending:
        for step, slot in flat_graph.consumers(pending.pop()):
            if step.op in ("Identity", "Cast", ENTER):
                pending += set(step.outputs) - names
                names.update(step.outputs)
            else:
                yield step, slot


def unbatched_detections(flat_graph: FlatGraph, ranks: Mapping[str, int]) -> set[str]:
    """The inputs that list one picture's boxes and scores, to which the graph adds a batch axis."""
    found: set[str] = set()
    for step in flat_graph.steps:
        if step.op == "NonMaxSuppression" and any(
            _has_added_batch(flat_graph, n) for n in step.inputs[:2]
        ):
            reaching = ranks.keys() & flat_graph.sources(step)
            # Otherwise a network makes the boxes, and may be suppressing a whole batch's at once.
            if all(ranks[name] <= 2 for name in reaching):
                found |= reaching
    return found


def _has_added_batch(flat_graph: FlatGraph, name: str) -> bool:
    step = flat_graph.behind(name, ("Cast", "Identity", "Sigmoid", "Transpose"))
    if step is None:
        return False
    operand = stored_integers(flat_graph, step, 1, "axes")
    if step.op == "Unsqueeze":
        return not {0, -3}.isdisjoint(operand)
    return step.op == "Reshape" and operand[:1] == [1]


def _follow_axes(
    flat_graph: FlatGraph, name: str, rank: int
) -> Iterator[tuple[Step, int, _AxisOrder]]:
    """Follow an input's axes to the steps where they can go no further, the nearest first."""
    reached: list[tuple[str, _AxisOrder]] = [(name, tuple(range(rank)))]
    seen = {name}
    for value, order in reached:  # grows as it goes
        for step, slot in flat_graph.consumers(value):
            after = _order_after(flat_graph, step, slot, order)
            if after is None:
                yield step, slot, order
            elif step.outputs and step.outputs[0] not in seen:
                seen.add(step.outputs[0])
                reached.append((step.outputs[0], after))


def _order_after(
    flat_graph: FlatGraph, step: Step, slot: int, order: _AxisOrder
) -> _AxisOrder | None:
    other = flat_graph.constants.get(step.input(int(slot == 0)))
    match step.op, slot:
        case op, 0 if op in _KEEP_AXES:
            return order
        case op, _ if op in _WITH_CONSTANT and other is not None:
            return (None,) * (len(other.dims) - len(order)) + order
        case "Gather", 1 if other is not None and not step.attributes.get("axis"):
            return order + (None,) * (len(other.dims) - 1)
        case "Gather", 0 if other is not None and not other.dims and order:
            dropped = step.attributes.get("axis", 0) % len(order)
            return order[:dropped] + order[dropped + 1 :]
        case "Transpose", 0:
            moves = step.attributes.get("perm") or range(len(order))[::-1]
            if sorted(moves) == list(range(len(order))):
                return tuple(order[axis] for axis in moves)
        case "Unsqueeze", 0 if axes := stored_integers(flat_graph, step, 1, "axes"):
            rank, rest = len(order) + len(axes), iter(order)
            added = {axis % rank for axis in axes}
            return tuple(None if axis in added else next(rest, None) for axis in range(rank))
    return None


def stored_integers(flat_graph: FlatGraph, step: Step, slot: int, attribute: str = "") -> list[int]:
    """The values of a constant operand, which old opsets have as an attribute.

    Empty if they are not known.
    """
    stored = flat_graph.constants.get(step.input(slot))
    if stored is None or is_external(stored) or stored.data_type not in _INTEGERS:
        return list(step.attributes.get(attribute, ()))
    try:
        return [int(number) for number in numpy_helper.to_array(stored).flat]
    except ValueError:  # it is damaged, which the runtime will report
        return []
