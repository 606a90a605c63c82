"""One run's counters and events, told from its frames, across its resets and restarts."""

import math
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from onnxtop.profiler.formats.entries import RUN_FIGURES, Entry, Event, EventKind, Figures
from onnxtop.profiler.frame import Frame, Timing
from onnxtop.profiler.settings import OPTIONS, RunSettings

MOST_PHASES = 256
"""Counters are kept for this many phases. One more replaces the phase that ran longest ago."""

_LONGEST_DETAIL = 300


@dataclass
class _Count:
    """The runs of one phase, of which a frame knows only those since the last reset."""

    runs: int = 0
    inferences: int = 0
    seen: int = 0

    def take(self, completed: int, batch: int) -> None:
        new = completed - self.seen if completed >= self.seen else completed
        self.runs, self.inferences = self.runs + new, self.inferences + new * batch
        self.seen = completed

    def figures(self) -> Figures:
        return {"runs_total": self.runs, "inferences_total": self.inferences}


class Ledger:
    """Takes frames as often as they come, and makes an entry on request."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._frame = Frame()
        self._facts: Mapping[str, str] = {}
        self._settings: RunSettings | None = None
        self._events = [Event("start")]
        self._counts: dict[str, _Count] = {}
        self._energy_j = 0.0
        self._meter: tuple[object, float] | None = None
        """The device whose energy counter was read last, and what it said."""

    def take(self, frame: Frame) -> None:
        self._events += self._events_up_to(frame)
        self._count_runs(frame)
        self._count_energy(frame)
        self._frame, self._settings = frame, frame.settings or self._settings
        self._facts = _facts(frame) or self._facts

    def entry(self, *, is_last: bool = False) -> Entry:
        """The run as it was last seen, less the old figures that a halted run's frame keeps."""
        if is_last and not (status := self._frame.status).failure:  # no far run tells of its end
            self.take(replace(self._frame, status=replace(status, state="finished")))
        frame, events = self._frame, tuple(self._events)
        self._events = []
        state = frame.status.state
        is_current = (state == "running" and not frame.status.stage) or Event("end") in events
        sensors = frame.sensors if is_current or state in ("starting", "running") else None
        figures = {"energy_total_j": self._energy_j or None}  # some devices' counters never move
        if is_current and frame.rate_history:
            figures["recent_rate"] = frame.rate_history[-1]
        causes = sensors.latest.throttling if sensors else None
        if sensors:
            figures = {name: getattr(sensors.latest, name, None) for name in RUN_FIGURES} | figures
            figures["throttled"] = None if causes is None else int(bool(causes))
        counters = {name: count.figures() for name, count in self._counts.items()}
        phases = {
            name: {**counters.pop(name, {}), **(_gauges(timing) if is_current else {})}
            for name, timing in _timings(frame).items()
        }
        if frame.is_mix and not frame.program:  # only phases count, so their sum is right
            phases[""] = {**counters.pop("", {}), **(_gauges(frame.timing) if is_current else {})}
        known = _known(figures)
        return Entry(self._name, state, self._facts, known, phases, counters, causes or (), events)

    def _events_up_to(self, frame: Frame) -> Iterator[Event]:
        before, now = self._frame.status, frame.status
        if self._settings and frame.settings and frame.settings != self._settings:
            yield Event("settings", _changes(self._settings, frame.settings)[:_LONGEST_DETAIL])
        elif now.state == "starting" != before.state:
            yield Event("restart")
        elif now.state == before.state == "running" and now.elapsed_s < before.elapsed_s:
            yield Event("reset")
        if now.state == "running" and now.stage and now.stage != before.stage == "":
            yield Event("pause", now.stage)
        if now.state != before.state and now.failure:
            kind: EventKind = "stall" if now.state == "stalled" else "failure"
            yield Event(kind, now.failure.message[:_LONGEST_DETAIL])
        elif now.state == "finished" != before.state:
            yield Event("end")

    def _count_runs(self, frame: Frame) -> None:
        if program := frame.program:
            self._counts = {"": _Count(program.calls, program.inferences)}
            return
        timings = _timings(frame)
        for name, count in self._counts.items():
            if not timings.get(name):
                count.seen = 0
        batches = {phase.name: phase.batch for phase in frame.phases}
        for name, timing in timings.items():
            batch = batches.get(name) or frame.batch
            if timing and timing.completed is not None and batch:
                self._counts[name] = count = self._counts.pop(name, _Count())
                count.take(timing.completed, batch)
        while len(self._counts) > MOST_PHASES:
            del self._counts[next(iter(self._counts))]

    def _count_energy(self, frame: Frame) -> None:
        joules = frame.sensors.latest.energy_j if frame.sensors else None
        if not (frame.sensors and frame.setup and joules):
            return
        meter = (frame.setup.device, frame.sensors.source)
        if self._meter and self._meter[0] == meter:
            self._energy_j += max(joules - self._meter[1], 0)  # a counter can wrap or be reset
        self._meter = meter, joules


def _timings(frame: Frame) -> Mapping[str, Timing | None]:
    phases = () if frame.program else frame.phases  # rare shapes move from phase to phase
    return {phase.name: phase.timing for phase in phases} or {"": frame.timing}


def _gauges(timing: Timing | None) -> Figures:
    return _known({name: getattr(timing, name, None) for name in ("rate", "median_ms", "p99_ms")})


def _known(figures: Mapping[str, float | None]) -> Figures:
    return {name: v for name, v in figures.items() if v is not None and math.isfinite(v)}


def _facts(frame: Frame) -> Mapping[str, str]:
    if not (setup := frame.setup):
        return {}
    device = setup.device
    return {
        "host": setup.host or "",
        "device": f"{device.name} #{device.ordinal}" if device.is_gpu else device.name,
        "model": setup.model_name,
        "provider": setup.provider,
        "precision": setup.precision,
        "batch": str(frame.batch or ""),
    }


def _changes(old: RunSettings, new: RunSettings) -> str:
    """What is different now, in flags: `--batch 8, no --fp16`."""
    changed = (field for field in OPTIONS if getattr(old, field) != getattr(new, field))
    flags = [shlex.join(new.flags(field)) or f"no {OPTIONS[field].flag}" for field in changed]
    return ", ".join(flags if old.model == new.model else [new.model, *flags])
