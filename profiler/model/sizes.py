"""Choosing the size of every free axis.

What the user gave is kept. The rest start at a size that suits their role. Where shape inference
then finds a node whose inputs do not fit together, other sizes are tried until they do.
"""

import ast
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import onnx

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.axes import IMAGE_CHANNELS, Axes, Role, Symbol, tensor_type
from onnxtop.profiler.model.facts import Fact, Facts
from onnxtop.profiler.model.graph import Model
from onnxtop.profiler.model.guesses import ratios_to_weight, scaled, sizes_nearby
from onnxtop.profiler.model.protos import Shape, show_shape
from onnxtop.profiler.model.shapes import ShapeInference
from onnxtop.profiler.settings import MAX_SIZE, RunSettings
from onnxtop.profiler.text import unknown_name

_DEFAULTS = {
    Role.BATCH: 1,
    Role.CHANNELS: 3,
    Role.IMAGE: 224,
    Role.FEATURE_MAP: 64,
    Role.VOLUME: 32,
    Role.AUDIO: 16000,
    Role.OPERAND: 1,
    Role.LENGTH: 128,
}
_CACHED_TOKENS = 127
_PICTURES = (Role.IMAGE, Role.FEATURE_MAP)
# 1 is last because it broadcasts against anything, and so can hide a conflict.
_COMMON_SIZES = (256, 512, 384, 320, 640, 240, 128, 64, 32, 28, 16, 299, 1024, 16000, 1)
_SEARCH_STEPS = 200_000
_MAX_TRIALS = 400
_MAX_FORMULA = 200
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.FloorDiv: operator.floordiv,
}

_Choice = dict[Symbol, int]


@dataclass(frozen=True)
class Sizes:
    shapes: dict[str, Shape]
    """For a sequence, the shape of each element. A map has none."""
    batch: int
    dims: dict[str, int]
    past: int
    """Tokens in the KV cache, if there is one."""
    length: int
    """The length of the first input's sequence, for inputs that state it."""


def choose_sizes(
    model: Model, settings: RunSettings, given: Mapping[str, Shape], inference: ShapeInference
) -> Sizes:
    """`given` has the shapes from `--input-dim` and from real data."""
    axes = Axes(model, {name: len(shape) for name, shape in given.items()})
    pinned = _pin(axes, settings, given)
    batch = _batch(axes, settings.batch, pinned)
    pinned = {s: batch for s, role in axes.roles.items() if role is Role.BATCH} | pinned
    search = _Search(model, axes, given, pinned, inference)
    sizes = search.complete(search.run())
    shapes = search.shapes(sizes)
    past = max((sizes[s] for s, role in axes.roles.items() if role is Role.PAST), default=0)
    return Sizes(shapes, batch, _named(sizes), past, _length(axes, shapes))


def input_facts(model: Model, shapes: Mapping[str, Shape]) -> dict[str, Fact]:
    facts = {}
    for name, value in model.inputs.items():
        kind = onnx.TypeProto()
        kind.CopyFrom(value.type)
        if (tensor := tensor_type(kind)) is not None:
            tensor.CopyFrom(Fact.tensor(tensor.elem_type, shapes[name]).type.tensor_type)
        facts[name] = Fact(kind)
    return facts


def _pin(axes: Axes, settings: RunSettings, given: Mapping[str, Shape]) -> _Choice:
    """The sizes that the user gave, checked against the model and against each other."""
    named = {symbol.name: symbol for symbol in axes.roles if symbol.named}
    pinned = {}
    for name, size in settings.dim_params.items():
        if name not in named:
            raise InputError(f"--dim-param: {unknown_name('free dim', name, named)}")
        pinned[named[name]] = size
    for name, shape in given.items():
        template = axes.templates[name]
        pairs = list(zip(template, shape, strict=False))
        if len(shape) != len(template) or any(isinstance(t, int) and t != s for t, s in pairs):
            declared = [t if isinstance(t, int) else t.name if t.named else "?" for t in template]
            raise InputError(
                f"input {name!r} cannot be {show_shape(shape)}: "
                f"the model declares it as {show_shape(declared)}"
            )
        for symbol, size in pairs:
            if isinstance(symbol, int) or pinned.setdefault(symbol, size) == size:
                continue
            # Exporters reuse a name for sizes that may differ, so two shapes may disagree.
            if symbol.name in settings.dim_params or axes.roles[symbol] is Role.BATCH:
                raise InputError(
                    f"input {name!r} is {show_shape(shape)}, "
                    f"but {symbol.name!r} is also given as {pinned[symbol]}"
                )
    return pinned


def _batch(axes: Axes, asked: int | None, pinned: _Choice) -> int:
    free = [symbol for symbol, role in axes.roles.items() if role is Role.BATCH]
    if not free:
        fixed = axes.fixed_batch()
        if asked is None or asked == (fixed or 1):
            return fixed or 1
        if fixed:
            raise InputError(f"--batch {asked}: the model's batch is fixed at {fixed}")
        hint = "; size its inputs with --dim-param or --input-dim" if axes.roles else ""
        raise InputError(f"--batch {asked}: the model has no batch axis{hint}")
    batch = next((pinned[symbol] for symbol in free if symbol in pinned), asked or 1)
    if asked not in (None, batch):
        raise InputError(f"--batch {asked} contradicts the batch of {batch} in the other settings")
    if batch == 0:
        raise InputError("the batch must be at least 1")
    return batch


def _named(sizes: _Choice) -> dict[str, int]:
    return {symbol.name: size for symbol, size in sizes.items() if symbol.named}


def _length(axes: Axes, shapes: Mapping[str, Shape]) -> int:
    for name, template in axes.templates.items():
        for symbol, size in zip(template, shapes[name], strict=True):
            if isinstance(symbol, Symbol) and axes.roles[symbol] is not Role.BATCH:
                return size
    first = next((shape for shape in shapes.values() if len(shape) > 1), ())
    return min((size for size in first[1:] if size > 1), default=1)


class _Search:
    def __init__(
        self,
        model: Model,
        axes: Axes,
        given: Mapping[str, Shape],
        pinned: _Choice,
        inference: ShapeInference,
    ) -> None:
        self._model = model
        self._axes = axes
        self._given = given
        self._pinned = pinned
        self._inference = inference
        self._trials = min(_MAX_TRIALS, 8 + _SEARCH_STEPS // (len(model.flow.steps) + 1))

    def run(self) -> _Choice:
        """The sizes that must differ from the defaults, as far as they could be found."""
        choice: _Choice = {}
        if self._pinned.keys() >= self._axes.roles.keys():
            return choice
        beyond_help: set[int] = set()
        while self._trials > 0:
            index, facts = self._first_conflict(choice, beyond_help)
            if index is None:
                break
            for change in itertools.islice(self._changes(index, facts, choice), self._trials):
                later, _ = self._first_conflict(choice | change, beyond_help)
                if later is None or later > index:
                    choice |= change
                    break
            else:
                beyond_help.add(index)
        return choice

    def complete(self, choice: _Choice) -> _Choice:
        """Add the defaults, and the sizes that follow from others."""
        roles, decided = self._axes.roles, choice | self._pinned
        by_role = {roles[symbol]: size for symbol, size in decided.items()}
        defaults = _DEFAULTS | self._cache_sizes(by_role)
        if by_role.get(Role.CHANNELS, 3) not in IMAGE_CHANNELS:
            defaults[Role.IMAGE] = defaults[Role.FEATURE_MAP]
        sizes = {symbol: decided.get(symbol, defaults[role]) for symbol, role in roles.items()}
        names = _named(sizes)
        for symbol in roles.keys() - decided.keys():
            # A mask's declared "past + 1" is true of one new token only, so its role comes first.
            if roles[symbol] is not Role.TOTAL and (size := _formula(symbol, names)) is not None:
                sizes[symbol] = size
        return sizes

    def shapes(self, sizes: _Choice) -> dict[str, Shape]:
        return {
            name: self._given.get(name, tuple(t if isinstance(t, int) else sizes[t] for t in dims))
            for name, dims in self._axes.templates.items()
        }

    def _cache_sizes(self, decided: Mapping[Role, int]) -> dict[Role, int]:
        """Sizes for which the cached and the new tokens add up to the total."""
        # With no free axis for them, the new tokens are as many as the token ids are wide.
        widths = (dims[1] for dims in self._axes.templates.values() if len(dims) == 2)
        fixed = next((width for width in widths if isinstance(width, int)), 1)
        step = decided.get(Role.STEP, 1 if Role.STEP in self._axes.roles.values() else fixed)
        past = decided.get(Role.TOTAL, _CACHED_TOKENS + step) - step
        past = decided.get(Role.PAST, max(past, 0))
        return {Role.PAST: past, Role.STEP: step, Role.TOTAL: past + step}

    def _first_conflict(self, choice: _Choice, ignored: set[int]) -> tuple[int | None, Facts]:
        self._trials -= 1
        sizes, facts = self.complete(choice), Facts()
        inputs = input_facts(self._model, self.shapes(sizes))
        conflicts = self._inference.conflicts(inputs, _named(sizes), facts)
        return next((index for index in conflicts if index not in ignored), None), facts

    def _changes(self, index: int, facts: Facts, choice: _Choice) -> Iterator[_Choice]:
        """Changes that might mend the conflict at a step, the likeliest first."""
        step, roles = self._model.flow.steps[index], self._axes.roles
        sizes = self.complete(choice)
        suspects = [
            symbol
            for name in self._model.flow.sources(step)
            for symbol in reversed(self._axes.templates.get(name, ()))
            if isinstance(symbol, Symbol) and symbol not in self._pinned
        ]
        # A picture stays square, and the layers of a cache stay alike, if that can be.
        alike = [tuple(s for s in suspects if roles[s] is role) for role in Role]
        alone = [(symbol,) for symbol in suspects if roles[symbol] not in _PICTURES]
        groups = [group for group in dict.fromkeys(alike + alone) if group]
        ratios = ratios_to_weight(step, facts, self._model)
        for group, ratio in itertools.product(groups, ratios):
            guesses = scaled(sizes[group[0]], ratio, is_picture=roles[group[0]] in _PICTURES)
            yield from (dict.fromkeys(group, size) for size in guesses)
        for group in groups:
            if roles[group[0]] not in _PICTURES:
                hinted = sizes_nearby(step, facts, roles[group[0]])
                yield from (dict.fromkeys(group, n) for n in hinted if n != sizes[group[0]])
        for size, group in itertools.product(_COMMON_SIZES, groups):
            if size != sizes[group[0]]:
                yield dict.fromkeys(group, size)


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
