"""What a decoder carries from one step to the next."""

import enum
import re
from dataclasses import dataclass

from onnxtop.profiler.model.generation.wiring import ENCODED, Wiring
from onnxtop.profiler.model.graph.protos import Shape
from onnxtop.profiler.model.inputs.making import Inputs
from onnxtop.profiler.model.shapes.needs import CACHE_SLOTS
from onnxtop.profiler.model.sizes.axes import Axes
from onnxtop.profiler.model.sizes.symbols import Role, Symbol
from onnxtop.profiler.units import byte_size

WRITES_IN_PLACE = "GroupQueryAttention"
"""The operator that takes one buffer as both its past and its present."""

_NOT_TOKENS = (Role.BATCH, Role.HEADS, Role.HEAD_SIZE)
_OF_ENCODER = re.compile(r"encoder|cross")


class Kind(enum.Enum):
    """How a tensor changes as tokens are made. Each value is how reports describe it."""

    SHARED = "the cache, written in place"
    GROWING = "the cache, which each step copies and lengthens"
    REPLACED = "a state that each step replaces"
    KEPT = "made once from the encoder's input"


@dataclass(frozen=True)
class Carried:
    """One tensor that passes from step to step."""

    kind: Kind
    dtype: str
    shape: Shape
    axis: int | None
    """The one that counts tokens, if any does."""
    fixed_length: int | None = None
    """The size of that axis, where the export fixes it."""

    def holding(self, tokens: int) -> Shape:
        """Its shape with room for that many tokens."""
        if self.axis is None:
            return self.shape
        return (*self.shape[: self.axis], tokens, *self.shape[self.axis + 1 :])

    def bytes_holding(self, tokens: int) -> int:
        return byte_size(self.dtype, self.holding(tokens))


def find_carried(wiring: Wiring, step: Inputs) -> dict[str, Carried]:
    """What a graph takes from earlier steps, by key. `step` has the sizes of any one step."""
    axes, specs = Axes(wiring.model, {}), {spec.name: spec for spec in step.specs}
    carried = {}
    for name, key in wiring.takes.items():
        spec = specs[name]
        axis, fixed_length = _token_axis(axes, name), None
        if key == ENCODED or _OF_ENCODER.search(key):
            kind = Kind.KEPT
        elif _is_written_in_place(wiring, name):
            kind, fixed_length = Kind.SHARED, spec.shape[-2] if axis is None else None
            axis = len(spec.shape) - 2
        else:
            kind = Kind.REPLACED if axis is None else Kind.GROWING
        carried[key] = Carried(kind, spec.dtype, spec.shape, axis, fixed_length)
    return carried


def _token_axis(axes: Axes, name: str) -> int | None:
    """The axis that counts tokens. Where the graph does not show it, a free one is taken for it."""
    sizes = enumerate(axes.templates[name])
    roles = {axis: axes.roles[size] for axis, size in sizes if isinstance(size, Symbol)}
    known = [axis for axis, role in roles.items() if role in (Role.PAST, Role.ENCODED)]
    free = [axis for axis, role in roles.items() if axis and role not in _NOT_TOKENS]
    is_keys_or_values = re.search("key|value", name.replace("key_values", ""))
    return next(iter(known or (free if is_keys_or_values else ())), None)


def _is_written_in_place(wiring: Wiring, past: str) -> bool:
    """Whether past and present may be one buffer. Any other reader would take its padding too."""
    steps = wiring.model.flat_graph.consumers(past)
    return bool(steps) and all(
        step.op == WRITES_IN_PLACE
        and slot in CACHE_SLOTS[step.op]
        and wiring.takes[past] in map(wiring.gives.get, step.outputs)
        for step, slot in steps
    )
