"""What the checks of accuracy give. A suite keeps a verdict, so a new field needs a default."""

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec

Status = Literal["passed", "failed", "inconclusive"]

TOLERANCES = {
    "fp32": 1e-3,
    "tf32": 1e-2,
    "fp16": 2e-2,
    "int8 blocks": 5e-2,
    "bf16": 1e-1,
    "int8": 3e-1,
    "fp8": 3e-1,
    "int4": 3e-1,
    "fp4": 3e-1,
}
"""The relative error that passes, for each precision."""

MOST_DECIBELS = 150.0
"""Where the scale of SQNR ends either way. Above it, fp32 values are equal to their last bit."""

SKETCH_SUMS = 32
MOST_SKETCHES = 16


class Sketch(msgspec.Struct, frozen=True):
    """One output in a few numbers, to compare with another card's. See `sketches.py`."""

    form: str
    """What must be just the same: its shape, and how many values are not finite."""
    sums: Annotated[tuple[float, ...], msgspec.Meta(min_length=SKETCH_SUMS, max_length=SKETCH_SUMS)]
    is_labels: bool


Sketches = Annotated[dict[str, Sketch], msgspec.Meta(max_length=MOST_SKETCHES)]
"""Those of a model's first outputs, by name."""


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
    def is_wrong(self) -> bool:
        return not self.passed and not self.random

    @property
    def summary(self) -> str:
        error = "" if self.error is None else f", error {self.error:.2g}"
        if self.random:
            return f"{self.name!r}{error}: differs between two runs on the CPU"
        if self.blank and self.passed:
            return f"{self.name!r}{error}: empty, zero, NaN or infinite, as on the CPU"
        return f"{self.name!r}{error}: {self.detail}"


class Layer(msgspec.Struct, frozen=True):
    """How one tensor inside the model compares. With a stray NaN or infinity it has no figures."""

    node: str
    tensor: str
    sqnr_db: float | None
    cosine: float | None
    """Also None where one side alone is all zero."""


class Verdict(msgspec.Struct, frozen=True):
    """The result of verifying a model."""

    status: Status
    summary: str
    provider: str
    precision: str
    """The coarsest precision in which the two sides differ."""
    tolerance: float
    outputs: tuple[OutputCheck, ...]
    """The check of each output, the worst first."""
    notes: tuple[str, ...] = ()
    against: str | None = None
    """The reference, if it was another model."""
    overflow: str | None = None
    """The node whose values leave fp16's range, and ruin the outputs."""
    layers: tuple[Layer, ...] = ()
    """In order of execution."""
    worst_layer: str | None = None
    """The node at which most of the error enters."""
    first_nan: str | None = None
    """The first node that gives a NaN or an infinity which the reference does not."""

    @property
    def line(self) -> str:
        return f"{self.status.upper()}: {self.summary}"


def coarsest(precisions: Iterable[str]) -> str:
    known = [name for name in precisions if name in TOLERANCES]
    return max(known, key=TOLERANCES.__getitem__, default="fp32")
