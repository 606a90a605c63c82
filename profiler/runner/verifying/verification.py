"""Judging a provider's outputs by an unoptimised run on the CPU, of the same model or another."""

import math
import random
from collections.abc import Sequence
from functools import cached_property, partial

from msgspec.structs import replace

from onnxtop.profiler.accuracy.outputs import Outputs, check_outputs
from onnxtop.profiler.accuracy.tolerance import (
    differing_weights,
    has_int8_blocks,
    narrow_arithmetic,
    quantises,
)
from onnxtop.profiler.accuracy.verdict import TOLERANCES, OutputCheck, Status, Verdict, coarsest
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.fp16.converter import convert_to_fp16
from onnxtop.profiler.model.graph.model_file import Model, read_model
from onnxtop.profiler.model.graph.protos import all_nodes
from onnxtop.profiler.model.inputs.making import infer_shapes
from onnxtop.profiler.model.shapes.facts import Facts
from onnxtop.profiler.model.source.resolving import display_name
from onnxtop.profiler.ort.runtime import load_runtime
from onnxtop.profiler.protocol.channel import Outbox
from onnxtop.profiler.protocol.verdicts import NoReference, Verified, Verify
from onnxtop.profiler.runner.session.bench import Bench
from onnxtop.profiler.runner.session.giving_up import GivenUpError
from onnxtop.profiler.runner.verifying.edits import NUDGE, nudge_quantisers
from onnxtop.profiler.runner.verifying.layers import compare_layers
from onnxtop.profiler.runner.verifying.overflow import find_overflow
from onnxtop.profiler.runner.verifying.side import Side, SideError
from onnxtop.profiler.runner.verifying.subject import Subject, run_subject
from onnxtop.profiler.stages import Stage

_TOLERANCE_IN_NUDGES = 3


def verify(request: Verify, outbox: Outbox) -> None:
    """Serve a `Verify`."""
    try:
        subject = _run_subject(request, outbox)
    except SideError as error:  # a generation has run the reference's encoder
        outbox.send(NoReference(str(error)))
        return
    with subject.loaded.bench.files.being_loaded():  # each check loads them again
        answer = _answer(request, subject)
    outbox.send(answer)


def _answer(request: Verify, subject: Subject) -> Verified | NoReference:
    verification = _Verification(request, subject)
    try:
        expected = verification.run_reference()
    except SideError as error:
        return NoReference(str(error))
    return Verified(verification.judge(expected, subject.outputs))


def _run_subject(request: Verify, outbox: Outbox) -> Subject:
    """Run the model on the first provider that takes any of it."""
    given_up: dict[str, str] = {}
    while True:
        try:
            bench = Bench(request.settings.changed(tracer="none"), given_up, outbox)
            return run_subject(bench, request.against)
        except GivenUpError as error:
            given_up[error.name] = str(error)


class _Verification:
    """The checks of one subject, and the notes that they leave."""

    def __init__(self, request: Verify, subject: Subject) -> None:
        self._request, self._subject = request, subject
        self._notes = list(subject.notes)
        self._loaded = loaded = subject.loaded
        self._reference = Side.reference(loaded, subject.reference)
        self._is_editable = not (loaded.model.is_ort_format or self._reference.model.is_ort_format)
        if request.layers and not self._is_editable:
            raise InputError(
                "--layers cannot look into an .ort file; name the .onnx that it is from"
            )

    def run_reference(self) -> Outputs:
        self._loaded.bench.enter_stage(Stage.RUNNING_REFERENCE)
        # Sessions of one process would otherwise draw alike, and hide that a model is random.
        load_runtime().set_seed(random.getrandbits(31))
        return self._subject.judged(self._reference.run())

    def judge(self, expected: Outputs, actual: Outputs) -> Verdict:
        request, provider = self._request, self._loaded.provider
        if not (expected or actual):
            raise InputError(f"{request.settings.model} gave no values, so nothing can be verified")
        precision = coarsest(self._differing_precisions())
        tolerance = TOLERANCES[precision] if request.tolerance is None else request.tolerance
        checks = check_outputs(expected, actual, tolerance)
        varying: set[str] = set()
        if not all(check.passed for check in checks):
            repeats = check_outputs(expected, self.run_reference(), tolerance)
            varying = {check.name for check in repeats if not check.passed}
            if request.tolerance is None and self._is_editable and not varying:
                precision, tolerance = self._allow_for_quantisers(expected, precision)
            checks = check_outputs(expected, actual, tolerance)
            checks = [replace(check, random=check.name in varying) for check in checks]

        overflow = self._overflow(tolerance) if request.settings.fp16 and not varying else None
        status, summary = _conclusion(checks, overflow, provider.label, request.against)
        outputs = tuple(sorted(checks, key=_badness, reverse=True))
        verdict = Verdict(status, summary, provider.name, precision, tolerance, outputs)
        verdict = self._with_layers(verdict) if request.layers else verdict
        return replace(
            verdict, notes=tuple(self._notes), against=request.against, overflow=overflow
        )

    @cached_property
    def _tested(self) -> Side:
        return Side(self._loaded, self._loaded.as_run(), self._loaded.provider)

    @cached_property
    def _facts(self) -> dict[Model, Facts]:
        models = {self._loaded.model, self._reference.model}
        return {model: infer_shapes(model, self._loaded.inputs) for model in models}

    def _differing_precisions(self) -> set[str]:
        """Weights that both sides share excuse nothing, however coarsely they are stored."""
        loaded = self._loaded
        precisions = {
            *loaded.settings.precisions,
            "tf32" if loaded.provider.uses_tf32() else "fp32",
        }
        for model, facts in self._facts.items():
            precisions |= narrow_arithmetic(model, facts)
        if self._request.against:
            precisions |= differing_weights(loaded.model, self._reference.model)
        return precisions

    def _allow_for_quantisers(self, expected: Outputs, precision: str) -> tuple[str, float]:
        """Widen the tolerance where values are rounded to int8 during the run.

        The least difference then flips near ties, and a deep model multiplies the flips.
        """
        self._loaded.bench.enter_stage(Stage.CHECKING_ROUNDING)
        if not self._loaded.provider.compiles and has_int8_blocks(self._tested.optimised_graph):
            precision = coarsest([precision, "int8 blocks"])
        if any(map(quantises, all_nodes(self._reference.graph))):
            moved_outputs = self._subject.judged(self._reference.run(nudge_quantisers))
            nudged = check_outputs(expected, moved_outputs, 0)
            moved = max(check.error or 0 for check in nudged)
            if _TOLERANCE_IN_NUDGES * moved > TOLERANCES[precision]:
                self._notes.append(
                    f"the model quantises as it runs: a change of {NUDGE:.1%} before each rounding "
                    f"gives an error of {moved:.2g}, and the tolerance allows for that"
                )
                return "int8", min(float(f"{_TOLERANCE_IN_NUDGES * moved:.2g}"), TOLERANCES["int8"])
        return precision, TOLERANCES[precision]

    def _overflow(self, tolerance: float) -> str | None:
        self._loaded.bench.enter_stage(Stage.CHECKING_RANGE)
        loaded, converted = self._loaded, self._tested.model
        try:
            if loaded.provider.converts_precision:  # our conversion stands in for the provider's
                converted = read_model(convert_to_fp16(loaded.model, loaded.scratch))
            original = Side.reference(loaded, loaded.model)
            return find_overflow(original, converted.proto.graph, tolerance)
        except (InputError, SideError) as error:
            self._notes.append(f"values inside the graph were not checked for overflow: {error}")
            return None

    def _with_layers(self, verdict: Verdict) -> Verdict:
        layers, worst = compare_layers(
            self._tested,
            self._reference,
            self._facts[self._reference.model],
            verdict.tolerance,
            partial(self._loaded.bench.enter_stage, Stage.COMPARING_LAYERS),
        )
        if self._reference.model.has_control_flow:
            self._notes.append("tensors inside If, Loop and Scan are not among the layers")
        first_nan = next((layer.node for layer in layers if layer.sqnr_db is None), None)
        return replace(
            verdict, layers=tuple(layers), worst_layer=worst and worst.node, first_nan=first_nan
        )


def _conclusion(
    checks: Sequence[OutputCheck], overflow: str | None, provider: str, against: str | None
) -> tuple[Status, str]:
    if overflow:
        return "failed", f"the values of {overflow!r} leave fp16's range, which ruins the outputs"
    of_reference = f" against {display_name(against)}" if against else ""
    if any(check.is_wrong for check in checks):
        return "failed", f"{provider} is not within tolerance{of_reference}"
    if any(check.random for check in checks):
        return "inconclusive", "the model is random by itself: two runs on the CPU differ"
    if all(check.blank for check in checks):
        return "inconclusive", (
            "every output is empty, zero, NaN or infinite on the CPU too; "
            "give real data with --inputs"
        )
    return "passed", f"{provider} meets tolerance{of_reference}"


def _badness(check: OutputCheck) -> tuple[bool, float, bool]:
    return check.is_wrong, math.inf if check.error is None else check.error, not check.blank
