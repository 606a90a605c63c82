"""The instructions that put work on the GPU: what each computes, and whose results it reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from onnxtop.profiler.backends.amd.program.instructions import (
    PARAMETER,
    Instruction,
    Program,
    Shape,
)
from onnxtop.profiler.model.graph.protos import compute_type_of, operators
from onnxtop.profiler.units import bits

CONVOLUTION, DOT = "convolution", "dot"
PRODUCTS = (CONVOLUTION, DOT)
ELEMENTWISE = operators(
    """abs add ceil clip convert cos dequantizelinear div elu equal erf exp floor greater leaky less
    log max min mul nearbyint neg not pow prelu quantizelinear recip relu sigmoid sign sin sqrt sub
    tanh where"""
)

_LAUNCHES = re.compile(r"gpu::(?!set_stream|record_event|wait_event)|hip::(copy|fill)")
_ALLOCATES = ("load", "hip::allocate")
# A symbol is its operators joined by `_`. Each of these stands for what it is made of.
_MEANINGS = {
    "conv": CONVOLUTION,
    "gemm": DOT,
    "rsqrt": "sqrt",
    "layernorm": "reduce sub mul reduce add sqrt mul",
    "softmax": "reduce sub exp reduce div",
}
_SECOND_WORDS = re.compile(r"(?<=reduce)_(sum|mean|max|min|prod)|(?<=scan)_sum")


@dataclass(frozen=True)
class Operand:
    """An argument that a task reads."""

    name: str
    shape: Shape
    writers: tuple[int, ...]
    """The tasks that wrote it, by position. Several do where a concatenation was optimised away."""
    parameter: str | None
    """The input of the program that it is a view of."""
    is_constant: bool
    """Whether it follows from the weights alone."""


@dataclass(frozen=True)
class Task:
    """An instruction that launches kernels, copies or fills."""

    instruction: Instruction
    arguments: tuple[Shape, ...]
    """All of them, with the buffers for its result and its workspace."""
    operands: tuple[Operand, ...]
    """Those that it reads, each once."""

    @cached_property
    def words(self) -> tuple[str, ...]:
        """The operators that its name spells, in order."""
        instruction = self.instruction
        name = _SECOND_WORDS.sub("", instruction.symbol or instruction.operator.partition("::")[2])
        words = " ".join(_MEANINGS.get(word, word) for word in name.split("_")).split()
        adds_operand = instruction.attributes.get("beta", "0") != "0"
        return (*words, "add") if adds_operand and DOT in words else tuple(words)

    @cached_property
    def products(self) -> tuple[str, ...]:
        """Its convolutions and matrix products. A task that has any is heavy."""
        return tuple(word for word in self.words if word in PRODUCTS)

    @property
    def is_elementwise(self) -> bool:
        """Whether it is a kernel of elementwise operators alone."""
        *words, last = self.words or ("",)
        return last == "kernel" and bool(words) and ELEMENTWISE.issuperset(words)

    @property
    def results(self) -> tuple[Shape, ...]:
        return self.instruction.shape.parts

    @property
    def flops(self) -> int | None:
        """Those of a library's product, whose first two arguments are its operands."""
        if self.instruction.symbol or not self.products or len(self.arguments) < 3:
            return None
        (left, right, *_), result = self.arguments, self.results[0]
        if not (left.lens and right.lens and right.elements):
            return None
        if self.products == (DOT,):
            return 2 * result.elements * left.lens[-1]
        places = left if "backwards" in self.words else result
        return 2 * places.elements * right.elements // right.lens[0]

    @property
    def bytes_moved(self) -> int | None:
        """Each operand read once, and each result written once."""
        if "slice" in self.words and len(self.products) == 1:
            return None  # how much of its operands it reads was compiled away
        written = self.instruction.shape.bytes
        read = [operand.shape.bytes for operand in self.operands]
        if "gather" in self.words and read:
            read[0] = min(read[0], written)
        return written + sum(read)

    @property
    def compute_type(self) -> str | None:
        """The type of its products' operands, or else that of the numbers that it works on."""
        operands = [operand.shape for operand in self.operands]
        if not self.products:
            shapes = [*self.results, *operands]
            return next(iter(_types(shapes, wide=True) or _types(shapes, wide=False)), None)
        if not self.instruction.symbol:
            return compute_type_of(operands[0].dtype) if operands else None
        # MLIR lists a product's operands in no fixed place among its biases and scales.
        tensors = sorted(
            (each for each in operands if each.stored > 1), key=lambda s: bits(s.dtype)
        )
        return next(iter(_types(tensors, wide="quant" not in self.words)), None)


def tasks_of(program: Program) -> list[Task]:
    """The tasks of the main module, in order of execution."""
    tasks: list[Task] = []
    values: dict[str, _Value] = {}
    for instruction in program.main:
        arguments = [values[name] for name in instruction.arguments]
        if _LAUNCHES.match(instruction.operator) and arguments:
            target = arguments[-1].buffer
            read = {name: values[name] for name in instruction.arguments[:-1]}
            operands = tuple(v.as_operand(name) for name, v in read.items() if not v.is_blank)
            target.writers.append(len(tasks))
            target.varies |= not all(operand.is_constant for operand in operands)
            value = _Value(instruction.shape, target, len(tasks))
            tasks.append(Task(instruction, tuple(each.shape for each in arguments), operands))
        elif arguments and not arguments[0].buffer.is_arena:
            value = _Value(instruction.shape, arguments[0].buffer, arguments[0].writer)
        else:
            value = _Value(instruction.shape, _Buffer(instruction))
        values[instruction.name] = value
    return tasks


class _Buffer:
    """The memory that one instruction stands for, and of which others are views."""

    def __init__(self, origin: Instruction) -> None:
        self.is_arena = origin.operator == "hip::hip_allocate_memory"
        self.is_allocated = origin.operator in _ALLOCATES
        self.parameter = origin.name if origin.operator == PARAMETER else None
        self.varies = self.parameter is not None
        self.writers: list[int] = []


@dataclass(frozen=True)
class _Value:
    shape: Shape
    buffer: _Buffer
    writer: int | None = None
    """The task whose result this is. None for a buffer as a whole, whoever wrote to it."""

    @property
    def is_blank(self) -> bool:
        """Whether nothing has been written to it, as to a library's workspace."""
        return self.buffer.is_allocated and not self.buffer.writers

    def as_operand(self, name: str) -> Operand:
        buffer = self.buffer
        writers = tuple(buffer.writers) if self.writer is None else (self.writer,)
        parameter = None if writers else buffer.parameter
        return Operand(name, self.shape, writers, parameter, not buffer.varies)


def _types(shapes: Sequence[Shape], *, wide: bool) -> list[str]:
    """The compute types among shapes: those of more than 8 bits, or else those of 8."""
    chosen = (shape for shape in shapes if (bits(shape.dtype) > 8) == wide)
    return [name for shape in chosen if (name := compute_type_of(shape.dtype))]
