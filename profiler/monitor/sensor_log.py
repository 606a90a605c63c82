"""Polling a device's sensor, and what its readings say about the runs of the same time."""

import statistics
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Literal, TypeVar

from onnxtop.profiler.frame import UTILISATION, Device, Poll, Reading, Sensors
from onnxtop.profiler.monitor.run_window import HISTORY_POINTS
from onnxtop.profiler.monitor.sensors import watch_sensors

_MOST_READINGS = 2048
_SENSOR_START_S = 5.0
_SHORTEST_SPAN_S = 0.5  # counters step too coarsely for less
_T = TypeVar("_T")
_Timed = tuple[float, Reading]


class SensorLog:
    """Readings in bounded memory. One thread may add while another summarises."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._lock = threading.Lock()
        self._readings: list[_Timed] = []
        self._history: deque[_Timed] = deque(maxlen=HISTORY_POINTS)

    def add(self, moment: float, reading: Reading) -> None:
        with self._lock:
            if len(self._readings) >= _MOST_READINGS:
                older = _MOST_READINGS // 2
                self._readings[:older] = self._readings[:older:2]
            self._readings.append((moment, reading))
            if not self._history or int(moment) > int(self._history[-1][0]):
                self._history.append((moment, reading))

    def summary(
        self, span: tuple[float, float] | None, seconds_per_inference: float | None
    ) -> Sensors | None:
        with self._lock:
            readings, history = list(self._readings), [reading for _, reading in self._history]
        if not readings:
            return None
        during = [timed for timed in readings if span and span[0] <= timed[0] <= span[1]]
        power_w, energy_source = _mean_power(during)
        throttling = _known(reading.throttling for _, reading in during)
        throttled = _mean_between_polls(during, "throttled_percent")
        if throttled is None and throttling:
            throttled = 100 * statistics.fmean(map(bool, throttling))
        utilisation = {field: _mean_between_polls(during, field) for field in UTILISATION}
        latest = readings[-1][1]
        return Sensors(
            source=self.source,
            latest=latest,
            mean_power_w=power_w,
            energy_per_inference_j=power_w
            and seconds_per_inference
            and power_w * seconds_per_inference,
            energy_source=energy_source,
            throttled_share=throttled and throttled / 100,
            throttle_causes=tuple(sorted({cause for causes in throttling for cause in causes})),
            # The device's use is the runner's own only while nobody else is on it.
            run_memory_bytes=latest.memory_used_bytes if latest.processes == 1 else None,
            utilisation={field: mean for field, mean in utilisation.items() if mean is not None},
            power_history_w=_known(reading.power_w for reading in history),
            busy_history_percent=_known(reading.busy_percent for reading in history),
            memory_history_bytes=_known(reading.memory_used_bytes for reading in history),
            clock_history_mhz=_known(reading.clock_mhz for reading in history),
            temperature_history_c=_known(reading.temperature_c for reading in history),
        )


class SensorPoller:
    """Fills a `SensorLog` from one device, until `stop` is called."""

    def __init__(self, device: Device, period_s: float) -> None:
        self.log = SensorLog("none")
        self._has_read = threading.Event()
        self.stop = watch_sensors(lambda: [device], period_s, self._add)

    def wait_for_reading(self) -> None:
        """A short run can end before its sensor has opened."""
        self._has_read.wait(_SENSOR_START_S)

    def _add(self, polls: Sequence[Poll]) -> None:
        (poll,) = polls
        self.log.source = poll.source
        self.log.add(time.monotonic(), poll.reading)
        self._has_read.set()


def _known(values: Iterable[_T | None]) -> tuple[_T, ...]:
    return tuple(value for value in values if value is not None)


def _mean_between_polls(readings: list[_Timed], field: str) -> float | None:
    """The mean of a figure that covers the time since the poll before.

    The first of `readings` reaches back to before the runs, so its own figure is left out.
    """
    steps = [(getattr(b, field), now - then) for (then, _), (now, b) in pairwise(readings)]
    known = [(value, seconds) for value, seconds in steps if value is not None and seconds]
    return statistics.fmean(*zip(*known, strict=True)) if known else None


def _mean_power(
    readings: list[_Timed],
) -> tuple[float, Literal["counter", "power samples"]] | tuple[None, None]:
    counted = [(moment, r.energy_j) for moment, r in readings if r.energy_j is not None]
    # A counter can wrap or be reset, and on some devices it never moves.
    steps = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(counted) if b[1] >= a[1]]
    seconds, joules = sum(step[0] for step in steps), sum(step[1] for step in steps)
    if seconds >= _SHORTEST_SPAN_S and joules > 0:
        return joules / seconds, "counter"
    sampled = [(moment, r.power_w) for moment, r in readings if r.power_w is not None]
    if sampled and sampled[-1][0] - sampled[0][0] >= _SHORTEST_SPAN_S:
        return statistics.fmean(watts for _, watts in sampled), "power samples"
    return None, None
