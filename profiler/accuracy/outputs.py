"""How far a model's outputs are from a reference."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onnxtop.profiler.accuracy.verdict import OutputCheck

Outputs: TypeAlias = Mapping[str, NDArray[Any]]
_Floats: TypeAlias = NDArray[np.float64]
_Selection: TypeAlias = NDArray[np.bool_]

FP16_MAX = float(np.finfo(np.float16).max)
MASKED = -1e4
"""Models fill masked scores with this or less, which would drown all other values."""

# How many times further off than the output as a whole these may be.
_ONE_VALUE_FACTOR = 10
_SMALL_PART_FACTOR = 3
# In powers of two: the gap that sets a part of an output apart, the odds against its coming about
# by chance, and how far below the largest value there is nothing but the residue of rounding.
_LEAST_GAP, _LEAST_ODDS, _RESIDUE = 3, 16, 20


def check_outputs(reference: Outputs, tested: Outputs, tolerance: float) -> list[OutputCheck]:
    """Check every output that either side has."""
    checks = []
    for name in {**reference, **tested}:
        if name in reference and name in tested:
            error, detail = _error(reference[name], tested[name])
            passed = error is not None and error <= tolerance
            checks.append(OutputCheck(name, passed, error, detail, _is_blank(reference[name])))
        else:
            detail = "missing" if name in reference else "absent from the reference"
            checks.append(OutputCheck(name, False, None, detail))
    return checks


def _is_blank(values: NDArray[Any]) -> bool:
    if values.dtype.kind == "f":
        return not values[np.isfinite(values)].any()
    is_mask = values.dtype.itemsize == 1 and values.size > 1
    return not values.any() if is_mask else values.size == 0


def _error(expected: NDArray[Any], actual: NDArray[Any]) -> tuple[float | None, str]:
    """An output's error, if a number can say it, and a few words on where it differs."""
    if actual.shape != expected.shape:
        return None, f"shape {list(actual.shape)}, expected {list(expected.shape)}"
    if actual.dtype.kind != expected.dtype.kind:
        return None, f"type {actual.dtype}, expected {expected.dtype}"
    if expected.size == 0:
        return 0.0, "empty"
    if expected.dtype.kind == "f":
        return _numeric_error(expected, actual)
    labels = _label_error(expected, actual)
    if expected.dtype in (np.int8, np.uint8):
        # Bytes are labels in some models, and rounded quantities such as pixels in others.
        return min(labels, _numeric_error(expected, actual), key=lambda error: error[0] or 0)
    return labels


def _label_error(expected: NDArray[Any], actual: NDArray[Any]) -> tuple[float, str]:
    """The share of values that differ. Rounding can flip a near tie, so some may.

    The share is of the values that stand out from the commonest, which may be few in a mask.
    """
    wrong = np.flatnonzero(expected != actual)
    if not wrong.size:
        return 0.0, "identical"
    foreground = expected.size - int(np.unique(expected, return_counts=True)[1].max())
    error = min(wrong.size / (foreground or expected.size), 1.0)
    first = _value_at(expected, actual, wrong[0])
    return error, f"{wrong.size} of {expected.size} values differ; {first}"


def _numeric_error(expected: NDArray[Any], actual: NDArray[Any]) -> tuple[float | None, str]:
    """The error of the whole, or of a part with smaller values if that is more."""
    want, got = expected.astype(np.float64).ravel(), actual.astype(np.float64).ravel()
    finite = np.isfinite(want) & np.isfinite(got)
    same = (want == got) | (np.isnan(want) & np.isnan(got))
    if (strays := np.flatnonzero(~finite & ~same)).size:
        first = _value_at(expected, actual, strays[0])
        return None, f"{strays.size} of {want.size} values differ by NaN or infinity; {first}"
    if same.all():
        return 0.0, "identical"

    want[~finite] = got[~finite] = 0
    ordinary = finite & (want > MASKED)
    if not ordinary.any():
        ordinary = finite
    error, worst = _relative_error(want, got, ordinary)
    for part in _small_parts(np.where(ordinary, want, 0).reshape(expected.shape)):
        places = np.flatnonzero(part.ravel() & ordinary)
        of_part, worst_of_part = _relative_error(want[places], got[places], ordinary[places])
        if of_part / _SMALL_PART_FACTOR > error:
            error, worst = of_part / _SMALL_PART_FACTOR, places[worst_of_part]
    return (error if np.isfinite(error) else None), _value_at(expected, actual, worst)


def _relative_error(want: _Floats, got: _Floats, ordinary: _Selection) -> tuple[float, np.intp]:
    """The RMS error or, if more, a share of the worst value's; and the place of that value."""
    scale = rms(want[ordinary]) or 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        difference = np.abs(got - want)
        relative = difference / (np.abs(want) + scale)
        overall = max(rms(difference[ordinary]) / scale, rms(relative))
    worst = relative.argmax()
    factor = max(_ONE_VALUE_FACTOR, math.log2(want.size))  # the worst of many is worse by chance
    return max(overall, float(relative[worst]) / factor), worst


def _small_parts(values: _Floats) -> Iterator[_Selection]:
    """The parts of an output that hold another quantity, such as scores beside boxes in pixels.

    A gap in size sets them apart, between slices along one axis or between single values. Values
    that are small by chance, as any tensor has, leave no such gap.
    """
    if values.min() >= 0 and values.max() <= 1:
        return  # probabilities are one quantity, and the slight ones are of no account
    sizes, axes = np.abs(values), set(range(values.ndim))
    slices = [sizes.max(tuple(axes - {axis}), keepdims=True) for axis in axes if len(axes) > 1]
    for peaks in (sizes, *slices):
        levels = np.unique(np.frexp(peaks[peaks > 0])[1]).tolist()
        for below, above in pairwise(levels):
            if (gap := above - below - 1) >= _LEAST_GAP and levels[-1] - below < _RESIDUE:
                part = np.broadcast_to((peaks > 0) & (peaks < 2.0**below), values.shape)
                if gap * np.count_nonzero(sizes[part]) >= _LEAST_ODDS:
                    yield part


def rms(values: _Floats) -> float:
    peak = float(np.abs(values).max())  # dividing by it keeps the squares in range
    return peak and peak * float(np.sqrt(np.mean(np.square(values / peak))))


def _value_at(expected: NDArray[Any], actual: NDArray[Any], position: np.intp) -> str:
    def spell(values: NDArray[Any]) -> str:
        value = values.item(position)
        return f"{value:.7g}" if isinstance(value, float) else repr(value)

    index = [int(axis) for axis in np.unravel_index(position, expected.shape)]
    return f"{index or 'it'} is {spell(actual)}, expected {spell(expected)}"
