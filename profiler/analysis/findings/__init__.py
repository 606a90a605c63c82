"""Findings: what costs time or trust in a run, each with its evidence and what to try next."""

import math
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from onnxtop.profiler.analysis.findings.bottlenecks import find_bottlenecks
from onnxtop.profiler.analysis.findings.program import find_in_program, holds_for
from onnxtop.profiler.analysis.findings.reliability import find_unreliability
from onnxtop.profiler.analysis.findings.serving import find_serving_limits
from onnxtop.profiler.analysis.findings.utilisation import find_poor_utilisation
from onnxtop.profiler.frame import Finding, Frame, Setup
from onnxtop.profiler.units import duration, percent

WEIGHTY_PHASE = 0.20
"""The share of a generation's time from which an earlier phase's bottlenecks count."""


def find(frame: Frame) -> tuple[Finding, ...]:
    """The findings: first those that put all figures in doubt, then by the time at stake.

    A check gives that time for one run of the frame that it is shown.
    """
    if frame.setup is None:
        return ()
    setup, found = frame.setup, list(find_serving_limits(frame, frame.setup))
    if frame.timing and frame.run_ms:  # the wait for a turn is no part of a run
        frame = replace(frame, timing=replace(frame.timing, total_ms=frame.run_ms))
    found += (*find_unreliability(frame, setup), *find_bottlenecks(frame, setup))
    found += find_poor_utilisation(frame, setup)
    if program := frame.program:
        found = [each for each in found if holds_for(each, program)]
        found += find_in_program(frame, program)
    if frame.generation:
        found = _of_a_generation(found, frame, setup)
    return tuple(sorted(found, key=_stake, reverse=True))


def describe_stake(finding: Finding, frame: Frame) -> str | None:
    """What a cure could gain, in words. None where no time can be put on it."""
    if finding.at_stake_ms is None or not frame.round_ms:
        return None
    share = percent(finding.at_stake_ms / frame.round_ms)
    whole = "generation" if frame.generation else "run"
    return f"up to {duration(finding.at_stake_ms)}, which is {share} of a {whole}"


def _stake(finding: Finding) -> float:
    return math.inf if finding.at_stake_ms is None else finding.at_stake_ms


def _of_a_generation(of_last: Iterable[Finding], frame: Frame, setup: Setup) -> list[Finding]:
    """Weigh the last phase's findings by its steps, and add those of earlier phases."""
    assert frame.generation
    steps = frame.generation.new_tokens - 1 if frame.is_decoding else 1
    found = [
        replace(each, at_stake_ms=each.at_stake_ms and steps * each.at_stake_ms) for each in of_last
    ]
    for name in _weighty_earlier_phases(frame):
        known = {each.kind for each in found}
        found += (
            replace(each, headline=f"{each.headline}, in {name}")
            for each in find_bottlenecks(frame.of_phase(name), setup)
            if each.kind not in known
        )
    return found


def _weighty_earlier_phases(frame: Frame) -> Iterator[str]:
    for phase in frame.phases[:-1]:
        if phase.timing and phase.timing.total_ms >= WEIGHTY_PHASE * (frame.round_ms or math.inf):
            yield phase.name
