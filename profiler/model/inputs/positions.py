"""Finding positions that the graph counts past the end of their table.

Padding, clipping and a cache all change how far a count goes, so the positions are computed from
the very values that the model is fed. Those that cannot be computed are taken to fit.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from onnxtop.profiler.model.graph.flat_graph import Step
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import Array, opsets
from onnxtop.profiler.model.graph.weights import read_tensor
from onnxtop.profiler.model.inputs.constraints import table_indexed
from onnxtop.profiler.model.shapes.evaluation import EVALUATED, evaluate
from onnxtop.profiler.model.shapes.facts import Facts
from onnxtop.profiler.model.shapes.rules import standard_node

_COUNTERS = ("Range", "CumSum")
_COMPUTED = EVALUATED | {"CumSum", "Identity"}
_MAX_ELEMENTS = 2**25  # of all values together, which bounds the time and the memory


class Lookup(NamedTuple):
    """A step that reads a table at counted positions. `positions` and `table` name values."""

    step: Step
    positions: str
    table: str
    axis: int


def counted_lookups(model: Model) -> Iterator[Lookup]:
    """The steps that read a stored table at indices that come of a count."""
    counted: set[str] = set()
    for step in model.flat_graph.steps:
        slots = [slot for slot, name in enumerate(step.inputs) if name in counted]
        for slot in slots:
            table = table_indexed(step, slot)
            if table and not model.inputs_behind(step.input(table.slot)):
                yield Lookup(step, step.inputs[slot], step.input(table.slot), table.axis)
        if step.op in _COUNTERS or (slots and step.op in _COMPUTED):
            counted.update(step.outputs)


def first_overrun(
    model: Model, lookups: list[Lookup], facts: Facts, fed: Callable[[str], Array]
) -> Lookup | None:
    """The first lookup that is certain to leave its table. `fed` gives an input's value."""
    values = _compute(model, (lookup.positions for lookup in lookups), facts, fed)
    for lookup in lookups:
        positions, rows = values.get(lookup.positions), facts[lookup.table].dim(lookup.axis)
        if positions is None or positions.dtype.kind != "i" or not rows:
            continue
        if ((positions >= rows) | (positions < -rows)).any():
            return lookup
    return None


def _compute(
    model: Model, names: Iterable[str], facts: Facts, fed: Callable[[str], Array]
) -> dict[str, Array]:
    """Compute these values and those that lead to them, as far as that can be done."""
    values = {name: fact.data for name, fact in facts.items() if fact.data is not None}
    wanted, steps = set(names), []
    for step in reversed(model.flat_graph.steps):
        if step.op in _COMPUTED and any(n in wanted and n not in values for n in step.outputs):
            steps.append(step)
            wanted.update(step.inputs)

    room, versions = _MAX_ELEMENTS, opsets(model.proto)
    for step in reversed(steps):
        missing = [name for name in step.inputs if name and name not in values]
        sizes = [facts[name].size for name in (*missing, *step.outputs)]
        if None in sizes or (needed := sum(filter(None, sizes))) > room:
            continue
        room -= needed
        for name in missing:
            if name in model.inputs:
                values[name] = fed(name)
            elif name in model.flat_graph.constants:
                with contextlib.suppress(ValueError, TypeError, KeyError):  # it is damaged
                    values[name] = read_tensor(model.flat_graph.constants[name], model.path.parent)
        if all(name in values for name in missing):
            node, opset = standard_node(step, versions)
            data = {own: values[n] for own, n in zip(node.input, step.inputs, strict=False) if n}
            results = evaluate(node, opset, data, [facts[name] for name in step.outputs])
            values.update(zip(step.outputs, results, strict=False))
    return values
