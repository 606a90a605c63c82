"""How far a model's outputs are from a reference, and how far they may be."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

Outputs: TypeAlias = Mapping[str, NDArray[Any]]

TOLERANCES = {
    "fp32": 1e-3,
    "tf32": 1e-2,
    "fp16": 2e-2,
    "bf16": 1e-1,
    "int8": 3e-1,
    "fp8": 3e-1,
    "int4": 3e-1,
    "fp4": 3e-1,
}
"""The relative error that passes, for each precision."""
PEAK_FACTOR = 10
"""How many times further off one value may be than the output as a whole."""

_MASKED = -1e4  # models fill masked scores with this or less, which would drown all other values


class OutputCheck(msgspec.Struct, frozen=True):
    """How one output compares with the reference."""

    name: str
    passed: bool
    error: float | None
    """The relative error.

    None where no number says it: another shape or type, a stray NaN, a missing output.
    """
    detail: str
    blank: bool = False
    """Whether the reference holds no value but 0, NaN and infinity. A match then shows nothing."""
    random: bool = False
    """Whether two runs of the reference differ. A mismatch then shows nothing."""

    @property
    def summary(self) -> str:
        error = "" if self.error is None else f", error {self.error:.2g}"
        if self.random:
            return f"{self.name!r}{error}: differs between two runs on the CPU"
        if self.blank and self.passed:
            return f"{self.name!r}{error}: empty, zero, NaN or infinite, as on the CPU"
        return f"{self.name!r}{error}: {self.detail}"


def coarsest(precisions: Iterable[str]) -> str:
    """The least exact of the precisions that take part in a run. It sets the run's tolerance."""
    known = [name for name in precisions if name in TOLERANCES]
    return max(known, key=TOLERANCES.__getitem__, default="fp32")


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
    return values.size == 0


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
    """The share of values that differ. Rounding can flip a near tie, so some may."""
    wrong = np.flatnonzero(expected != actual)
    if not wrong.size:
        return 0.0, "identical"
    first = _value_at(expected, actual, wrong[0])
    return wrong.size / expected.size, f"{wrong.size} of {expected.size} values differ; {first}"


def _numeric_error(expected: NDArray[Any], actual: NDArray[Any]) -> tuple[float | None, str]:
    """The relative RMS error, or the worst value's error over `PEAK_FACTOR` if that is more."""
    want, got = expected.astype(np.float64).ravel(), actual.astype(np.float64).ravel()
    finite = np.isfinite(want) & np.isfinite(got)
    same = (want == got) | (np.isnan(want) & np.isnan(got))
    if (strays := np.flatnonzero(~finite & ~same)).size:
        first = _value_at(expected, actual, strays[0])
        return None, f"{strays.size} of {want.size} values differ by NaN or infinity; {first}"
    if same.all():
        return 0.0, "identical"

    want[~finite] = got[~finite] = 0
    ordinary = finite & (want > _MASKED)
    if not ordinary.any():
        ordinary = finite
    scale = _rms(want[ordinary]) or 1.0
    with np.errstate(over="ignore", invalid="ignore"):
        difference = np.abs(got - want)
        relative = difference / (np.abs(want) + scale)
        overall = max(_rms(difference[ordinary]) / scale, _rms(relative))
    worst = relative.argmax()
    error = max(overall, float(relative[worst]) / PEAK_FACTOR)
    return (error if np.isfinite(error) else None), _value_at(expected, actual, worst)


def _rms(values: NDArray[np.float64]) -> float:
    peak = float(np.abs(values).max())  # dividing by it keeps the squares in range
    return peak and peak * float(np.sqrt(np.mean(np.square(values / peak))))


def _value_at(expected: NDArray[Any], actual: NDArray[Any], position: np.intp) -> str:
    def spell(values: NDArray[Any]) -> str:
        value = values.item(position)
        return f"{value:.7g}" if isinstance(value, float) else repr(value)

    index = [int(axis) for axis in np.unravel_index(position, expected.shape)]
    return f"{index or 'it'} is {spell(actual)}, expected {spell(expected)}"
