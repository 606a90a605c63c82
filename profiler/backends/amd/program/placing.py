"""Giving the tasks of a program to the nodes of its model. A wrong node is worse than none.

Debug symbols name the nodes outright. Without them the products are found first, and each task is
then given the nodes that follow from what it reads, as far as its name spells them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from onnxtop.profiler.backends.amd.program.outline import Outline, Part
from onnxtop.profiler.backends.amd.program.products import Match, Option, match_products
from onnxtop.profiler.backends.amd.program.tasks import PRODUCTS, Operand, Task
from onnxtop.profiler.model.graph.origins import Origins
from onnxtop.profiler.model.graph.protos import operators

_MOVES = operators("contiguous convert copy hip kernel layout noop")
# What a name may spell although the model has no part for it.
_INCIDENTAL = _MOVES | operators(
    """broadcast dequantizelinear flatten identity lazy quantizelinear reshape slice squeeze
    transpose unsqueeze"""
)


class Placement(NamedTuple):
    """What one task does of the model."""

    parts: tuple[Part, ...]
    """In the order of the graph. Empty where they could not be told."""
    is_inferred: bool
    alike: tuple[Part, ...] = ()
    """Products of the same sizes as its own. Those are known even where twins hide its nodes."""


def place(tasks: Sequence[Task], outline: Outline, origins: Origins) -> list[Placement]:
    """One placement for each task of a program."""
    named = [
        frozenset(filter(None, (origins.find(name, None) for name in t.instruction.debug_symbols)))
        for t in tasks
    ]
    matches = match_products(tasks, outline, named)
    walk = _Walk(outline, tasks, matches)
    by_step = defaultdict(list)
    for index, part in enumerate(outline.parts):
        by_step[part.step].append(index)

    placements = []
    for task, match, steps in zip(tasks, matches, named, strict=True):
        products = match.options[0] if len(match.options) == 1 else ()
        if steps:
            offered = (part for step in steps for part in by_step[step])
            own = {*products, *(p for p in offered if _is_spelt(p, task, match, outline))}
            walk.record(task, own, is_whole=True)
        else:
            own = walk.follow(task, products)
        parts = tuple(outline.parts[part] for part in sorted(own))
        is_exact = bool(steps) and all(part.step in steps for part in parts)
        placements.append(Placement(parts, not is_exact, _alike(match.options, outline)))
    return placements


def _is_spelt(index: int, task: Task, match: Match, outline: Outline) -> bool:
    """Whether a part of a named node is the task's own: debug symbols spread to neighbours."""
    part = outline.parts[index]
    is_reached = not outline.needs[index] & ~match.possible
    return is_reached and not part.is_product and not part.words.isdisjoint(task.words)


def _alike(options: Sequence[Option], outline: Outline) -> tuple[Part, ...]:
    groups = [tuple(outline.parts[part] for part in option) for option in options]
    problems = {tuple(part.product for part in group) for group in groups}
    return groups[0] if len(problems) == 1 else ()


class _Walk:
    """Follows a program through the graph, task by task."""

    def __init__(self, outline: Outline, tasks: Sequence[Task], matches: Sequence[Match]) -> None:
        self._outline, self._parts = outline, outline.parts
        self._results: list[set[int]] = []
        """For each task so far, the parts whose values it wrote."""
        self._behind: set[int] = set()
        """The parts that have a task, or were passed over as folded away."""
        self._read_by_products: defaultdict[int, set[int]] = defaultdict(set)
        for task, match in zip(tasks, matches, strict=True):
            if len(match.options) == 1:
                self._note_operand(task, self._parts[match.options[0][0]])

    def follow(self, task: Task, products: Option) -> set[int]:
        """Find and record the parts of a task, given its products."""
        # A lone conversion may be that of --fp16, and not a Cast of the model's.
        is_lost = not products and (task.products or _MOVES.issuperset(task.words))
        own, is_whole = (set(), False) if is_lost else self._spelt(task, products)
        self.record(task, own, is_whole=is_whole)
        return own

    def record(self, task: Task, own: set[int], *, is_whole: bool) -> None:
        """Unless `own` reaches the task's result, its readers could take what it has left out."""
        passes_on = not own and _MOVES.issuperset(task.words)
        self._results.append(self._held(task.operands) if passes_on else own if is_whole else set())
        for part in own:
            self._behind.update([part], self._passed_over(part, own), self._folded_into(part))

    def _spelt(self, task: Task, products: Option) -> tuple[set[int], bool]:
        """The parts that a task's name spells, and whether its last operator is among them."""
        held = self._held(task.operands)
        own = {*products, *self._joining(task, products)}
        last = max((i for i, word in enumerate(task.words) if word in PRODUCTS), default=-1)
        sizes = {each.elements for each in task.results}
        has_result, is_whole = bool(products), True
        # MIGraphX moves a bias past other additions, so an `add` without one is of something else.
        weights = min(sum(bool(self._parts[part].weights) for part in products), len(task.products))
        has_constant = sum(each.is_constant for each in task.operands) > weights
        for word in task.words[last + 1 :]:
            known = own | held
            found = self._reachable(own if products else known, word, known, has_constant)
            if not is_whole:  # past a word that nothing explains, any `mul` could be meant
                found = self._distinctive(found, own)
            taken = self._nearest(found, known, sizes)
            has_result |= self._size(taken) in sizes
            is_whole = bool(taken) or (is_whole and self._is_incidental(word, known))
            own.update(taken)
        return own if has_result else set(), is_whole

    def _note_operand(self, task: Task, product: Part) -> None:
        """Note that the writer of a product's operand wrote the product's input.

        So the walk finds its way again after a task that it could not place.
        """
        source = product.inputs[0]
        size = self._parts[source].size
        alike = [o for o in task.operands if not o.is_constant and o.shape.stored == size]
        if product.weights and len(alike) == 1 and len(alike[0].writers) == 1:
            self._read_by_products[alike[0].writers[0]] |= {
                source,
                *self._passed_over(source, set()),
            }

    def _held(self, operands: Iterable[Operand]) -> set[int]:
        held = set()
        for operand in operands:
            if (part := self._outline.by_value.get(operand.parameter or "")) is not None:
                held.add(part)
            for writer in operand.writers:
                held |= self._results[writer] | self._read_by_products[writer]
        return held

    def _is_incidental(self, word: str, known: set[int]) -> bool:
        """Whether a word may be the compiler's own, or a bias that it has moved here."""
        moved = (self._parts[each] for part in known for each in self._passed_over(part, known))
        return word in _INCIDENTAL or any(word in part.words for part in moved)

    def _distinctive(self, found: Iterable[int], own: set[int]) -> Iterator[int]:
        """The parts of nodes that take several words, or that the task is known to have begun."""
        begun = {self._parts[part].step for part in own}
        return (
            p for p in found if not self._parts[p].is_elementwise or self._parts[p].step in begun
        )

    def _nearest(self, found: Iterable[int], known: set[int], sizes: set[int]) -> list[int]:
        """The part that a word stands for, or its siblings too where they were merged."""
        skips = {part: self._skipped_by(part, known) for part in found}
        ready = {part: skipped for part, skipped in skips.items() if skipped is not None}
        nearest = [part for part, skipped in ready.items() if ready.keys().isdisjoint(skipped)]
        are_siblings = len({self._parts[part].inputs for part in nearest}) == len(nearest)
        return (
            nearest if len(nearest) < 2 or (are_siblings and self._size(nearest) in sizes) else []
        )

    def _reachable(
        self, starts: Iterable[int], word: str, known: set[int], has_constant: bool
    ) -> Iterator[int]:
        """The nearest readers that a word could stand for, looking past what may be folded away."""
        waiting, seen = list(starts), set(known)
        for start in waiting:  # grows as it goes
            for reader in self._outline.readers[start]:
                part = self._parts[reader]
                if reader in seen or part.is_product:
                    continue
                seen.add(reader)
                is_possible = has_constant or not part.reads_constant
                if word in part.words and is_possible and reader not in self._behind:
                    yield reader
                elif part.is_optional:
                    waiting.append(reader)

    def _skipped_by(self, part: int, known: set[int]) -> list[int] | None:
        """The optional parts between what is known and this one. None if it needs any other."""
        path = [part]
        for each in path:  # grows as it goes
            path += [s for s in self._parts[each].inputs if s not in known and s not in path]
            if each != part and not self._parts[each].is_optional:
                return None
        return path[1:]

    def _passed_over(self, part: int, own: set[int]) -> Iterator[int]:
        """The optional parts that lead straight to one."""
        for source in self._parts[part].inputs:
            while source not in own and self._parts[source].is_optional:
                yield source
                source = self._parts[source].inputs[0]

    def _folded_into(self, part: int) -> list[int]:
        """What the compiler may make one with a shift: the scales and shifts that follow it."""
        is_shift = self._parts[part].is_affine and "add" in self._parts[part].words
        return self._outline.affine_chain(part)[1:] if is_shift else []

    def _joining(self, task: Task, products: Option) -> Iterator[int]:
        """What joins a task's two products: the softmax between them, or the Add that sums them."""
        if len(products) != 2:
            return
        first, second = products
        if len(task.products) > 1:
            path = [second]
            for part in path:  # grows as it goes
                later = (s for s in self._parts[part].inputs if self._follows(s, first))
                path += [source for source in later if source not in path]
            yield from (p for p in path if not self._parts[p].words.isdisjoint(task.words))
        elif self._parts[first].size == task.results[0].elements:
            yield from self._outline.sums_of(first, second)

    def _follows(self, part: int, product: int) -> bool:
        return bool(self._outline.needs[part] & self._outline.bit[product])

    def _size(self, parts: Iterable[int]) -> int:
        return sum(self._parts[part].size or 0 for part in parts)
