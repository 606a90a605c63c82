"""Sizes worth trying, read from a step whose inputs do not fit together."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

from onnxtop.profiler.model.graph.flat_graph import Step
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import Shape, operators
from onnxtop.profiler.model.shapes.facts import Facts
from onnxtop.profiler.model.shapes.needs import mismatches
from onnxtop.profiler.model.shapes.rules import is_too_short
from onnxtop.profiler.model.sizes.space import DEFAULTS, SizeSpace
from onnxtop.profiler.model.sizes.symbols import PLANES, Role, Symbol, SymbolSizes, own_symbol

COMMON_SIZES = (256, 512, 384, 320, 640, 240, 128, 64, 32, 28, 16, 299, 1024)

_SIGNALS = (Role.LENGTH, Role.AUDIO, Role.CHUNK)
_ALIGNED = operators("Add Concat Div Expand Max Min Mul Sub Sum Where")
_SECONDS = (2, 4, 8, 16, 32)

_Group = tuple[Symbol, ...]
"""Symbols that are given the same size."""


class Guesses:
    """The changes to a choice of sizes that might mend the conflict at one step."""

    def __init__(
        self, model: Model, space: SizeSpace, chosen: SymbolSizes, step: Step, facts: Facts
    ) -> None:
        self._model, self._space, self._step, self._facts = model, space, step, facts
        self._operands = [facts[name] for name in step.inputs]
        self._sizes = space.complete(chosen)
        self._shapes = space.sizes(chosen).shapes
        sources = [name for name in model.flat_graph.sources(step) if name in self._shapes]
        self._movable = {name: space.movable(name, chosen) for name in sources}
        self._suspects = space.symbols_of(sources, chosen)
        self._main = max(sources, key=lambda name: math.prod(self._shapes[name]), default="")
        for name, axes in self._movable.items():
            self._sizes |= {symbol: self._shapes[name][axis] for axis, symbol in axes.items()}

    def changes(self) -> Iterator[SymbolSizes]:
        """The changes, the likeliest first. None comes twice."""
        seen = {frozenset[tuple[Symbol, int]]()}
        resized = (dict.fromkeys(group, size) for group, size in self._resizings() if size > 0)
        for change in itertools.chain(self._adoptions(), self._corrections(), resized):
            news = frozenset((s, size) for s, size in change.items() if size != self._sizes.get(s))
            if news not in seen:
                seen.add(news)
                yield change

    def _adoptions(self) -> Iterator[SymbolSizes]:
        """Give an input that the step reads in its own shape the shape that it meets there.

        An axis is parted from its name if another of the step's inputs has that name too, and
        failing that, in case an input elsewhere has.
        """
        batches = self._space.axes.batch_symbols()
        for name in sorted(self._movable, key=lambda name: name == self._main):
            axes = self._movable[name]
            shared = {s for n, each in self._movable.items() if n != name for s in each.values()}
            for met, parted in itertools.product(self._shapes_met(name), (shared, axes.values())):
                change, batch = SymbolSizes(), SymbolSizes()
                for axis, symbol in axes.items():
                    if met.get(axis, 0) <= 1 or met[axis] == self._sizes[symbol]:
                        continue
                    if symbol in batches:
                        batch = dict.fromkeys(batches, met[axis])
                    else:
                        change[own_symbol(name, axis) if symbol in parted else symbol] = met[axis]
                yield from (change, change | batch)

    def _corrections(self) -> Iterator[SymbolSizes]:
        """Give each free size that the operator finds wrong the one that it wants, all at once."""
        wanted = dict(mismatches(self._step, self._operands))
        if len(wanted) > 1:
            roles = self._space.roles
            lines = (s for s in self._suspects if roles[s] not in (*PLANES, Role.BATCH))
            yield {s: wanted[self._sizes[s]] for s in lines if self._sizes[s] in wanted}

    def _shapes_met(self, name: str) -> Iterator[dict[int, int]]:
        """The sizes that an input's axes meet at the step, by axis."""
        shape, step, target = self._shapes[name], self._step, self._target()
        if step.op not in (*_ALIGNED, "Reshape"):
            return
        own = [each for each in step.inputs if name in self._model.inputs_behind(each)]
        if all(self._facts[each].shape != shape for each in own):
            return
        if step.op == "Reshape":
            yield dict(enumerate(target if len(target) >= len(shape) else ()))
            return
        others = (self._facts[each].shape for each in step.inputs if each not in own)
        for other in [target] if target else filter(None, others):
            met = dict(zip(reversed(range(len(shape))), reversed(other), strict=False))
            if step.op == "Concat":
                met.pop(step.attributes.get("axis", 0) % max(len(shape), 1), None)
            yield met

    def _target(self) -> Shape:
        """The shape that a Reshape or an Expand asks for, if it is known."""
        data = self._facts[self._step.input(1)].data
        if self._step.op not in ("Reshape", "Expand") or data is None:
            return ()
        return tuple(int(size) for size in data.flat)

    def _resizings(self) -> Iterator[tuple[_Group, int]]:
        """One new size for one group: first those that the step points to, then blind tries."""
        roles, sizes, suspects = self._space.roles, self._sizes, self._suspects
        # A picture stays square, and the layers of a cache stay alike, if that can be.
        alike = {role: tuple(s for s in suspects if roles[s] is role) for role in Role}
        batch = tuple(self._space.axes.batch_symbols()) if alike.pop(Role.BATCH) else ()
        alone = [(s,) for s in suspects if roles[s] not in (*PLANES, Role.BATCH)]
        groups = [group for group in dict.fromkeys([*alike.values(), *alone]) if group]
        lines = [group for group in groups if roles[group[0]] not in PLANES]
        is_short = is_too_short(self._step, self._operands)
        signals = [group for group in alone + groups if is_short and roles[group[0]] in _SIGNALS]

        if signals and self._reads_waveform():  # just enough for one frame would time nothing
            yield from ((group, DEFAULTS[Role.AUDIO]) for group in signals)
        wrong = mismatches(self._step, self._operands)
        for (got, wanted), group in itertools.product(wrong, lines):
            if sizes[group[0]] == got:
                yield group, wanted
        if batch and (target := self._target()) and self._step.op == "Reshape":
            yield batch, target[0]  # a batch that tracing fixed
        for ratio, group in itertools.product(self._ratios(), groups):
            yield from ((group, size) for size in self._scaled(group[0], ratio))
        for (got, wanted), group in itertools.product(wrong, lines):
            yield group, sizes[group[0]] + wanted - got  # it is joined to others
        for group in [*lines, batch] if batch else lines:
            yield from ((group, size) for size in self._sizes_nearby(roles[group[0]]))
        yield from ((group, DEFAULTS.get(roles[group[0]], 0)) for group in groups)
        yield from ((group, size) for size in COMMON_SIZES for group in groups)
        yield from ((group, DEFAULTS[Role.AUDIO]) for group in lines)
        for seconds, group in itertools.product(_SECONDS, signals):
            yield group, seconds * DEFAULTS[Role.AUDIO]
        # 1 broadcasts against anything, so it hides a conflict, and leaves little to time.
        main = self._movable.get(self._main, {}).values()
        yield from ((group, 1) for group in groups if set(main).isdisjoint(group))

    def _reads_waveform(self) -> bool:
        """Whether a step with a window slides it over samples, and not over frames or tokens."""
        return "Conv" not in self._step.op or self._operands[0].dim(1) in (1, 2)

    def _sizes_nearby(self, role: Role) -> list[int]:
        """The sizes of the step's operands, from the largest of those that they do not share."""
        if "Conv" in self._step.op:
            return []
        counts = Counter(size for fact in self._operands for size in fact.dims or () if size)
        if -1 not in (target := self._target()):
            counts.update(target)  # a length that tracing fixed
        usable = (size for size in counts if size > 1 or role is Role.CHANNELS)
        return sorted(usable, key=lambda size: (counts[size], -size))

    def _ratios(self) -> list[float]:
        """By how much a value is too short for its new shape, or for the weight that it meets."""
        step, value = self._step, self._facts[self._step.input(0)]
        if step.op == "Reshape" and value.shape and min(target := self._target(), default=-1) >= 0:
            wanted = (size or value.dim(axis) or 1 for axis, size in enumerate(target))
            return [math.prod(wanted) / max(math.prod(value.shape), 1)]
        if step.op not in ("Add", "Gemm", "MatMul"):
            return []
        shapes = {
            bool(self._model.inputs_behind(name)): self._facts[name].shape or ()
            for name in step.inputs[:2]
        }
        fed, stored = shapes.get(True, ()), shapes.get(False, ())
        if step.op != "Add":
            fed, stored = fed[-1:], stored if step.attributes.get("transB") else stored[:-1]
        pairs = zip(reversed(fed), reversed(stored), strict=False)
        return [wanted / size for size, wanted in pairs if wanted != size and min(size, wanted) > 1]

    def _scaled(self, symbol: Symbol, ratio: float) -> list[int]:
        """The sizes of a symbol that might make up for a value that is `ratio` times too short.

        A picture's patches may stand all in one row, or in rows and columns.
        """
        role = self._space.roles[symbol]
        if role is Role.GRID:  # it sizes the new shape, not the value
            ratio = 1 / ratio
        ratios = (math.sqrt(ratio), ratio) if role in PLANES else (ratio,)
        size = self._sizes[symbol]
        return [rounded(size * each) for each in ratios for rounded in (math.ceil, math.floor)]
