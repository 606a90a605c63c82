"""The roles of the free axes of a decoder: its KV cache, and what goes with that."""

import re
from collections.abc import Iterator, Mapping

from onnxtop.profiler.model.graph.flat_graph import FlatGraph, Step
from onnxtop.profiler.model.shapes.layouts import readers
from onnxtop.profiler.model.shapes.needs import CACHE_SLOTS
from onnxtop.profiler.model.sizes.symbols import Role, Symbol, Template

FreeAxis = tuple[str, int, Symbol]
"""An input's name, one of its axes, and the symbol there."""

_OF_ENCODER = re.compile(r"encoder|cross|memory", re.IGNORECASE)
_HISTORY = re.compile(r"past|cache", re.IGNORECASE)


def decoder_roles(
    flat_graph: FlatGraph, templates: Mapping[str, Template], free: list[FreeAxis]
) -> Iterator[tuple[FreeAxis, Role]]:
    """The roles that some of these axes have in a decoder. An axis's first one is the surest."""
    ranks = {name: len(template) for name, template in templates.items()}
    past = {
        name: axis
        for name, axis, symbol in free
        if _is_past(flat_graph, (name, axis, symbol), ranks[name])
    }
    encoders = [entry for entry in free if _OF_ENCODER.search(entry[0] + entry[2].name)]
    for entry in free:
        name, axis, _ = entry
        if past.get(name) == axis:
            yield entry, Role.PAST
        elif ranks[name] > 3 and "mask" not in name.lower():
            is_cross = entry in encoders and (past or _HISTORY.search(name))
            if (tokens := past.get(name, 2 if is_cross else None)) is not None:
                *_, heads, head_size = (each for each in range(ranks[name]) if each != tokens)
                roles = {tokens: Role.ENCODED, heads: Role.HEADS, head_size: Role.HEAD_SIZE}
                yield entry, roles.get(axis, Role.OPERAND)
        elif entry in encoders and axis == (ranks[name] - 1 if "mask" in name.lower() else 1):
            yield entry, Role.ENCODED
    if past:
        yield from _beside_cache(flat_graph, ranks, [e for e in free if e not in encoders])


def _beside_cache(
    flat_graph: FlatGraph, ranks: Mapping[str, int], free: list[FreeAxis]
) -> Iterator[tuple[FreeAxis, Role]]:
    masks = []
    for entry in free:
        name, axis, symbol = entry
        if ("mask" in name.lower() and axis == ranks[name] - 1) or "total" in symbol.name.lower():
            masks.append(entry)
        elif ranks[name] <= 3 or any(
            slot and _joins_along(step, axis, ranks[name])
            for step, slot in readers(flat_graph, name)
        ):
            yield entry, Role.NEW
    yield from ((entry, Role.TOTAL) for entry in masks)


def _is_past(flat_graph: FlatGraph, entry: FreeAxis, rank: int) -> bool:
    name, axis, symbol = entry
    if rank < 3 or "mask" in name.lower() or _OF_ENCODER.search(name):
        return False
    for step, slot in readers(flat_graph, name):
        if slot in CACHE_SLOTS.get(step.op, ()) and axis == rank - 2:
            return True
        returned = slot == 0 and not flat_graph.outputs.isdisjoint(step.outputs)
        if _joins_along(step, axis, rank) and (_HISTORY.search(name) or (returned and rank > 3)):
            return True
    return symbol.named and symbol.name.lower().startswith("past")


def _joins_along(step: Step, axis: int, rank: int) -> bool:
    return step.op == "Concat" and step.attributes.get("axis") in (axis, axis - rank)
