"""The shapes that a model's inputs can be given, and where each free size starts."""

import ast
import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from onnxtop.profiler.model.graph.protos import Shape
from onnxtop.profiler.model.sizes.axes import IMAGE_CHANNELS, Axes
from onnxtop.profiler.model.sizes.symbols import (
    Role,
    Symbol,
    SymbolSizes,
    named_sizes,
    own_symbol,
)
from onnxtop.profiler.settings import MAX_SIZE

DEFAULTS = {
    Role.BATCH: 1,
    Role.PAST: 127,
    Role.ENCODED: 128,
    Role.HEADS: 8,
    Role.HEAD_SIZE: 64,
    Role.CHANNELS: 3,
    Role.IMAGE: 224,
    Role.FEATURE_MAP: 64,
    Role.GRID: 16,
    Role.VOLUME: 32,
    Role.AUDIO: 16000,
    Role.CHUNK: 512,
    Role.OPERAND: 1,
    Role.LENGTH: 128,
}
# Once one size in such a role is decided, the others follow it.
_ALIKE = (Role.BATCH, Role.ENCODED, Role.HEADS, Role.HEAD_SIZE)
_MAX_FORMULA = 200
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}


@dataclass(frozen=True)
class Sizes:
    """The shape chosen for each input, and the sizes that go with those shapes."""

    shapes: dict[str, Shape]
    """Each input's shape or, for a sequence, that of each element. A map has none."""
    batch: int
    dims: dict[str, int]
    """The size of each free dim that the model names."""
    batch_dims: tuple[str, ...]
    """The names among `dims` that stand for the batch."""
    past: int
    """How many tokens are in the KV cache, if there is one."""
    length: int
    """The length of the first input's sequence, for inputs that state it."""
    values: dict[str, tuple[int, ...]]
    """A row of each input whose values are sizes."""


class SizeSpace:
    """Turns a choice of some sizes into the shapes of all inputs.

    The `given` shapes of whole inputs and the `pinned` sizes are the user's, and always hold. The
    `implied` sizes follow from given shapes by name, and hold unless an axis is parted from its
    name: a choice may size its `own_symbol`. The `published` sizes replace the defaults.
    """

    def __init__(
        self,
        axes: Axes,
        given: Mapping[str, Shape],
        pinned: SymbolSizes,
        implied: SymbolSizes,
        published: SymbolSizes,
    ) -> None:
        self.axes = axes
        self._given = given
        self._pinned = pinned
        self._implied = implied
        self._published = published
        self.roles = axes.roles | {
            own_symbol(name, axis): axes.roles[symbol] for name, axis, symbol in axes.free_axes()
        }
        """The role of every symbol that a choice may size."""
        held = (
            {axes.roles[symbol] for symbol in template if isinstance(symbol, Symbol)}
            for template in axes.templates.values()
        )
        self._has_sure_image = any(Role.IMAGE in r and Role.CHANNELS not in r for r in held)

    def complete(self, chosen: SymbolSizes) -> SymbolSizes:
        """Add the defaults, and the sizes that follow from others."""
        roles = self.axes.roles
        decided = self._implied | chosen | self._pinned
        by_role = {roles[symbol]: size for symbol, size in decided.items() if symbol in roles}
        following = {role: by_role[role] for role in _ALIKE if role in by_role}
        following |= self._cache_sizes(by_role)
        defaults = DEFAULTS | following
        if by_role.get(Role.CHANNELS, 3) not in IMAGE_CHANNELS and not self._has_sure_image:
            defaults[Role.IMAGE] = defaults[Role.FEATURE_MAP]
        published = {s: size for s, size in self._published.items() if roles[s] not in following}
        decided = self.axes.state_sizes | decided
        sizes = {s: defaults.get(role, 0) for s, role in roles.items()} | published | decided
        names = named_sizes(sizes)
        for symbol in roles.keys() - decided.keys():
            # A mask's declared "past + 1" is true of one new token only, so its role comes first.
            if roles[symbol] is not Role.TOTAL and (size := _formula(symbol, names)) is not None:
                sizes[symbol] = size
        return sizes

    def sizes(self, chosen: SymbolSizes) -> Sizes:
        """All that follows from a choice."""
        axes, sizes = self.axes, self.complete(chosen)
        shapes = {
            name: tuple(
                size if isinstance(size, int) else sizes.get(own_symbol(name, axis), sizes[size])
                for axis, size in enumerate(template)
            )
            for name, template in axes.templates.items()
        } | dict(self._given)
        batches = {symbol: sizes[symbol] for symbol in axes.batch_symbols()}
        return Sizes(
            shapes,
            batch=next(iter(batches.values()), 1),
            dims=named_sizes(sizes),
            batch_dims=tuple(named_sizes(batches)),
            past=max((sizes[s] for s, role in axes.roles.items() if role is Role.PAST), default=0),
            length=_sequence_length(axes, shapes),
            values={name: tuple(sizes[s] for s in row) for name, row in axes.values.items()},
        )

    def movable(self, name: str, chosen: SymbolSizes) -> dict[int, Symbol]:
        """The axes of an input whose sizes may be chosen, each with the symbol that sizes it."""
        symbols = {}
        for axis, symbol in enumerate(() if name in self._given else self.axes.templates[name]):
            if isinstance(symbol, Symbol) and symbol not in self._pinned:
                own = own_symbol(name, axis)
                symbols[axis] = own if own in chosen or symbol in self._implied else symbol
        return symbols

    def symbols_of(self, values: Iterable[str], chosen: SymbolSizes) -> list[Symbol]:
        """The symbols that may be chosen for the inputs among these values, last axis first."""
        return [
            symbol
            for name in values
            if name in self.axes.templates
            for symbol in (
                *reversed(self.movable(name, chosen).values()),
                *self.axes.values.get(name, ()),
            )
        ]

    def _cache_sizes(self, decided: Mapping[Role, int]) -> dict[Role, int]:
        """Sizes for which the cached and the new tokens add up to the total."""
        roles = self.axes.roles
        # With no free axis for them, the new tokens are as many as the token ids are wide.
        widths = (dims[1] for dims in self.axes.templates.values() if len(dims) == 2)
        fixed = next((width for width in widths if isinstance(width, int)), 1)
        new = decided.get(Role.NEW, 1 if Role.NEW in roles.values() else fixed)
        stated = (size for symbol, size in self._published.items() if roles[symbol] is Role.PAST)
        past = decided.get(Role.TOTAL, next(stated, DEFAULTS[Role.PAST]) + new) - new
        past = decided.get(Role.PAST, max(past, 0))
        return {Role.PAST: past, Role.NEW: new, Role.TOTAL: past + new}


def _sequence_length(axes: Axes, shapes: Mapping[str, Shape]) -> int:
    for name, template in axes.templates.items():
        for symbol, size in zip(template, shapes[name], strict=True):
            if isinstance(symbol, Symbol) and axes.roles[symbol] not in (Role.BATCH, Role.STATE):
                return size
    first = next((shape for shape in shapes.values() if len(shape) > 1), ())
    return min((size for size in first[1:] if size > 1), default=1)


def _formula(symbol: Symbol, sizes: Mapping[str, int]) -> int | None:
    """The value of a dim that is named like `2*frames + 1`, in terms of other dims."""

    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name):
                return sizes[name]
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](value(left), value(right))
        raise KeyError(node)

    if not symbol.named or symbol.name.isidentifier() or len(symbol.name) > _MAX_FORMULA:
        return None
    try:
        size = value(ast.parse(symbol.name.strip(), mode="eval").body)
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError):
        return None
    return size if 0 <= size <= MAX_SIZE else None
