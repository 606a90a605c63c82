"""The constraints that the graph puts on the values of each input.

An operator constrains an operand: Gather wants indices within its table. One pass from the outputs
to the inputs carries each constraint back through the steps that only move or shift values.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from onnxtop.profiler.model.graph.flat_graph import (
    ELEMENT,
    ENTER,
    ITERATION,
    MERGE,
    FlatGraph,
    Step,
)
from onnxtop.profiler.model.graph.protos import Shape, operators
from onnxtop.profiler.model.shapes.facts import UNKNOWN, Fact, Facts

TRIP_COUNT = 10
"""How many times a Loop runs when an input decides it."""
_RANGE_LENGTH = 128


@dataclass(frozen=True)
class Indices:
    """Calls for whole numbers in [low, high)."""

    low: int
    high: int
    reader: Step | None = None
    """A step that is certain to use every value as it is, so that larger ones are an error."""


@dataclass(frozen=True)
class Exactly:
    """Calls for these values, repeated to fill the tensor."""

    values: tuple[int, ...]


@dataclass(frozen=True)
class Positive:
    """Calls for numbers that are safe to divide by and to take the logarithm of."""


@dataclass(frozen=True)
class OneOf:
    """Calls for values among these categories, which are numbers or words."""

    values: tuple[int | str, ...]


@dataclass(frozen=True)
class Table:
    """The operand that a step looks indices up in: its slot, and the axis that is indexed."""

    slot: int
    axis: int


Constraint = Indices | Exactly | Positive | OneOf

_ZERO, _ONE = Exactly((0,)), Exactly((1,))
_FIRST_INDEX = Indices(0, 1)
_DIGITS = Indices(0, 10)
_INDEX_TYPES = ("int32", "int64", "undefined")

# Every value of the first input comes out, in order.
_RESHAPES = ("Cast", "CastLike", "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze", ENTER)
# Values that come out are values of the first input, or of any input.
_SELECT_FROM_FIRST = operators(
    """Abs ArrayFeatureExtractor Clip Compress ConcatFromSequence Expand Floor Gather GatherElements
    GatherND Mod OptionalGetElement Pad ReduceMax ReduceMin Round SequenceAt Slice Split
    SplitToSequence Tile Transpose Unique"""
) | {ELEMENT}
_SELECT_FROM_ANY = ("Concat", "Max", "Min", "SequenceConstruct", MERGE)

# (operator, slot of the indices) -> (slot of the table, its axis or the attribute that names it)
_TABLES: dict[tuple[str, int], tuple[int, int | str]] = {
    ("Gather", 1): (0, "axis"),
    ("GatherElements", 1): (0, "axis"),
    ("GatherBlockQuantized", 1): (0, "gather_axis"),
    ("Scatter", 1): (0, "axis"),
    ("ScatterElements", 1): (0, "axis"),
    ("ArrayFeatureExtractor", 1): (0, -1),
    ("NegativeLogLikelihoodLoss", 1): (0, 1),
    ("SoftmaxCrossEntropyLoss", 1): (0, 1),
    ("RoiAlign", 2): (0, 0),
    ("EmbedLayerNormalization", 0): (2, 0),
    ("EmbedLayerNormalization", 1): (4, 0),
    ("EmbedLayerNormalization", 8): (3, 0),
    ("QEmbedLayerNormalization", 0): (2, 0),
    ("QEmbedLayerNormalization", 1): (4, 0),
    ("RotaryEmbedding", 1): (2, 0),
    ("RotaryEmbedding", 3): (1, 0),
}
_BY_SLOT: dict[tuple[str, int], Constraint] = {
    **dict.fromkeys([("Log", 0), ("Sqrt", 0), ("Reciprocal", 0), ("Pow", 0)], Positive()),
    **dict.fromkeys([("Div", 1), ("Mod", 1), ("BatchNormalization", 4)], Positive()),
    **dict.fromkeys([("QuantizeLinear", 1), ("DequantizeLinear", 1)], Positive()),
    **dict.fromkeys([("SequenceAt", 1), ("SequenceErase", 1), ("SequenceInsert", 2)], _ZERO),
    **dict.fromkeys([("Pad", 1), ("CumSum", 1), ("Range", 0), ("Slice", 1), ("Clip", 1)], _ZERO),
    **dict.fromkeys([("Dropout", 1), ("Dropout", 2), ("MaxUnpool", 1), ("Trilu", 1)], _ZERO),
    **dict.fromkeys([("Range", 2), ("Slice", 4), ("Tile", 1), ("TopK", 1), ("Clip", 2)], _ONE),
    **dict.fromkeys([("Resize", 2), ("Upsample", 1), ("If", 0), ("Loop", 1)], _ONE),
    ("RoiAlign", 1): Positive(),  # a box that is far inside out overflows its sampling grid
    ("Loop", 0): Exactly((TRIP_COUNT,)),
    ("OneHot", 0): Indices(0, 2),
    ("OneHot", 1): Exactly((2,)),
    ("Range", 1): Exactly((_RANGE_LENGTH,)),
    ("Slice", 2): Exactly((2**31 - 1,)),
}
_CATEGORIES = {"CategoryMapper": "cats", "LabelEncoder": "keys", "OneHotEncoder": "cats"}
_AXES_SLOTS = {"Slice": 3, "Unsqueeze": 1, "Pad": 3}


def find_constraints(flat_graph: FlatGraph, facts: Facts) -> dict[str, Constraint]:
    """Find the constraint on each value that has one, by the value's name."""
    constraints: dict[str, Constraint] = {}
    for step in reversed(flat_graph.steps):
        given = [facts[name] for name in step.inputs]
        results = [facts[name] for name in step.outputs]
        onward = [constraints[name] for name in step.outputs if name in constraints]
        for slot, name in enumerate(step.inputs):
            if not name or name in flat_graph.constants:
                continue
            carried = (_carry_back(constraint, step, slot, given) for constraint in onward)
            for constraint in (_own_constraint(step, slot, given, results), *carried):
                if constraint is not None:
                    constraints[name] = (
                        _combine(constraints[name], constraint)
                        if name in constraints
                        else constraint
                    )
    return constraints


def table_indexed(step: Step, slot: int) -> Table | None:
    """The operand that the one in this slot holds indices into, if there is one."""
    if (step.op, slot) not in _TABLES:
        return None
    table, axis = _TABLES[step.op, slot]
    return Table(table, step.attributes.get(axis, 0) if isinstance(axis, str) else axis)


def _combine(first: Constraint, second: Constraint) -> Constraint:
    """One constraint for a value that has two. It meets both, as far as that can be."""
    match first, second:
        case Indices(), Indices():
            tighter = min(first, second, key=lambda indices: indices.high)
            return replace(tighter, low=min(max(first.low, second.low), tighter.high - 1))
        case Exactly(), Exactly():
            return min(first, second, key=lambda exactly: exactly.values)
        case (Exactly(values), Indices(low, high)) | (Indices(low, high), Exactly(values)):
            return Exactly(tuple(min(max(value, low), high - 1) for value in values))
        case OneOf(), OneOf():
            shared = set(second.values)
            return OneOf(tuple(value for value in first.values if value in shared) or first.values)
    return second if isinstance(first, Positive) else first


def _own_constraint(
    step: Step, slot: int, given: Sequence[Fact], results: Sequence[Fact]
) -> Constraint | None:
    """What a step itself needs of the operand in a slot, whatever reads its result."""
    if (table := table_indexed(step, slot)) and given[slot].dtype in _INDEX_TYPES:
        rows = _fact_at(given, table.slot).dim(table.axis)
        return Indices(0, rows, None if step.in_branch else step) if rows else _FIRST_INDEX
    if step.op in ("GatherND", "ScatterND") and slot == 1:
        first = step.attributes.get("batch_dims", 0)
        indexed = (given[0].dims or ())[first : first + (given[1].dim(-1) or 1)]
        return Indices(0, min((size or 1 for size in indexed), default=1))
    if step.op in _CATEGORIES:
        return _categories(step, given[0])
    if step.op in ("Cast", "CastLike") and slot == 0 and given[0].dtype == "string":
        return None if results and results[0].dtype == "string" else _DIGITS
    if step.op == "GroupQueryAttention" and slot in (5, 6):  # the last position, and the count
        past, present = _fact_at(given, 3).dim(2) or 0, _fact_at(results, 1).dim(2)
        # A cache that does not grow is a buffer, and the new tokens go within it.
        total = past if past and present == past else past + (given[0].dim(1) or 1)
        return Exactly((total - 1 if slot == 5 else total,))
    count = given[slot].size
    if slot == _AXES_SLOTS.get(step.op) or (step.op.startswith("Reduce") and slot == 1):
        return Exactly(tuple(range(min(count or 1, 64))))
    if slot > 0 and count and (shape := given[0].shape) is not None:
        values = _suitable_values(step, slot, shape, min(count, 64), given)
        if values:
            return Exactly(tuple(values))
    return _BY_SLOT.get((step.op, slot))


def _categories(step: Step, x: Fact) -> OneOf | None:
    kind = "strings" if x.dtype == "string" else "int64s"
    known = step.attributes.get(f"{_CATEGORIES[step.op]}_{kind}", ())
    values = [each.decode(errors="replace") if isinstance(each, bytes) else each for each in known]
    return OneOf(tuple(values)) if values else None


def _suitable_values(
    step: Step, slot: int, shape: Shape, count: int, given: Sequence[Fact]
) -> Sequence[int]:
    """Values for an operand of `count` elements that suit a first input of this shape, or none."""
    x = given[0]
    match step.op, slot:
        case ("Reshape", 1) | ("Resize", 3):
            padded = (1,) * (count - len(shape)) + shape
            return (*padded[: count - 1], math.prod(padded[count - 1 :]))
        case "Squeeze", 1:
            return [axis for axis, size in enumerate(shape) if size == 1]
        case "Split" | "SplitToSequence", 1:
            share, rest = divmod(x.dim(step.attributes.get("axis", 0)) or 0, count)
            return [share + rest] + [share] * (count - 1)
        case "LSTM" | "GRU" | "RNN", 4:
            return [x.dim(step.attributes.get("layout", 0)) or 1]
        case "ReverseSequence", 1:
            return [x.dim(step.attributes.get("time_axis", 0)) or 1]
    return ()


def _carry_back(
    constraint: Constraint, step: Step, slot: int, given: Sequence[Fact]
) -> Constraint | None:
    """What an input must be, so that the step's output meets a constraint."""
    if step.op in _RESHAPES:
        return constraint if slot == 0 else None
    selects = (
        step.op in _SELECT_FROM_ANY
        or (step.op in _SELECT_FROM_FIRST and slot == 0)
        or (step.op == "Where" and slot > 0)
    )
    match constraint:
        case Indices(low, high) if selects:
            return Indices(low, high)
        case Indices(_, high) if step.op == ITERATION or (step.op, slot) == ("Range", 1):
            return Exactly((high,))
        case Indices() if step.op in ("Add", "Sub", "Mul", "Div") and len(given) == 2:
            return _before_arithmetic(constraint, step.op, slot, given[1 - slot])
        case Exactly(values) if step.op == "Concat":
            start = sum(fact.size or 0 for fact in given[:slot])
            return Exactly(values[start : start + (given[slot].size or 1)] or values[-1:])
        case Positive() | OneOf() if selects:
            return constraint
    return None


def _before_arithmetic(result: Indices, op: str, slot: int, other: Fact) -> Constraint | None:
    """The constraint on one operand that keeps the result of `op` within these indices."""
    data = other.data
    if data is None or not data.size or not math.isfinite(data.sum()):
        return None if (op, slot) == ("Div", 1) else _FIRST_INDEX
    least, most = math.floor(data.min()), math.ceil(data.max())
    match op, slot:
        case "Add", _:
            low, high = max(result.low - least, 0), result.high - most
        case "Sub", 0:
            low, high = result.low + most, result.high + least
        case "Sub", 1:
            low, high = max(most - result.high + 1, 0), least - result.low + 1
        case "Mul", _ if least >= 0:
            low, high = min(result.low, 1), (result.high - 1) // max(most, 1) + 1
        case "Div", 0 if least > 0:
            low, high = result.low * most, result.high * least
        case _:
            return None if op == "Div" else _FIRST_INDEX
    return Indices(low, high) if low < high else _FIRST_INDEX


def _fact_at(given: Sequence[Fact], slot: int) -> Fact:
    return given[slot] if slot < len(given) else UNKNOWN
