"""Finding which of a model's convolutions and matrix products each heavy task computes.

A task is offered the products whose own inputs have been computed on the way to it, alone and in
the groups that MIGraphX merges. It takes those whose weights and results are of its sizes. Only
an answer that has no rival counts.
"""

import itertools
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from onnxtop.profiler.backends.amd.program.outline import Outline, Part
from onnxtop.profiler.backends.amd.program.tasks import Operand, Task
from onnxtop.profiler.model.graph.flat_graph import Step
from onnxtop.profiler.model.shapes.products import Convolution

_MOST_PAIRED = 64

Option = tuple[int, ...]
"""Products that one task might compute, as positions among the parts."""


class Match(NamedTuple):
    """What is known of one task. Sets of landmarks are as in `Outline`."""

    options: tuple[Option, ...]
    certain: int
    """The landmarks that whatever reads its result depends on."""
    possible: int
    """Those that may have been computed on the way to its result."""


def match_products(
    tasks: Sequence[Task], outline: Outline, named: Sequence[frozenset[Step]]
) -> list[Match]:
    """One match for each task. `named` holds the nodes that each task's debug symbols name."""
    matcher = _Matcher(outline)
    for task, steps in zip(tasks, named, strict=True):
        matcher.add(task, steps)
    matches = matcher.matches
    claims = Counter(part for each in matches if len(each.options) == 1 for part in each.options[0])
    # A task that nothing explains may be the true owner of what an earlier one took.
    puzzles = [
        task
        for task, each in zip(tasks, matches, strict=True)
        if task.products and not each.options
    ]

    def is_disputed(option: Option) -> bool:
        return any(claims[part] > 1 for part in option) or any(
            _fits(task, [outline.parts[part] for part in option]) for task in puzzles
        )

    return [
        each._replace(options=())
        if len(each.options) == 1 and not steps and is_disputed(each.options[0])
        else each
        for each, steps in zip(matches, named, strict=True)
    ]


class _Matcher:
    def __init__(self, outline: Outline) -> None:
        self.matches: list[Match] = []
        self._outline = outline
        self._products = [i for i in outline.landmarks if outline.parts[i].is_product]
        # For each number of landmarks, the products that need no later one.
        opened = [0] * (len(outline.landmarks) + 1)
        for part in self._products:
            opened[self._before(part).bit_length()] |= outline.bit[part]
        self._within = list(itertools.accumulate(opened, operator.or_))

    def add(self, task: Task, named: frozenset[Step]) -> None:
        outline = self._outline
        operands = [self._known_of(each) for each in task.operands if not each.is_constant]
        certain = _union(each.certain for each in operands)
        possible = _union(each.possible for each in operands)
        options: list[Option] = []
        if task.products and operands:
            ready = self._ready(certain, possible)
            options = self._options(task, ready, operands, named)
            parts = [part for option in options for part in option]
            possible |= _union(outline.needs[part] for part in parts or ready)
            if options:
                certain |= reduce(operator.and_, map(self._always_needed, options))
        self.matches.append(Match(tuple(options), certain, possible))

    def _options(
        self, task: Task, ready: list[int], operands: list[Match], named: frozenset[Step]
    ) -> list[Option]:
        parts = self._outline.parts
        if named:
            own = [i for i in self._products if parts[i].step in named]
            own = [i for i in own if not parts[i].words.isdisjoint(task.products)]
            if len(own) == len(task.products):
                return [tuple(own)]
            ready = [part for part in ready if part in own] or ready
        ready = [part for part in ready if task.products[0] in parts[part].words]
        possible = _union(each.possible for each in operands)
        groups = self._chains(ready, possible) if len(task.products) > 1 else self._merges(ready)
        return [
            group
            for group in dict.fromkeys(groups)
            if _fits(task, [parts[i] for i in group]) and self._could_read(group, operands)
        ]

    def _known_of(self, operand: Operand) -> Match:
        outline = self._outline
        if operand.parameter is None:
            writers = [self.matches[writer] for writer in operand.writers]
            certain = _union(each.certain for each in writers)
            return Match((), certain, _union(each.possible for each in writers))
        if (needs := outline.needs_of(operand.parameter)) is None:  # ONNX Runtime renamed it
            return Match((), 0, (1 << len(outline.landmarks)) - 1)
        return Match((), needs, needs)

    def _ready(self, certain: int, possible: int) -> list[int]:
        """The products that are not yet behind, and whose inputs may be there."""
        found, candidates = [], self._within[possible.bit_length()] & ~certain
        while candidates:
            part = self._outline.landmarks[candidates.bit_length() - 1]
            candidates ^= self._outline.bit[part]
            if not self._before(part) & ~possible:
                found.append(part)
        return found[::-1]

    def _could_read(self, option: Option, operands: list[Match]) -> bool:
        """Whether some operand depends on nothing that these products do not.

        That tells a block's last convolution from its shortcut, which may be of the same sizes.
        """
        before = _union(map(self._before, option))
        return any(not each.certain & ~before for each in operands)

    def _merges(self, ready: list[int]) -> Iterator[Option]:
        """Each product alone, with its siblings, with a twin, and with one that is added to it."""
        parts = self._outline.parts
        yield from ((part,) for part in ready)
        weighted = [part for part in ready if parts[part].weights]
        siblings = defaultdict(list)
        for part in weighted:
            for kind in _kinds(parts[part]):
                siblings[kind].append(part)
        yield from map(tuple, siblings.values())
        for one, other in itertools.combinations(weighted[:_MOST_PAIRED], 2):
            if parts[one].product == parts[other].product or self._outline.sums_of(one, other):
                yield one, other

    def _chains(self, ready: list[int], possible: int) -> Iterator[Option]:
        """Each product with one that needs its result, as in attention."""
        needs, bit = self._outline.needs, self._outline.bit
        for first in ready:
            yield from (
                (first, second)
                for second in self._ready(needs[first], needs[first] | possible)
                if needs[second] & bit[first]
            )

    def _before(self, part: int) -> int:
        return self._outline.needs[part] ^ self._outline.bit[part]

    def _always_needed(self, option: Option) -> int:
        """What any reader of the result depends on. It may read the share of one sibling alone."""
        needs = [self._outline.needs[part] for part in option]
        is_chain = needs[-1] & self._outline.bit[option[0]]
        return needs[-1] if is_chain else reduce(operator.and_, needs)


def _kinds(part: Part) -> Iterator[tuple[object, ...]]:
    """What products have in common that MIGraphX merges into one wider product."""
    product = part.product
    if isinstance(product, Convolution):
        kind = (part.inputs, product.kernel, product.strides, product.pads, product.dilations)
        yield from (kind, (*kind, product.filters))
    elif product:
        yield part.inputs, product.k


def _fits(task: Task, parts: Sequence[Part]) -> bool:
    """Whether a task's weights and result have the sizes that these products would give it."""
    if not all(part.product and part.size for part in parts):
        return False
    if task.flops not in (None, sum(part.product.flops for part in parts if part.product)):
        return False
    packings = (1, 2) if "unpack" in task.words else (1,)
    constants = {o.shape.stored * each for o in task.operands if o.is_constant for each in packings}
    weights, sizes = [part.weights for part in parts], [part.size or 0 for part in parts]
    if len(task.products) > 1:
        wanted, results = set(weights), {sizes[-1]}
    else:  # side by side or, with their inputs joined, summed
        wanted, results = {sum(weights)}, {sum(sizes), *(sizes if len(set(sizes)) == 1 else ())}
    return wanted <= {0, *constants} and any(each.elements in results for each in task.results)


def _union(sets: Iterable[int]) -> int:
    return reduce(operator.or_, sets, 0)
