"""Findings: what costs time or trust in a run, each with its evidence and what to try next."""

from collections.abc import Iterator

from msgspec.structs import replace

from onnxtop.profiler.analysis.findings.bottlenecks import find_bottlenecks
from onnxtop.profiler.analysis.findings.reliability import find_unreliability
from onnxtop.profiler.frame import Finding, Frame

WEIGHTY_PHASE = 0.20
"""The share of a generation's time from which an earlier phase's bottlenecks count."""


def find(frame: Frame) -> tuple[Finding, ...]:
    """The findings: first what puts the figures in doubt, then what costs time."""
    if frame.setup is None:
        return ()
    found = [*find_unreliability(frame, frame.setup), *find_bottlenecks(frame, frame.setup)]
    for name in _weighty_earlier_phases(frame):
        known = {each.kind for each in found}
        found += (
            replace(each, headline=f"{each.headline}, in {name}")
            for each in find_bottlenecks(frame.of_phase(name), frame.setup)
            if each.kind not in known
        )
    return tuple(found)


def _weighty_earlier_phases(frame: Frame) -> Iterator[str]:
    if not ((generation := frame.generation) and generation.ttft_ms):
        return
    whole_ms = generation.ttft_ms + (generation.new_tokens - 1) * (generation.tpot_ms or 0)
    for phase in frame.phases[:-1]:
        if phase.timing and phase.timing.total_ms >= WEIGHTY_PHASE * whole_ms:
            yield phase.name
