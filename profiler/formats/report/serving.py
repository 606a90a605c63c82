"""The lines of onnxtop's own section that tell of load and of a mix."""

import re
from collections.abc import Iterable, Iterator

from onnxtop.profiler import units
from onnxtop.profiler.frame import Frame, Load, Phase, Profile

LABELS = ("Load", "Requests", "Shape", "Overlap")

_NUMBER = r"[0-9][0-9,]{0,15}(?:\.[0-9]{1,9})?"
_TIME = rf"{_NUMBER} (?:us|ms|s)"
_STATED = re.compile(
    rf"^Load: (?:(?P<offered>{_NUMBER}) requests/s offered, at most )?"
    r"(?P<workers>[0-9]{1,4}) .*\n"
    rf"Requests: (?P<achieved>{_NUMBER})/s completed(?:, backlog (?P<backlog>{_NUMBER}))?; "
    rf"on average (?:(?P<waiting>{_TIME}) waiting and )?(?P<running>{_TIME}) running",
    re.MULTILINE,
)
_SCALES = {"": 1, "us": 1e-3, "ms": 1, "s": 1e3}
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
    """The load that `serving_lines` state, to the digits that they give."""
    if not (found := _STATED.search("\n".join(lines))):
        return None
    figures = {name: _figure(text) for name, text in found.groupdict().items() if text}
    return Load(
        int(figures["workers"]),
        figures.get("offered"),
        int(figures.get("backlog", 0)),
        achieved_rate=figures["achieved"],
        waiting_ms=figures.get("waiting", 0.0),
        running_ms=figures["running"],
    )


def _figure(text: str) -> float:
    number, _, unit = text.partition(" ")
    return float(number.replace(",", "")) * _SCALES[unit]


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
