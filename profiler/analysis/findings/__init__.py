"""Findings: what costs time or trust in a run, each with its evidence and what to try next."""

from onnxtop.profiler.analysis.findings.bottlenecks import find_bottlenecks
from onnxtop.profiler.analysis.findings.reliability import find_unreliability
from onnxtop.profiler.frame import Finding, Frame


def find(frame: Frame) -> tuple[Finding, ...]:
    """The findings: first what puts the figures in doubt, then what costs time."""
    if frame.setup is None:
        return ()
    return (*find_unreliability(frame, frame.setup), *find_bottlenecks(frame, frame.setup))
