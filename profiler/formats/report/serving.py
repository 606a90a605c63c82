"""The lines of onnxtop's own section that tell of load and of a mix."""

import re
from collections.abc import Iterable, Iterator

from onnxtop.profiler import units
from onnxtop.profiler.frame import Frame, Load, Phase, Profile

LABELS = ("Load", "Requests", "Shape", "Overlap")

_NUMBER = r"([0-9][0-9,]{0,15}(?:\.[0-9]{1,9})?)"
_LOAD = re.compile(rf"Load: (?:{_NUMBER} requests/s offered, at most )?([0-9]{{1,4}}) in flight")
_COMPLETED = re.compile(rf"Requests: {_NUMBER}/s completed")
_Lines = Iterator[tuple[str, str]]


def serving_lines(frame: Frame, load: Load) -> _Lines:
    """Each line's label and text."""
    rate = load.offered_rate
    offered = f"{units.rate(rate)} requests/s offered, at most " if rate else ""
    level = f"{offered}{load.concurrency} in flight on {units.counted(load.sessions, 'session')}"
    yield "Load", f"{level}; the rate is counted, and the times are what callers waited"
    yield "Requests", _requests(load)
    for phase in frame.phases:
        yield "Shape", f"{phase.name}, {'; '.join(_shape(phase))}"
    if frame.profile and frame.profile.runs_at_once > 1:
        yield "Overlap", _overlap(frame.profile)


def read_load(lines: Iterable[str]) -> Load | None:
    """As much of the load as `serving_lines` state exactly enough to compare rates by."""
    lines = list(lines)
    level, completed = (next(filter(None, map(p.match, lines)), None) for p in (_LOAD, _COMPLETED))
    if not (level and completed):
        return None
    offered, achieved = (float(f[1].replace(",", "")) if f[1] else None for f in (level, completed))
    return Load(int(level[2]), offered, achieved_rate=achieved)


def _requests(load: Load) -> str:
    text = f"{units.rate(load.achieved_rate or 0)}/s completed"
    running = f"{units.duration(load.running_ms or 0)} running"
    if not load.offered_rate:
        return f"{text}; on average {running}"
    waiting = f"{units.duration(load.waiting_ms or 0)} waiting"
    return f"{text}, backlog {load.backlog:,}; on average {waiting} and {running}"


def _shape(phase: Phase) -> Iterator[str]:
    yield f"{units.percent(phase.share or 0)} of requests"
    if (timing := phase.timing) and timing.median_ms and timing.runs:
        yield f"median {units.duration(timing.median_ms)} in {units.counted(timing.runs, 'run')}"
    if phase.first_ms:
        yield f"first {units.duration(phase.first_ms)}"
    if alone := phase.switching:
        steady, switched = units.duration(alone.steady_ms), units.duration(alone.switched_ms)
        yield f"alone, steady {steady} and after a switch {switched}"


def _overlap(profile: Profile) -> str:
    work = units.duration(sum(span.duration_ms for span in profile.timeline))
    busy, length = units.duration(profile.busy_ms), units.duration(profile.traced_run_ms or 0)
    runs = f"{profile.runs_at_once} runs traced at once"
    return f"{runs} did {work} of work, and kept the device busy for {busy} of {length}"
