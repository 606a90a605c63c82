"""What `tune` knows about a candidate, and when one is really faster than another."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from onnxtop.profiler.accuracy.verdict import Verdict
from onnxtop.profiler.workflows.tune.candidates import Candidate

_LEAST_GAIN = 0.02  # what a setting must earn to be worth its place on the command line
_DRIFT = 0.2  # how far a launch-bound rate can move from one process to the next
_ROUNDS_THAT_SHOW_NOISE = 3

_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True)
class Figures:
    """One measurement, in a runner of its own."""

    rate: float
    latency_ms: float
    energy_per_inference_j: float | None = None
    memory_bytes: int | None = None


@dataclass(eq=False)
class Trial:
    """A candidate with what is known of it: its measurements, and what `verify` said."""

    candidate: Candidate
    rounds: list[Figures] = field(default_factory=list)
    verdict: Verdict | None = None
    dropped: str | None = None
    """Why it is out of the race."""

    @property
    def rates(self) -> list[float]:
        return [figures.rate for figures in self.rounds]

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)

    @property
    def spread(self) -> float | None:
        """The range from the slowest round to the fastest, as a share of the rate."""
        return (max(self.rates) - min(self.rates)) / self.rate if len(self.rounds) > 1 else None

    @property
    def typical(self) -> Figures:
        """The median of each figure."""
        return Figures(
            self.rate,
            statistics.median(figures.latency_ms for figures in self.rounds),
            _median(figures.energy_per_inference_j for figures in self.rounds),
            _median(figures.memory_bytes for figures in self.rounds),
        )


def by_merit(trials: Iterable[Trial]) -> list[Trial]:
    """Sort the fastest first, but of two that are about as fast, the one with fewer settings."""

    def merit(trial: Trial) -> float:
        settings = sum(len(tweak.fields) for tweak in trial.candidate.tweaks)
        return trial.rate / (1 + _LEAST_GAIN) ** settings

    return sorted(trials, key=merit, reverse=True)


def noise(first: Trial, second: Trial) -> float | None:
    """The gain that chance can account for. None until both have been measured twice."""
    if first.spread is None or second.spread is None:
        return None
    enough = min(len(first.rounds), len(second.rounds)) >= _ROUNDS_THAT_SHOW_NOISE
    return max(first.spread, second.spread, _LEAST_GAIN if enough else _DRIFT)


def beats(trial: Trial, other: Trial) -> bool:
    """Whether `trial` was faster than `other` in every round, and by more than the noise."""
    margin = noise(trial, other)
    if margin is None:
        return False
    return min(trial.rates) > max(other.rates) and trial.rate / other.rate - 1 > margin


def _median(values: Iterable[_Number | None]) -> _Number | None:
    known = [value for value in values if value is not None]
    return statistics.median_high(known) if known else None
