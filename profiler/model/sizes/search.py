"""Searching for sizes that the graph can take.

Free sizes start at a value that suits their role. Where shape inference then finds a node whose
inputs do not fit together, others are tried until they do. Nothing is run, so the search costs no
compile, and gives the same sizes for every provider.
"""

import bisect
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Protocol, Self

import onnx

from onnxtop.profiler.model.graph.flat_graph import Step
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import Shape
from onnxtop.profiler.model.shapes.facts import Fact, Facts
from onnxtop.profiler.model.sizes.axes import tensor_type
from onnxtop.profiler.model.sizes.guesses import COMMON_SIZES, Guesses
from onnxtop.profiler.model.sizes.space import Sizes, SizeSpace
from onnxtop.profiler.model.sizes.symbols import Role, Symbol, SymbolSizes

_SEARCH_STEPS = 300_000
_MAX_TRIALS = 400
_MAX_ELEMENTS = 2**28  # of all inputs together, unless they start larger


class Trial(Protocol):
    """What the graph makes of the values that it would be fed at some sizes."""

    @property
    def facts(self) -> Facts:
        """All that can be known of the graph's values."""

    def conflicts(self, facts: Facts) -> Iterator[int]:
        """Fill in `facts`, yielding on the way the index of each step whose inputs do not fit."""

    def overrun(self) -> Step | None:
        """The first step that counts past its table, if any does."""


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
    """Searches a space for sizes at which every step's inputs fit together."""

    def __init__(self, model: Model, space: SizeSpace, trial: Callable[[Sizes], Trial]) -> None:
        self.space = space
        self.chosen: SymbolSizes = {}
        """The sizes that differ from where they start."""
        self.reasons: dict[Symbol, Step] = {}
        """For each of those, the step that needs it."""
        self.misfits: set[int] = set()
        """The steps that no size was found for, by index."""
        self._model = model
        self._trial = trial
        self._trials_left = min(
            _MAX_TRIALS, 16 + _SEARCH_STEPS // (len(model.flat_graph.steps) + 1)
        )
        self._most_elements = max(_MAX_ELEMENTS, self._elements({}))

    @property
    def sizes(self) -> Sizes:
        return self._sizes_after({})

    def run(self, start: SymbolSizes | None = None) -> Self:
        """Change sizes until the steps fit, as far as that can be done."""
        self.chosen = dict(start or {})
        index, facts = self._first_conflict({}) if self.space.roles else (None, Facts())
        while index is not None:
            if mended := self._mend(index, facts):
                index, facts = mended
            else:
                self.misfits.add(index)
                index, facts = self._first_conflict({}) if self._trials_left > 0 else (None, facts)
        return self

    def shorten(self) -> None:
        """Cut free lengths until no step counts past its table."""
        while step := self._overrun({}):
            conflicts = self._conflicts({})
            for change in self._cuts(step):
                if self._overrun(change) is not step and self._conflicts(change) <= conflicts:
                    self._accept(change, step)
                    break
            else:
                break

    def is_as_good_as(self, other: Self) -> bool:
        """Whether it fits all the steps that another search does, with no axis cut to make up."""
        shapes = zip(self.sizes.shapes.values(), other.sizes.shapes.values(), strict=True)
        is_cut = any(own < size for pair in shapes for own, size in zip(*pair, strict=True))
        return not is_cut and self.misfits <= other.misfits

    def _mend(self, index: int, facts: Facts) -> tuple[int | None, Facts] | None:
        """Take the first change that gets past a step. Returns the next conflict and its facts."""
        step = self._model.flat_graph.steps[index]
        for change in Guesses(self._model, self.space, self.chosen, step, facts).changes():
            if self._trials_left <= 0:
                break
            if self._elements(change) <= self._most_elements:
                later, facts_later = self._first_conflict(change)
                if later is None or later > index:
                    self._accept(change, step)
                    return later, facts_later
        return None

    def _accept(self, change: SymbolSizes, step: Step) -> None:
        self.chosen |= change
        self.reasons |= dict.fromkeys(change, step)

    def _sizes_after(self, change: SymbolSizes) -> Sizes:
        return self.space.sizes(self.chosen | change)

    def _elements(self, change: SymbolSizes) -> int:
        return sum(map(math.prod, self._sizes_after(change).shapes.values()))

    def _overrun(self, change: SymbolSizes) -> Step | None:
        return self._trial(self._sizes_after(change)).overrun()

    def _conflicts(self, change: SymbolSizes) -> set[int]:
        return set(self._trial(self._sizes_after(change)).conflicts(Facts()))

    def _first_conflict(self, change: SymbolSizes) -> tuple[int | None, Facts]:
        self._trials_left -= 1
        conflicts = self._trial(self._sizes_after(change)).conflicts(facts := Facts())
        return next((index for index in conflicts if index not in self.misfits), None), facts

    def _cuts(self, step: Step) -> Iterator[SymbolSizes]:
        """Shorter sizes that might keep a step within its table, the longest first."""
        space, roles, sizes = self.space, self.space.roles, self.space.complete(self.chosen)
        movable = (space.movable(name, self.chosen).values() for name in space.axes.templates)
        free = [s for row in movable for s in row if s in sizes]
        free = [s for s in dict.fromkeys(free) if roles[s] not in (Role.TOTAL, Role.BATCH)]
        # A mask's length follows from the cache's, so it is the cache that is cut.
        suspects = space.symbols_of(self._model.flat_graph.sources(step), self.chosen)
        suspects += [s for s in free if roles[s] is Role.PAST]
        groups: list[tuple[Symbol, ...]] = [(symbol,) for symbol in suspects if symbol in free]
        # Ids and their mask may have axes of their own, which must stay alike.
        groups += [
            tuple(s for s in free if roles[s] is roles[first] and sizes[s] == sizes[first])
            for (first,) in groups
        ]

        def longest(group: tuple[Symbol, ...]) -> int:
            def is_too_long(size: int) -> bool:
                return self._overrun(dict.fromkeys(group, size)) is step

            shorter = range(1, sizes[group[0]])
            return bisect.bisect(shorter, False, key=is_too_long)

        limits = {group: longest(group) for group in dict.fromkeys(groups)}
        for size in sorted({*limits.values(), *COMMON_SIZES} - {0}, reverse=True):
            yield from (dict.fromkeys(group, size) for group in limits if size <= limits[group])
