"""The sizes of the inputs that are a recurrent layer's first state, read from its weights.

The shape that a layer wants is carried back through the steps that cut its share out of an input:
PyTorch stacks the states of all layers and directions in one.
"""

from collections import defaultdict
from collections.abc import Iterator

from onnxtop.profiler.model.graph.flat_graph import ENTER, MAX_HOPS, FlatGraph, Step
from onnxtop.profiler.model.shapes.layouts import RECURRENT, STATE_SLOTS, stored_integers

BATCH = -1
"""Stands for the size of the batch axis."""

_KEEP_SHAPE = ("Cast", "Identity", "Relu", "Sigmoid", "Tanh", ENTER)
_CUTS = ("Gather", "Slice", "Split")

_Reader = tuple[Step, int]


def state_sizes(flat_graph: FlatGraph) -> dict[str, list[int]]:
    """The least sizes that serve the recurrent layers, for each state that no step makes.

    A size of 0 is unknown.
    """
    found: defaultdict[str, list[list[int]]] = defaultdict(list)
    followed: set[_Reader] = set()
    for layer, slot, sizes in _wanted_states(flat_graph):
        followed.add((layer, slot))
        name = layer.input(slot)
        for _ in range(MAX_HOPS):
            if (step := flat_graph.producer.get(name)) is None:
                found[name].append(sizes)
                break
            try:
                sizes, name = _sizes_before(flat_graph, step, sizes), step.input(0)
            except (LookupError, ValueError):  # the step cannot be followed
                break
            followed.add((step, 0))
    return {
        name: [max(sizes) for sizes in zip(*wanted, strict=False)]
        for name, wanted in found.items()
        if not _is_more_than_state(flat_graph, name, followed)
    }


def _wanted_states(flat_graph: FlatGraph) -> Iterator[tuple[Step, int, list[int]]]:
    """Each state that a recurrent layer is given: the layer, the slot and the sizes it wants."""
    for step in flat_graph.steps:
        if step.op in RECURRENT:
            directions = 2 if step.attributes.get("direction") == "bidirectional" else 1
            weight = flat_graph.constants.get(step.input(2))
            hidden = weight.dims[-1] if weight and weight.dims else 0
            outer = [BATCH, directions] if step.attributes.get("layout") else [directions, BATCH]
            for slot in filter(step.input, STATE_SLOTS):
                yield step, slot, [*outer, step.attributes.get("hidden_size", hidden)]


def _is_more_than_state(flat_graph: FlatGraph, name: str, followed: set[_Reader]) -> bool:
    """Whether a state is cut from this value while other steps read it too.

    A state may be cut from a sequence that other steps read whole.
    """
    readers = {(step, slot) for step, slot in flat_graph.consumers(name) if step.op != "Shape"}
    return any(step.op in _CUTS for step, _ in readers & followed) and not readers <= followed


def _sizes_before(flat_graph: FlatGraph, step: Step, after: list[int]) -> list[int]:
    """The sizes that a step's first input needs, for its result to have those in `after`."""
    sizes, axis = list(after), step.attributes.get("axis", 0)
    axes = stored_integers(flat_graph, step, 3 if step.op == "Slice" else 1, "axes")
    match step.op:
        case "Slice" if starts := stored_integers(flat_graph, step, 1, "starts"):
            for axis, start in zip(axes or range(len(starts)), starts, strict=True):
                sizes[axis] = start + sizes[axis] if start >= 0 and sizes[axis] > 0 else 0
        case "Split":
            parts = stored_integers(flat_graph, step, 1, "split")
            sizes[axis] = sum(parts) or max(sizes[axis], 0) * len(step.outputs)
        case "Gather" if indices := stored_integers(flat_graph, step, 1):
            if not flat_graph.constants[step.input(1)].dims:
                sizes.insert(axis % (len(sizes) + 1), 0)
            sizes[axis] = max(indices) + 1 if min(indices) >= 0 else 0
        case "Unsqueeze" if axes:
            added = {range(len(sizes))[axis] for axis in axes}
            sizes = [size for axis, size in enumerate(sizes) if axis not in added]
        case "Squeeze" if axes:
            for axis in sorted(axis % (len(after) + len(axes)) for axis in axes):
                sizes.insert(axis, 1)
        case "Transpose":
            moves = step.attributes.get("perm") or range(len(sizes))[::-1]
            sizes = [size for _, size in sorted(zip(moves, after, strict=True))]
        case op if op not in _KEEP_SHAPE:
            raise LookupError(op)
    return sizes
