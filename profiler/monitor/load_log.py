"""The requests of a run under load or a mix, as their callers saw them."""

from collections import deque
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from onnxtop.profiler.frame import Load, LoadPoint, Timing
from onnxtop.profiler.monitor.run_window import HISTORY_POINTS, RunWindow
from onnxtop.profiler.monitor.scheduling import CpuTime
from onnxtop.profiler.protocol.messages import Runs, Served
from onnxtop.profiler.statistics import FEWEST_FOR_P99, SETTLED_DRIFT

_MOST_POINTS = 64


class LoadLog:
    """A `Record`'s share for traffic, which its lock guards."""

    def __init__(self, new_window: Callable[[], RunWindow]) -> None:
        self.latencies = new_window()
        self.rate_history: deque[float] = deque(maxlen=HISTORY_POINTS)
        self._new_window = new_window
        self._level = self._next_level = Load()
        self._backlog = 0
        self._earlier: dict[tuple[int, float | None], LoadPoint] = {}
        self._is_outdated = False
        self._second_s, self._in_second = 0.0, 0

    def change_level(self, level: Load, last: Load | None = None) -> None:
        """Take the requests from here on to be of that level. `last` has the curve so far."""
        for point in last.curve if last else ():
            self._earlier.pop((point.concurrency, point.offered_rate), None)
            self._earlier[point.concurrency, point.offered_rate] = point
        self._next_level, self._is_outdated = level, True

    def reset(self) -> None:
        """Start the statistics again, once there is something to put in their place."""
        self._earlier.clear()
        self.rate_history.clear()
        self._is_outdated = True

    def add(self, served: Served, cpu: CpuTime | None) -> None:
        if served.latencies_ns and self._is_outdated:
            self.latencies, self._level = self._new_window(), self._next_level
            self._is_outdated = False
        if not self._is_outdated:
            self._backlog = served.backlog
        if not served.latencies_ns:
            return
        self.latencies.add(
            Runs(served.started, served.ended, served.latencies_ns),
            cpu,
            inferences=served.inferences,
            waiting=served.waiting_ns,
            sender=served.sender_ns,
        )
        self._second_s += served.ended - served.started
        self._in_second += served.inferences
        if self._second_s >= 1:
            self.rate_history.append(self._in_second / self._second_s)
            self._second_s, self._in_second = 0.0, 0

    def figures(
        self, shapes: Sequence[Timing], empty_run_ms: float
    ) -> tuple[Timing, Load] | tuple[None, None]:
        """The timing of all requests, and the load. `shapes` has the running times of each."""
        if not (timing := self.latencies.timing(1, empty_run_ms)):
            return None, None
        assert timing.mean_ms
        mean_of, per_s = self.latencies.mean_of, 1 / self.latencies.wall_s_per_run
        load = replace(
            self._level,
            backlog=self._backlog,
            within_budget=self.latencies.within_budget,
            achieved_rate=per_s,
            waiting_ms=mean_of("waiting") / 1e6,
            running_ms=timing.mean_ms - mean_of("waiting") / 1e6,
            sender_ms=mean_of("sender") / 1e6,
        )
        drift = _drift(shapes)
        settled = None if drift is None else abs(drift) < SETTLED_DRIFT
        timing = replace(timing, rate=mean_of("inferences") * per_s, drift=drift, settled=settled)
        if load.is_overloaded:  # they would tell only how long the queue has had to grow
            timing = replace(timing, median_ms=None, p90_ms=None, p95_ms=None, p99_ms=None)
            timing = replace(timing, samples_ms=())
        return timing, replace(load, curve=self._curve(timing))

    def _curve(self, timing: Timing) -> tuple[LoadPoint, ...]:
        level = self._level.concurrency, self._level.offered_rate
        p99_ms = timing.p99_ms if (timing.runs or 0) >= FEWEST_FOR_P99 else None
        others = [point for key, point in self._earlier.items() if key != level]
        return (*others[1 - _MOST_POINTS :], LoadPoint(*level, timing.rate, p99_ms))


def _drift(shapes: Sequence[Timing]) -> float | None:
    """That of the running times, shape by shape. Waits and the luck of the mix always wander."""
    known = [((t.runs or 0) * t.total_ms, t.drift) for t in shapes if t.drift is not None]
    whole_ms = sum(ms for ms, _ in known)
    return sum(ms * drift for ms, drift in known) / whole_ms if whole_ms else None
