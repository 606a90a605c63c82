"""Generating the values of one input."""

import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from onnxtop.profiler.model.graph.protos import Array, Shape, show_shape
from onnxtop.profiler.model.inputs.constraints import Constraint, Exactly, Indices, OneOf, Positive
from onnxtop.profiler.model.sizes.axes import SAMPLE_RATE
from onnxtop.profiler.model.sizes.space import Sizes
from onnxtop.profiler.units import bits

# Larger inputs repeat, as copying is far quicker than drawing. A prime, so that rows differ.
_MAX_DRAWN = 4_194_301
_MAX_SETTINGS = 4
_WORDS = ("the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog")
_HERTZ = 16000

_PADDING_MASK = re.compile(r"pad(ding)?_?mask", re.IGNORECASE)
_MASK = re.compile(r"mask(?!ed)", re.IGNORECASE)
_POSITIONS = re.compile(r"position|pos_ids", re.IGNORECASE)
_LENGTH = re.compile(r"len(gth)?s?(?![a-z])", re.IGNORECASE)


class Fill(NamedTuple):
    """A way to generate an input's values, with words that describe it to the user."""

    description: str
    draw: Callable[[np.random.Generator, int], Array]
    """Draws up to so many values, which are repeated if they are fewer."""

    def make(self, shape: Shape, dtype: np.dtype[Any], random: np.random.Generator) -> Array:
        """Generate an array of this shape and type."""
        size = math.prod(shape)
        drawn = self.draw(random, min(size, _MAX_DRAWN))[:size]
        block = (drawn.astype(str) if dtype.kind == "O" else drawn).astype(dtype)
        array = np.empty(size, dtype)
        if size:
            whole = size - size % len(block)
            array[:whole].reshape(-1, len(block))[:] = block
            array[whole:] = block[: size - whole]
        return array.reshape(shape)


def constant(values: tuple[int, ...]) -> Fill:
    """A fill that repeats these values."""
    if len(set(values)) == 1:
        description = {0: "zeros", 1: "ones"}.get(values[0], f"all {values[0]}")
    else:
        description = show_shape(values)
    return Fill(description, lambda *_: np.array(values))


def choose_fill(
    name: str, dtype: np.dtype[Any], shape: Shape, constraint: Constraint | None, sizes: Sizes
) -> Fill:
    """Choose how to fill an input.

    The graph's constraint comes first and, within it, what the input's name and type call for.
    """
    if isinstance(constraint, Exactly):
        return constant(constraint.values)
    if isinstance(constraint, OneOf) and (
        dtype.kind == "O" or isinstance(constraint.values[0], int)
    ):
        return _one_of(constraint.values, f"random among its {len(constraint.values)} categories")
    if dtype.kind == "O":
        if isinstance(constraint, Indices):
            return _whole_numbers(constraint.low, constraint.high)
        return _one_of(_WORDS, "random words")
    if (fill := _fill_by_name(name, dtype, shape, constraint, sizes)) is not None:
        return fill
    if isinstance(constraint, Indices) and dtype.kind != "b":
        return _whole_numbers(constraint.low, min(constraint.high, _largest_whole(dtype) + 1))
    if name in sizes.values:
        return constant(sizes.values[name])
    if "float" in dtype.name:
        # A handful of floats are settings, such as a temperature, and rarely work when negative.
        is_setting = len(shape) <= 1 and math.prod(shape) <= _MAX_SETTINGS
        unsigned = "e8m0" in dtype.name
        return _uniform(0.5 if constraint == Positive() or is_setting or unsigned else -1, 1)
    if "int" in dtype.name and bits(dtype.name) <= 16 and constraint is None:  # pixels, samples
        high = _largest_whole(dtype) + 1
        return _whole_numbers(0 if dtype.name.startswith("u") else -high, high)
    # Ones are a valid mask, count, divisor and size.
    return constant((1,))


def _fill_by_name(
    name: str, dtype: np.dtype[Any], shape: Shape, constraint: Constraint | None, sizes: Sizes
) -> Fill | None:
    """The fill for an input that is named as a mask, positions, a length or a sample rate."""
    high = constraint.high if isinstance(constraint, Indices) else 2**31
    if _PADDING_MASK.search(name):
        return constant((0,))
    if _MASK.search(name):
        strict = isinstance(constraint, Indices) and constraint.reader is not None
        return constant((min(1, high - 1) if strict else 1,))
    if dtype.name not in ("int32", "int64"):
        return None
    if _POSITIONS.search(name):
        count = min(shape[-1] if shape else 1, _MAX_DRAWN)
        positions = np.minimum(np.arange(max(count, 1)) + sizes.past, high - 1)
        return Fill(f"positions from {positions[0]}", lambda *_: positions)
    if _LENGTH.search(name) and len(shape) <= 2 and math.prod(shape[1:]) == 1:
        length = sizes.past if "past" in name.lower() else sizes.length
        return constant((min(length, high - 1),))
    if SAMPLE_RATE.fullmatch(name):
        return constant((min(_HERTZ, high - 1),))
    return None


def _one_of(values: tuple[int | str, ...], description: str) -> Fill:
    return Fill(description, lambda random, count: random.choice(np.array(values), count))


def _uniform(low: float, high: float) -> Fill:
    return Fill(
        f"random in [{low}, {high})",
        lambda random, count: random.random(count, np.float32) * (high - low) + low,
    )


def _whole_numbers(low: int, high: int) -> Fill:
    if high - low <= 1:
        return constant((high - 1,))
    return Fill(
        f"random in [{low}, {high})", lambda random, count: random.integers(low, high, count)
    )


def _largest_whole(dtype: np.dtype[Any]) -> int:
    """A number up to which the type holds every whole number. It may hold more."""
    width = bits(dtype.name)
    if "float" in dtype.name:
        return {64: 2**53, 32: 2**24, 16: 2**8}.get(width, 2)
    return (1 << min(width - (not dtype.name.startswith("u")), 62)) - 1
