"""The clean runs that the rate and latency are taken from."""

from collections import Counter, deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from onnxtop.profiler.frame import Timing
from onnxtop.profiler.monitor.scheduling import CpuTime
from onnxtop.profiler.protocol.messages import Runs
from onnxtop.profiler.statistics import SETTLED_DRIFT, percentile, trimmed_mean

HISTORY_POINTS = 300

_MOST_SAMPLES = 100_000
_FEWEST_RUNS = 20  # a slow model's window stretches to hold these
_FEWEST_FOR_DRIFT = 6
_SAVED_SAMPLES = 256


@dataclass(frozen=True)
class _Totals:
    """What stays exact about some runs, however far their samples are thinned."""

    started: float
    ended: float
    wall_s: float
    runs: int
    late_runs: int
    sum_ms: float
    min_ms: float
    max_ms: float
    cpu: CpuTime
    tallies: Counter[str]

    def __add__(self, later: "_Totals") -> "_Totals":
        return _Totals(
            self.started,
            later.ended,
            self.wall_s + later.wall_s,
            self.runs + later.runs,
            self.late_runs + later.late_runs,
            self.sum_ms + later.sum_ms,
            min(self.min_ms, later.min_ms),
            max(self.max_ms, later.max_ms),
            self.cpu + later.cpu,
            self.tallies + later.tallies,
        )


class RunWindow:
    """The runs of the last `seconds`, or all runs, in bounded memory."""

    def __init__(self, seconds: float | None, budget_ms: float | None = None) -> None:
        self.latency_history_ms: deque[float] = deque(maxlen=HISTORY_POINTS)
        self._seconds = seconds
        self._budget_ms = budget_ms
        self._slices: deque[_Totals] = deque()
        self._samples_ms: NDArray[np.float64] = np.empty(0)
        self._sample_times: NDArray[np.float64] = np.empty(0)
        self._stride = 1
        self._runs_seen = self._completed = 0
        self._this_second: list[NDArray[np.float64]] = []
        self._second_began = 0.0

    @property
    def span(self) -> tuple[float, float] | None:
        return (self._slices[0].started, self._slices[-1].ended) if self._slices else None

    @property
    def wall_s_per_run(self) -> float:
        """A run and the loop's own work around it, which is what a power reading covers."""
        totals = self._totals()
        return totals.wall_s / totals.runs

    @property
    def within_budget(self) -> float | None:
        """The share of the runs that took no longer than the budget, if there is one."""
        if not (self._slices and self._budget_ms):
            return None
        totals = self._totals()
        return (totals.runs - totals.late_runs) / totals.runs

    def mean_of(self, tally: str) -> float:
        """What each run added to one of the `tallies`."""
        totals = self._totals()
        return totals.tallies[tally] / totals.runs

    def add(self, message: Runs, cpu: CpuTime | None = None, **tallies: int) -> None:
        runs_ms = np.frombuffer(message.durations_ns, np.int64) / 1e6
        started, ended = message.started, message.ended
        extremes = float(runs_ms.min()), float(runs_ms.max())
        totals = _Totals(
            started,
            ended,
            ended - started,
            len(runs_ms),
            int(np.count_nonzero(runs_ms > (self._budget_ms or np.inf))),
            runs_ms.sum(),
            *extremes,
            cpu or CpuTime(),
            Counter(tallies),
        )
        if self._seconds is None and self._slices:
            self._slices[0] += totals
        else:
            self._slices.append(totals)
        self._completed += len(runs_ms)
        self._keep_samples(runs_ms, ended)
        self._forget_old_runs()
        self._extend_history(runs_ms, started, ended)

    def forget_runs(self) -> None:
        """Start the statistics again. The history stays."""
        self._slices.clear()
        self._samples_ms = self._sample_times = np.empty(0)
        self._stride, self._runs_seen = 1, 0

    def timing(self, batch: int, empty_run_ms: float | None) -> Timing | None:
        if not self._slices:
            return None
        totals, samples = self._totals(), self._samples_ms
        ordered = np.sort(samples)
        total_ms = trimmed_mean(ordered)
        drift = _drift(samples)
        saved = np.linspace(0, len(samples) - 1, min(len(samples), _SAVED_SAMPLES)).astype(int)
        return Timing(
            total_ms=total_ms,
            rate=batch * 1000 / total_ms,
            runs=totals.runs,
            min_ms=totals.min_ms,
            max_ms=totals.max_ms,
            mean_ms=float(totals.sum_ms / totals.runs),
            median_ms=float(np.median(ordered)),
            p90_ms=percentile(ordered, 0.90),
            p95_ms=percentile(ordered, 0.95),
            p99_ms=percentile(ordered, 0.99),
            samples_ms=tuple(samples[saved].tolist()),
            drift=drift,
            settled=None if drift is None else abs(drift) < SETTLED_DRIFT,
            empty_run_ms=empty_run_ms,
            cpu=totals.cpu.use(),
            completed=self._completed,
        )

    def _totals(self) -> _Totals:
        first, *others = self._slices
        return sum(others, first)

    def _keep_samples(self, runs_ms: NDArray[np.float64], ended: float) -> None:
        kept = runs_ms[-self._runs_seen % self._stride :: self._stride]
        self._runs_seen += len(runs_ms)
        self._samples_ms = np.concatenate([self._samples_ms, kept])
        self._sample_times = np.concatenate([self._sample_times, np.full(len(kept), ended)])
        while len(self._samples_ms) > _MOST_SAMPLES:
            self._stride *= 2
            self._samples_ms, self._sample_times = self._samples_ms[::2], self._sample_times[::2]

    def _forget_old_runs(self) -> None:
        if self._seconds is None:
            return
        oldest = self._slices[-1].ended - self._seconds
        spare = sum(totals.runs for totals in self._slices) - _FEWEST_RUNS * self._stride
        while self._slices[0].ended < oldest and self._slices[0].runs <= spare:
            spare -= self._slices.popleft().runs
        first = np.searchsorted(self._sample_times, self._slices[0].ended)
        self._samples_ms, self._sample_times = self._samples_ms[first:], self._sample_times[first:]

    def _extend_history(self, runs_ms: NDArray[np.float64], started: float, ended: float) -> None:
        if not self._this_second:
            self._second_began = started
        self._this_second.append(runs_ms)
        if ended - self._second_began >= 1:
            self.latency_history_ms.append(trimmed_mean(np.concatenate(self._this_second)))
            self._this_second = []


def _drift(samples: NDArray[np.float64]) -> float | None:
    if len(samples) < _FEWEST_FOR_DRIFT:
        return None
    earlier, later = np.array_split(samples, 2)
    return trimmed_mean(later) / trimmed_mean(earlier) - 1
