"""Giving each launch of a traced run to the instruction that made it.

A code object launches exactly one kernel, of its own name. What lies between two of those belongs
to the library calls between them.
"""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.backends.amd.program.instructions import Instruction
from onnxtop.profiler.backends.compiled import MismatchError

# Kernels that a library runs around its main one.
_BEFORE = re.compile(r"Im[23]d2Col|SubTensorOpWithScalar|Cijk_(?!A)(?!.*PostGSU)")
_AFTER = re.compile(r"Col2Im|SubTensorOpWithCast|Cijk_(?!A).*PostGSU")
_EITHER_SIDE = re.compile(r"(batched_)?transpose_")

Owners = list[Sequence[int]]
"""For each launch, the position of its instruction.

There are several where neighbouring calls cannot be told apart, and none for the provider's own.
"""


class Partition(NamedTuple):
    """One of the programs of a model."""

    instructions: Sequence[Instruction]
    """Those that launch something, in order."""
    upstream: frozenset[str] = frozenset()
    """The values of the model that its inputs are, or come from."""

    @property
    def symbols(self) -> list[str]:
        return [each.symbol for each in self.instructions if each.symbol]


def align_partitions(partitions: Sequence[Partition], activities: Sequence[Activity]) -> Owners:
    """`align` for a run of several programs. Positions count through them in the order given."""
    starts = [0, *itertools.accumulate(len(each.instructions) for each in partitions)]
    order = _order_of(partitions, activities) if len(partitions) > 1 else range(len(partitions))
    positions = [position for index in order for position in range(*starts[index : index + 2])]
    instructions = [each for index in order for each in partitions[index].instructions]
    return [[positions[each] for each in owners] for owners in align(instructions, activities)]


def align(instructions: Sequence[Instruction], activities: Sequence[Activity]) -> Owners:
    """Find the owners of a run's activities among the instructions that launch something.

    Both are in order of execution. Raises `MismatchError` if they do not agree.
    """
    symbols = {each.symbol for each in instructions}
    names = list(map(_symbol, activities))
    anchors = [index for index, name in enumerate(names) if name in symbols]
    objects = [index for index, each in enumerate(instructions) if each.symbol]
    for expected, found in itertools.zip_longest(objects, anchors):
        if expected is None:
            raise MismatchError(f"{names[found]} ran after the program's last kernel")
        if found is None or names[found] != instructions[expected].symbol:
            raise MismatchError(f"{_label(instructions[expected])} is missing from the trace")

    owners: Owners = []
    first = 0
    for end, anchor in zip([*objects, len(instructions)], [*anchors, len(names)], strict=True):
        between = _share_out(instructions[first:end], activities[len(owners) : anchor])
        owners += [[first + call for call in calls] for calls in between]
        owners.append([end])
        first = end + 1
    return owners[:-1]


def _order_of(partitions: Sequence[Partition], activities: Sequence[Activity]) -> list[int]:
    """The order in which a run went through the programs.

    Of those that launch the same kernels, the one that feeds the others comes first.
    """
    symbols = [each.symbols for each in partitions]
    known = set().union(*symbols)
    launched = [name for name in map(_symbol, activities) if name in known]
    waiting = sorted(range(len(partitions)), key=lambda index: len(partitions[index].upstream))
    order = []
    while waiting:
        fitting = [index for index in waiting if launched[: len(symbols[index])] == symbols[index]]
        if not fitting:
            raise MismatchError("no saved program has the kernels that ran")
        first, *others = fitting
        if not all(partitions[first].upstream < partitions[each].upstream for each in others):
            raise MismatchError("two saved programs launch the same kernels")
        order.append(first)
        waiting.remove(first)
        del launched[: len(symbols[first])]
    return order


def _share_out(calls: Sequence[Instruction], activities: Sequence[Activity]) -> Owners:
    """The owners of what ran between two code objects.

    A copy or a fill that the program does not list is the provider's own.
    """
    operators = " ".join(call.operator for call in calls)
    listed = {"kernel": True, "copy": "hip::copy" in operators, "fill": bool(calls)}
    positions = [index for index, each in enumerate(activities) if listed[each.kind]]
    if len(positions) < len(calls):
        raise MismatchError(f"{_label(calls[len(positions)])} is missing from the trace")
    if positions and not calls:
        raise MismatchError(f"{activities[positions[0]].name} ran, and is not in the program")
    found = _split(calls, [activities[position] for position in positions])
    owners = dict(zip(positions, found, strict=True))
    return [owners.get(position, []) for position in range(len(activities))]


def _split(calls: Sequence[Instruction], launches: Sequence[Activity]) -> Owners:
    """Divide launches among neighbouring calls, by counting their main kernels.

    Where that leaves any doubt, they all own each.
    """
    owners = []
    begun = 0
    for launch in launches:
        before, after = calls[max(begun - 1, 0) : begun], calls[begun : begun + 1]
        side = _side(launch, before, after)
        begun += side == "main"
        owners.append({"main": begun - 1, "after": begun - 1, "before": begun}.get(side, -1))
    is_sure = begun == len(calls) and all(owner in range(begun) for owner in owners)
    return [[owner] if is_sure else range(len(calls)) for owner in owners]


def _side(launch: Activity, before: Sequence[Instruction], after: Sequence[Instruction]) -> str:
    """Whether a launch is a call's `main` one, comes `before` or `after` that, or is `unknown`."""
    if launch.kind == "fill":
        return "main" if any(call.operator == "hip::fill" for call in after) else "before"
    if _EITHER_SIDE.match(launch.name):  # MIOpen's, to and from the layout of its kernel
        ends, begins = (any("convolution" in c.operator for c in side) for side in (before, after))
        return "unknown" if ends == begins else "after" if ends else "before"
    if _BEFORE.match(launch.name):
        return "before"
    return "after" if _AFTER.match(launch.name) else "main"


def _symbol(activity: Activity) -> str:
    return activity.name.removesuffix(".kd")


def _label(instruction: Instruction) -> str:
    return f"{instruction.name} {instruction.symbol or instruction.operator}"
