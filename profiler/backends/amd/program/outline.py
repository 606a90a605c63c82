"""A model's graph in the terms of MIGraphX's kernel names.

Each node becomes a chain of parts, each of which a kernel's name spells with one word: a Conv with
a bias is `convolution`, then `add`. What the compiler folds away has no part: work on constants
and on shapes, and views.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from onnxtop.profiler.backends.amd.program.tasks import CONVOLUTION, DOT, ELEMENTWISE
from onnxtop.profiler.model.cost.problems import Problem
from onnxtop.profiler.model.graph.flat_graph import FlatGraph, Step
from onnxtop.profiler.model.graph.protos import operators
from onnxtop.profiler.model.shapes.facts import Facts
from onnxtop.profiler.model.shapes.products import (
    CONVOLUTIONS,
    Attention,
    Convolution,
    MatrixProduct,
)

_READ_SHAPES = operators("Shape Size")
_VIEWS = operators(
    "Dropout Expand Flatten Identity Reshape Slice Split Squeeze Transpose Unsqueeze"
)
_MAY_VANISH = operators("Cast Concat DequantizeLinear Pad QuantizeLinear")
_COMPOSITES = ("Gelu", "HardSigmoid", "HardSwish", "Normalization", "Softmax")
_AFFINE = {"Add": "add", "Sub": "add sub", "Mul": "mul", "Div": "mul div"}
# For operators that are not spelt by their own name: the words, any of which marks it.
_WORDS = {
    "AveragePool": "pooling reduce",
    "Cast": "convert",
    "CumSum": "scan",
    "Div": "div mul",
    "GlobalAveragePool": "pooling reduce",
    "GlobalMaxPool": "pooling reduce",
    "LeakyRelu": "leaky",
    "MaxPool": "pooling",
    "Pow": "pow mul",
    "Resize": "resize gather",
    "Softmax": "exp",
    "Sum": "add",
    **dict.fromkeys(("BiasGelu", "FastGelu", "Gelu"), "erf tanh exp"),
    **dict.fromkeys(("HardSigmoid", "HardSwish"), "clip"),
}


@dataclass(frozen=True)
class Part:
    """An input of the model, or one operation of a node."""

    step: Step | None
    words: frozenset[str]
    """Any of these stands for it in a kernel's name."""
    inputs: tuple[int, ...]
    """The parts that it reads, by position. Constants are left out."""
    size: int | None
    """The elements of its result."""
    is_main: bool = True
    """False for what a node does besides, such as adding a bias."""
    is_optional: bool = False
    """The compiler may fold it into another, so that no name spells it."""
    is_affine: bool = False
    """It scales or shifts by a constant. Several in a row are folded into one."""
    reads_constant: bool = False
    """That constant is a tensor, so a kernel takes it as an argument. A scalar is compiled in."""
    is_product: bool = False
    product: Convolution | MatrixProduct | None = None
    """None for a product whose sizes are not known."""
    weights: int = 0
    """The elements of a product's constant operand."""

    @property
    def is_elementwise(self) -> bool:
        """Whether its node is no more than its word, as a Softmax is more than its `exp`."""
        op = self.step.op if self.step else ""
        return self.words <= ELEMENTWISE and not op.endswith(_COMPOSITES)


class Outline:
    """The parts of a graph in dependency order, and what each depends on.

    The model's inputs and its products are its landmarks, which no compiler moves past each other.
    A set of them is an integer, with one bit for each.
    """

    def __init__(self, graph: FlatGraph, facts: Facts, problems: Sequence[Problem]) -> None:
        self.parts: list[Part] = []
        self.by_value: dict[str, int] = {}
        """The part behind each value that depends on an input."""
        self.readers: defaultdict[int, list[int]] = defaultdict(list)
        self.landmarks: list[int] = []
        """The part of each bit."""
        self.bit: list[int] = []
        """Each part's own, or 0."""
        self.needs: list[int] = []
        """The landmarks that each part depends on, itself included."""
        self._graph, self._facts = graph, facts
        self._problems: defaultdict[Step, list[Problem]] = defaultdict(list)
        for problem in problems:
            if not problem.is_pattern:
                self._problems[problem.steps[0]].append(problem)
        for step in graph.steps:
            self._add_step(step)

    def needs_of(self, value: str) -> int | None:
        """The landmarks that a value depends on. None if the graph has no such value."""
        if value in self.by_value:
            return self.needs[self.by_value[value]]
        return 0 if value in self._graph.producer else None

    def affine_chain(self, part: int) -> list[int]:
        """A part, and the scales and shifts in a row that alone read it."""
        chain = [part]
        while len(readers := self.readers[chain[-1]]) == 1 and self.parts[readers[0]].is_affine:
            chain += readers
        return chain

    def sums_of(self, first: int, second: int) -> list[int]:
        """The additions of one product to another, which MIGraphX makes into one product."""
        one, other = (self.readers[self.affine_chain(part)[-1]] for part in (first, second))
        return [part for part in one if part in other and "add" in self.parts[part].words]

    def _add_step(self, step: Step) -> None:
        for name in step.inputs:
            is_made = name in self._graph.producer or name in self._graph.constants
            if name and not is_made and name not in self.by_value:
                self.by_value[name] = self._add(Part(None, frozenset(), (), self._facts[name].size))
        read = step.inputs[:1] if step.op in _VIEWS else step.inputs
        inputs = tuple(self.by_value[name] for name in read if name in self.by_value)
        if not (inputs and step.outputs) or step.op in _READ_SHAPES:
            return
        if step.op not in _VIEWS:
            whole = Part(step, frozenset(), inputs, self._facts[step.outputs[0]].size)
            for part in self._products(whole) if step in self._problems else self._others(whole):
                inputs = (self._add(replace(part, inputs=inputs)),)
        self.by_value |= dict.fromkeys(step.outputs, inputs[0])

    def _add(self, part: Part) -> int:
        index = len(self.parts)
        needs = bit = 0
        if part.is_product or part.step is None:
            needs = bit = 1 << len(self.landmarks)
            self.landmarks.append(index)
        for source in dict.fromkeys(part.inputs):
            needs |= self.needs[source]
            self.readers[source].append(index)
        self.parts.append(part)
        self.bit.append(bit)
        self.needs.append(needs)
        return index

    def _products(self, whole: Part) -> Iterator[Part]:
        assert whole.step
        step = whole.step
        word = CONVOLUTION if step.op in CONVOLUTIONS else DOT
        heavy = replace(whole, words=frozenset([word]), is_product=True)
        for problem in self._problems[step]:
            match problem.product:
                case Attention(g, queries, keys, key_size, value_size):
                    scores = MatrixProduct(g, queries, keys, key_size)
                    yield replace(heavy, product=scores, size=g * queries * keys)
                    yield replace(_minor(whole, "exp"), size=g * queries * keys)
                    yield replace(heavy, product=MatrixProduct(g, queries, value_size, keys))
                case MatrixProduct(g, m, n, _) as product:
                    weights = self._weights(step, product)
                    yield replace(heavy, product=product, size=g * m * n, weights=weights)
                case Convolution() as product:
                    yield replace(heavy, product=product, weights=self._weights(step, product))
                case _:
                    yield heavy
        if step.op in ("Conv", "ConvTranspose", "Gemm") and step.input(2):
            yield _affine(whole, "add")

    def _weights(self, step: Step, product: Convolution | MatrixProduct) -> int:
        left, right = (step.input(slot) for slot in (0, 3 if step.op.startswith("QL") else 1))
        if isinstance(product, Convolution):
            size = product.filters * product.channels // product.groups * math.prod(product.kernel)
            return 0 if right in self.by_value else size
        if left not in self.by_value:
            return self._facts[left].size or 0
        is_packed = step.op in ("MatMulNBits", "MatMulBnb4")
        size = product.k * product.n if is_packed else self._facts[right].size or 0
        return 0 if right in self.by_value else size

    def _others(self, whole: Part) -> Iterator[Part]:
        assert whole.step
        op = whole.step.op
        affine = [_affine(whole, word) for word in ("mul", "add")]
        if op == "BatchNormalization":
            yield from (affine[0], replace(affine[1], is_main=True))
        elif op.endswith("Normalization"):
            yield from (replace(whole, words=frozenset(["sqrt"])), *affine)
        elif op in _AFFINE and len(whole.inputs) == 1:
            constants = (name for name in whole.step.inputs if name not in self.by_value)
            is_tensor = any(self._facts[name].size != 1 for name in constants)
            yield replace(_affine(whole, _AFFINE[op]), is_main=True, reads_constant=is_tensor)
        else:
            words = "reduce" if op.startswith("Reduce") else _WORDS.get(op, op.lower())
            yield replace(whole, words=frozenset(words.split()), is_optional=op in _MAY_VANISH)


def _minor(whole: Part, words: str) -> Part:
    return replace(whole, words=frozenset(words.split()), is_main=False, is_optional=True)


def _affine(whole: Part, words: str) -> Part:
    return replace(_minor(whole, words), is_affine=True, reads_constant=True)
