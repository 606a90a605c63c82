"""Measuring in rounds, and what the rounds allow to be said.

Two processes that run the same settings differ, and so does one machine from minute to minute. So
each round is a fresh runner, rivals take turns, and a difference counts only beyond their spread.
"""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self, TypeVar

import msgspec
import numpy as np

from onnxtop.profiler.frame import Frame
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.statistics import BUDGET_SHARE, FEWEST_FOR_P99, percentile

LEAST_GAIN = 0.02
"""What a difference in rate must reach to count, however well the rounds agree."""

_DRIFT = 0.2  # how far a launch-bound rate can move from one process to the next
_ROUNDS_THAT_SHOW_NOISE = 3
_TIME_TO_SPARE = 1.25


class _Entrant(Protocol):
    error: str | None


_Taker = TypeVar("_Taker", bound=_Entrant)
_Number = TypeVar("_Number", int, float)


def take_turns(entrants: Sequence[_Taker], rounds: int) -> Iterator[tuple[int, str, _Taker]]:
    """Each turn's round, its place in the round as `[2/6]`, and its entrant.

    An entrant that has got an error has no more turns.
    """
    for number in range(1, rounds + 1):
        for place, entrant in enumerate(entrants, 1):
            if not entrant.error:
                yield number, f"[{place}/{len(entrants)}]", entrant


@dataclass(frozen=True)
class Figures:
    """What one round measured, or several together."""

    rate: float
    latency_ms: float
    energy_per_inference_j: float | None = None
    memory_bytes: int | None = None
    ttft_ms: float | None = None
    runs: int = 0
    p99_ms: float | None = None
    """None with too few runs."""
    within_budget: float | None = None
    is_overloaded: bool = False

    @classmethod
    def of(cls, frame: Frame) -> Self:
        timing, sensors = frame.timing, frame.sensors
        assert timing
        assert timing.runs
        return cls(
            timing.rate,
            timing.total_ms,
            sensors.energy_per_inference_j if sensors else None,
            sensors.run_memory_bytes if sensors else None,
            frame.generation.ttft_ms if frame.generation else None,
            timing.runs,
            timing.p99_ms if timing.runs >= FEWEST_FOR_P99 else None,
            frame.load.within_budget if frame.load else None,
            frame.load is not None and frame.load.is_overloaded,
        )

    @property
    def goodput(self) -> float | None:
        """The part of the rate that is within the budget."""
        return None if self.within_budget is None else self.rate * self.within_budget

    @property
    def is_on_time(self) -> bool:
        is_within = self.within_budget is None or self.within_budget >= BUDGET_SHARE
        return is_within and not self.is_overloaded


@dataclass(eq=False, kw_only=True)
class Series:
    """The rounds of one set of settings."""

    rounds: list[Figures] = field(default_factory=list)
    budget_ms: float | None = None
    _samples_ms: list[float] = field(default_factory=list)
    _seconds_a_run: float = 0.0

    def measure_round(
        self,
        settings: RunSettings,
        seconds: float,
        rounds_left: int,
        on_progress: Callable[[Frame], None],
    ) -> Frame:
        """Add a round of untraced runs. Raises `OnnxtopError`.

        While too few runs leave the budget undecided, the rounds that are left grow to decide it.
        """
        if self.rounds and self.meets_budget is None:
            runs = (FEWEST_FOR_P99 - self.typical.runs) / max(rounds_left, 1)
            seconds = max(seconds, runs * self._seconds_a_run * _TIME_TO_SPARE)
        untraced = msgspec.structs.replace(settings, tracer="none")
        frame = measure(untraced, duration=seconds, on_progress=on_progress)
        assert frame.timing
        figures = Figures.of(frame)
        self.budget_ms = settings.latency_budget
        self._samples_ms += frame.timing.samples_ms
        self._seconds_a_run = frame.status.elapsed_s / figures.runs
        self.rounds.append(figures)
        return frame

    @property
    def rates(self) -> list[float]:
        return [figures.rate for figures in self.rounds]

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)

    @property
    def spread(self) -> float | None:
        return spread(self.rates)

    @property
    def typical(self) -> Figures:
        """The rounds together: medians, but for the runs, their p99 and their share on time."""
        rounds = self.rounds
        runs = sum(each.runs for each in rounds)
        on_time = sum(round((each.within_budget or 0) * each.runs) for each in rounds)
        return Figures(
            self.rate,
            1 / statistics.median(1 / each.latency_ms for each in rounds),  # to agree with the rate
            _median(each.energy_per_inference_j for each in rounds),
            _median(each.memory_bytes for each in rounds),
            _median(each.ttft_ms for each in rounds),
            runs,
            self._p99_ms(),
            on_time / runs if self.budget_ms else None,
            self.is_overloaded,
        )

    @property
    def is_overloaded(self) -> bool:
        """Whether any round was offered more than it could complete."""
        return any(figures.is_overloaded for figures in self.rounds)

    @property
    def meets_budget(self) -> bool | None:
        """Whether p99 is within the budget, if there is one. None while too few runs can tell."""
        if self.is_overloaded or not self.budget_ms:
            return not self.is_overloaded
        if (p99_ms := self._p99_ms()) is not None:
            return p99_ms <= self.budget_ms
        late = sum(ms > self.budget_ms for ms in self._samples_ms)
        # The first hundred runs may hold one that is late.
        return False if late > 1 or late == len(self._samples_ms) else None

    @property
    def was_ever_on_time(self) -> bool:
        """Whether any one round kept to the budget."""
        return any(figures.is_on_time for figures in self.rounds)

    def _p99_ms(self) -> float | None:
        """That of the worst round. Rounds too short for one keep every run, and are pooled."""
        if self.is_overloaded:
            return None
        known = [each.p99_ms for each in self.rounds if each.p99_ms is not None]
        if len(known) < len(self.rounds) and len(self._samples_ms) >= FEWEST_FOR_P99:
            known.append(percentile(np.sort(self._samples_ms), BUDGET_SHARE))
        return max(known, default=None)


def spread(values: Sequence[float]) -> float | None:
    """The range of a figure over the rounds, as a share of its median. One round has none."""
    return (max(values) - min(values)) / statistics.median(values) if len(values) > 1 else None


def noise(first: Series, second: Series) -> float | None:
    """The gain that chance can account for. None until both have been measured twice."""
    if first.spread is None or second.spread is None:
        return None
    enough = min(len(first.rounds), len(second.rounds)) >= _ROUNDS_THAT_SHOW_NOISE
    return max(first.spread, second.spread, LEAST_GAIN if enough else _DRIFT)


def beats(series: Series, other: Series) -> bool:
    """Whether `series` was faster than `other` in every round, and by more than the noise."""
    margin = noise(series, other)
    if margin is None:
        return False
    return min(series.rates) > max(other.rates) and series.rate / other.rate - 1 > margin


def _median(values: Iterable[_Number | None]) -> _Number | None:
    known = [value for value in values if value is not None]
    return statistics.median_high(known) if known else None
