"""Checking a provider's outputs against an unoptimised run of the original model on the CPU."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import msgspec
import numpy as np

from onnxtop.profiler.analysis.accuracy import TOLERANCES, OutputCheck, check_outputs, coarsest
from onnxtop.profiler.errors import InputError, OnnxtopError, RunError
from onnxtop.profiler.monitor.jobs import Evaluation, evaluate
from onnxtop.profiler.options import Trait
from onnxtop.profiler.settings import RunSettings, options_with


class NoReferenceError(RunError):
    """The model runs on the chosen provider, but not on the CPU."""


class Verdict(msgspec.Struct, frozen=True):
    """The result of verifying a model's outputs.

    `verify --json` prints it and a suite keeps it, so a new field needs a default.
    """

    status: Literal["passed", "failed", "inconclusive"]
    summary: str
    provider: str
    precision: str
    """The coarsest precision that took part."""
    tolerance: float
    outputs: tuple[OutputCheck, ...]
    """The check of each output, the worst first."""
    notes: tuple[str, ...] = ()

    @property
    def line(self) -> str:
        return f"{self.status.upper()}: {self.summary}"


class Verifier:
    """Verifies any number of settings, and runs the reference once for each set of inputs."""

    def __init__(self, tolerance: float | None = None) -> None:
        self._tolerance = tolerance
        self._references: dict[tuple[bytes, int], Evaluation] = {}

    def verify(self, settings: RunSettings, on_stage: Callable[[str], None]) -> Verdict:
        """Run the model with `settings`, and check its outputs against the reference.

        An exception that `on_stage` raises stops the runner and propagates.
        """
        tested = evaluate(settings, on_stage=on_stage)
        reference = self._reference(settings, on_stage)
        precision = coarsest(_precisions(reference, tested))
        tolerance = TOLERANCES[precision] if self._tolerance is None else self._tolerance
        checks = check_outputs(reference.outputs, tested.outputs, tolerance)
        if not checks:
            raise InputError(f"{settings.model} gave no output values, so nothing can be verified")
        if not all(check.passed for check in checks):
            again = self._reference(settings, on_stage, run=2)
            repeats = check_outputs(reference.outputs, again.outputs, tolerance)
            random = {check.name for check in repeats if not check.passed}
            checks = [msgspec.structs.replace(c, random=c.name in random) for c in checks]

        status, summary = _judge(checks, tested.setup.provider_label)
        outputs = tuple(sorted(checks, key=_badness, reverse=True))
        provider, notes = tested.setup.provider, tested.setup.notes
        return Verdict(status, summary, provider, precision, tolerance, outputs, notes)

    def _reference(
        self, settings: RunSettings, on_stage: Callable[[str], None], run: int = 1
    ) -> Evaluation:
        """The reference's outputs for these settings. Another `run` number runs it again."""
        fields = {"model": settings.model, **settings.given(*options_with(Trait.DEFINES_OUTPUTS))}
        key = (msgspec.json.encode(fields), run)
        if key not in self._references:
            try:
                self._references[key] = evaluate(
                    RunSettings(provider="cpu", **fields),
                    optimise=False,
                    on_stage=lambda stage: on_stage(f"{stage} (reference)"),
                )
            except OnnxtopError as error:
                raise NoReferenceError(f"the reference run on the CPU failed: {error}") from None
        return self._references[key]


def _precisions(reference: Evaluation, tested: Evaluation) -> Iterator[str]:
    # The reference has no flags, so its precision is the one that the model is stored in.
    yield from reference.setup.precision.split("+")
    yield from tested.setup.precision.split("+")
    if tested.setup.tf32:
        yield "tf32"
    if any(values.dtype == np.float16 for values in reference.outputs.values()):
        yield "fp16"


def _judge(
    checks: Sequence[OutputCheck], provider: str
) -> tuple[Literal["passed", "failed", "inconclusive"], str]:
    if any(not check.passed and not check.random for check in checks):
        return "failed", f"{provider} is not within tolerance"
    if any(check.random for check in checks):
        return "inconclusive", "the model is random by itself: two runs on the CPU differ"
    if all(check.blank for check in checks):
        return "inconclusive", (
            "every output is empty, zero, NaN or infinite on the CPU too; "
            "give real data with --inputs"
        )
    return "passed", f"{provider} meets tolerance"


def _badness(check: OutputCheck) -> tuple[bool, float, bool]:
    error = math.inf if check.error is None else check.error
    return not check.passed and not check.random, error, not check.blank
