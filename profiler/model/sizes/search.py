"""Searching for sizes that the graph can take.

Free axes start at a size that suits their role. Where shape inference then finds a node whose
inputs do not fit together, other sizes are tried until they do.
"""

import ast
import bisect
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping

import onnx

from onnxtop.profiler.model.graph.flat_graph import Step
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import Shape
from onnxtop.profiler.model.shapes.facts import Fact, Facts
from onnxtop.profiler.model.shapes.inference import ShapeInference
from onnxtop.profiler.model.shapes.rules import is_too_short
from onnxtop.profiler.model.sizes.axes import IMAGE_CHANNELS, Axes, Role, Symbol, tensor_type
from onnxtop.profiler.model.sizes.guesses import ratios_to_weight, scaled, sizes_nearby
from onnxtop.profiler.settings import MAX_SIZE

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
_SIGNALS = (Role.LENGTH, Role.AUDIO)
_GROWTH = (2, 4, 8, 16, 32)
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

SymbolSizes = dict[Symbol, int]
"""A size for each of some free axes, or for all of them."""


def input_facts(model: Model, shapes: Mapping[str, Shape]) -> dict[str, Fact]:
    """The fact of each input when it has the shape given here."""
    facts = {}
    for name, value in model.inputs.items():
        kind = onnx.TypeProto()
        kind.CopyFrom(value.type)
        if (tensor := tensor_type(kind)) is not None:
            tensor.CopyFrom(Fact.tensor(tensor.elem_type, shapes[name]).type.tensor_type)
        facts[name] = Fact(kind)
    return facts


class SizeSearch:
    """Searches for sizes of the free axes at which every step's inputs fit together.

    It never changes the `given` shapes of whole inputs, or the `pinned` sizes of single axes.
    """

    def __init__(
        self,
        model: Model,
        axes: Axes,
        given: Mapping[str, Shape],
        pinned: SymbolSizes,
        inference: ShapeInference,
    ) -> None:
        self._model = model
        self._axes = axes
        self._given = given
        self._pinned = pinned
        self._inference = inference
        self._trials_left = min(_MAX_TRIALS, 8 + _SEARCH_STEPS // (len(model.flat_graph.steps) + 1))

    def run(self) -> SymbolSizes:
        """Find the sizes that must differ from the defaults, as far as they can be found."""
        chosen: SymbolSizes = {}
        if self._pinned.keys() >= self._axes.roles.keys():
            return chosen
        beyond_help: set[int] = set()
        while self._trials_left > 0:
            index, facts = self._first_conflict(chosen, beyond_help)
            if index is None:
                break
            for change in itertools.islice(self._changes(index, facts, chosen), self._trials_left):
                later, _ = self._first_conflict(chosen | change, beyond_help)
                if later is None or later > index:
                    chosen |= change
                    break
            else:
                beyond_help.add(index)
        return chosen

    def shorten(
        self, chosen: SymbolSizes, overrun: Callable[[SymbolSizes], Step | None]
    ) -> SymbolSizes:
        """Cut free lengths until `overrun` finds no step that counts past its table."""
        while step := overrun(chosen):
            for change in self._cuts(step, chosen, overrun):
                if overrun(chosen | change) is not step and self.takes(chosen, change):
                    chosen = chosen | change
                    break
            else:
                break
        return chosen

    def takes(self, chosen: SymbolSizes, change: SymbolSizes) -> bool:
        """Whether a change brings no new conflict."""
        conflicts = set(self._conflicts(chosen, Facts()))
        return conflicts.issuperset(self._conflicts(chosen | change, Facts()))

    def complete(self, chosen: SymbolSizes) -> SymbolSizes:
        """Add the defaults, and the sizes that follow from others."""
        roles, decided = self._axes.roles, self._pinned | chosen
        by_role = {roles[symbol]: size for symbol, size in decided.items()}
        defaults = _DEFAULTS | self._cache_sizes(by_role)
        if by_role.get(Role.CHANNELS, 3) not in IMAGE_CHANNELS:
            defaults[Role.IMAGE] = defaults[Role.FEATURE_MAP]
        decided = self._axes.state_sizes | decided
        sizes = {s: decided[s] if s in decided else defaults[role] for s, role in roles.items()}
        names = named_sizes(sizes)
        for symbol in roles.keys() - decided.keys():
            # A mask's declared "past + 1" is true of one new token only, so its role comes first.
            if roles[symbol] is not Role.TOTAL and (size := _formula(symbol, names)) is not None:
                sizes[symbol] = size
        return sizes

    def shapes(self, sizes: SymbolSizes) -> dict[str, Shape]:
        """The shape of each input at these sizes, which must be complete."""
        return {
            name: self._given.get(name, tuple(t if isinstance(t, int) else sizes[t] for t in dims))
            for name, dims in self._axes.templates.items()
        }

    def _cache_sizes(self, decided: Mapping[Role, int]) -> dict[Role, int]:
        """Sizes for which the cached and the new tokens add up to the total."""
        # With no free axis for them, the new tokens are as many as the token ids are wide.
        widths = (dims[1] for dims in self._axes.templates.values() if len(dims) == 2)
        fixed = next((width for width in widths if isinstance(width, int)), 1)
        new = decided.get(Role.NEW, 1 if Role.NEW in self._axes.roles.values() else fixed)
        past = decided.get(Role.TOTAL, _CACHED_TOKENS + new) - new
        past = decided.get(Role.PAST, max(past, 0))
        return {Role.PAST: past, Role.NEW: new, Role.TOTAL: past + new}

    def _first_conflict(self, chosen: SymbolSizes, ignored: set[int]) -> tuple[int | None, Facts]:
        self._trials_left -= 1
        conflicts = self._conflicts(chosen, facts := Facts())
        return next((index for index in conflicts if index not in ignored), None), facts

    def _conflicts(self, chosen: SymbolSizes, facts: Facts) -> Iterator[int]:
        sizes = self.complete(chosen)
        inputs = input_facts(self._model, self.shapes(sizes))
        return self._inference.conflicts(inputs, named_sizes(sizes), facts)

    def _suspects(self, step: Step) -> list[Symbol]:
        """The free axes that a step depends on, the nearest first."""
        return [
            symbol
            for name in self._model.flat_graph.sources(step)
            for symbol in reversed(self._axes.templates.get(name, ()))
            if isinstance(symbol, Symbol) and symbol not in self._pinned
        ]

    def _cuts(
        self, step: Step, chosen: SymbolSizes, overrun: Callable[[SymbolSizes], Step | None]
    ) -> Iterator[SymbolSizes]:
        """Shorter sizes that might keep a step within its table, the longest first."""
        roles, sizes = self._axes.roles, self.complete(chosen)
        # A mask's length follows from the cache's, so it is the cache that is cut.
        suspects = self._suspects(step) + [s for s in roles if roles[s] is Role.PAST]
        free = [s for s in roles if s not in self._pinned and roles[s] is not Role.TOTAL]
        groups: list[tuple[Symbol, ...]] = [(symbol,) for symbol in suspects if symbol in free]
        # Ids and their mask may have axes of their own, which must stay alike.
        groups += [
            tuple(s for s in free if roles[s] is roles[first] and sizes[s] == sizes[first])
            for (first,) in groups
        ]

        def longest(group: tuple[Symbol, ...]) -> int:
            def is_too_long(size: int) -> bool:
                return overrun(chosen | dict.fromkeys(group, size)) is step

            shorter = range(1, sizes[group[0]])
            return bisect.bisect(shorter, False, key=is_too_long)

        limits = {group: longest(group) for group in dict.fromkeys(groups)}
        for size in sorted({*limits.values(), *_COMMON_SIZES} - {0}, reverse=True):
            yield from (dict.fromkeys(group, size) for group in limits if size <= limits[group])

    def _changes(self, index: int, facts: Facts, chosen: SymbolSizes) -> Iterator[SymbolSizes]:
        """Changes that might mend the conflict at a step, the likeliest first."""
        step, roles = self._model.flat_graph.steps[index], self._axes.roles
        sizes, suspects = self.complete(chosen), self._suspects(step)
        # A picture stays square, and the layers of a cache stay alike, if that can be.
        alike = [tuple(s for s in suspects if roles[s] is role) for role in Role]
        alone = [(symbol,) for symbol in suspects if roles[symbol] not in _PICTURES]
        groups = [group for group in dict.fromkeys(alike + alone) if group]
        is_short = is_too_short(step, [facts[name] for name in step.inputs])
        lengths = [g for g in alone + groups if is_short and roles[g[0]] in _SIGNALS]
        if step.op in ("STFT", "Pad"):  # only audio has such windows, and one frame times nothing
            yield from (dict.fromkeys(group, _DEFAULTS[Role.AUDIO]) for group in lengths)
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
        for factor, group in itertools.product(_GROWTH, dict.fromkeys(lengths)):
            yield dict.fromkeys(group, factor * _DEFAULTS[Role.AUDIO])


def named_sizes(sizes: SymbolSizes) -> dict[str, int]:
    """The sizes of the axes that the model names, by those names."""
    return {symbol.name: size for symbol, size in sizes.items() if symbol.named}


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
