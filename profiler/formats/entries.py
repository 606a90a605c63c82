"""An entry: what a long run's record, metrics and history are told of one run at one moment."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from onnxtop.profiler.frame import State

EventKind = Literal["start", "restart", "settings", "reset", "pause", "stall", "failure", "end"]
Figures = Mapping[str, float]
"""By the name of their column. One that was not measured is absent."""


class Figure(NamedTuple):
    """How a figure is exported."""

    metric: str
    """Its name in Prometheus, without the prefix. That of a counter ends in `_total`."""
    meaning: str
    to_base_unit: float = 1.0


PHASE_FIGURES = {
    "runs_total": Figure("runs_total", "Timed runs that have finished"),
    "inferences_total": Figure("inferences_total", "Those runs, each times its batch"),
    "rate": Figure("inferences_per_second", "The rate, as shown and reported"),
    "median_ms": Figure("latency_median_seconds", "The median time of a run", 1e-3),
    "p99_ms": Figure("latency_p99_seconds", "The 99th percentile of the time of a run", 1e-3),
}
RUN_FIGURES = {
    "recent_rate": Figure("recent_inferences_per_second", "The rate in the last second"),
    "energy_total_j": Figure("energy_joules_total", "Energy by the device's own counter"),
    "power_w": Figure("power_watts", "The device's power"),
    "busy_percent": Figure("busy_ratio", "How busy the device is", 0.01),
    "sm_percent": Figure("sm_active_ratio", "The share of the SMs that have work", 0.01),
    "tensor_percent": Figure("tensor_active_ratio", "How busy the tensor cores are", 0.01),
    "bandwidth_percent": Figure("memory_active_ratio", "How busy the device's memory is", 0.01),
    "memory_used_bytes": Figure("memory_used_bytes", "The device's memory in use"),
    "clock_mhz": Figure("clock_hertz", "The device's clock", 1e6),
    "temperature_c": Figure("temperature_celsius", "The device's temperature"),
    "throttled": Figure("throttled", "1 while the device is throttled, else 0"),
    "throttled_percent": Figure("throttled_ratio", "The share of the time spent throttled", 0.01),
}
FACTS = ("host", "device", "model", "provider", "precision", "batch")


class Event(NamedTuple):
    """Something that explains a step in the figures."""

    kind: EventKind
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}" if self.detail else self.kind


class Entry(NamedTuple):
    """One run, which is one card of a fleet or one model of a program."""

    source: str
    """The name of its frames. Empty where there is only the one run."""
    state: State
    facts: Mapping[str, str]
    """Those of `FACTS` that are known."""
    figures: Figures
    phases: Mapping[str, Figures]
    """The run's present phases. A run with one kind of step has one, with an empty name."""
    past_phases: Mapping[str, Figures]
    """The counters of phases that earlier settings had."""
    throttling: tuple[str, ...]
    events: tuple[Event, ...]
    """Those since the entry before."""
