"""The whole of a run against the clock, in memory that does not grow with its length."""

import threading
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, get_args

import numpy as np

from onnxtop.profiler.formats.entries import Entry, Event, EventKind, Figures

PLOTTED = ("recent_rate", "p99_ms", "power_w", "clock_mhz", "temperature_c", "memory_used_bytes")
THROTTLED = "throttled"

_COLUMNS = (*PLOTTED, THROTTLED, *get_args(EventKind))
_BUCKETS = 512
_MOST_EVENTS = 100


class Curve(NamedTuple):
    """One figure over the run."""

    points: list[float | None]
    """Its mean in each stretch of time, or None where it was not measured."""
    mean: float
    least: float
    most: float


class Chart(NamedTuple):
    """A history, cut into equal stretches of time."""

    began: float
    length_s: float
    span_s: float
    """What the points cover. A young run leaves the last of them empty."""
    points: int
    curves: dict[str, Curve]
    """Of the figures that were ever measured. A kind of event is 1 when it happens."""
    events: list[tuple[float, Event]]
    """The last hundred, oldest first."""


class History:
    """Sums in buckets of a second, which merge in pairs whenever the run outgrows them.

    One thread may add while another charts.
    """

    def __init__(self, began: float) -> None:
        self._lock = threading.Lock()
        self._began = self._ended = float(int(began))
        self._bucket_s = 1
        self._sums = np.zeros((_BUCKETS, len(_COLUMNS)))
        self._counts = np.zeros(self._sums.shape, np.int32)
        self._least = self._most = np.full(len(_COLUMNS), np.nan)
        self._events: deque[tuple[float, Event]] = deque(maxlen=_MOST_EVENTS)

    def add(self, moment: float, entry: Entry) -> None:
        *_, last_phase = entry.phases.values()
        happened: Figures = {event.kind: 1 for event in entry.events}
        figures = {**last_phase, **entry.figures, **happened}
        values = np.array([figures.get(column, np.nan) for column in _COLUMNS])
        is_known = np.isfinite(values)
        with self._lock:
            self._ended = max(self._ended, moment)  # the clock may be set back
            while self._last_bucket >= _BUCKETS:
                self._merge_pairs()
            self._sums[self._last_bucket] += np.where(is_known, values, 0)
            self._counts[self._last_bucket] += is_known
            self._least, self._most = np.fmin(self._least, values), np.fmax(self._most, values)
            self._events.extend((moment, event) for event in entry.events)

    def chart(self, points: int) -> Chart:
        points = min(points, _BUCKETS)
        with self._lock:
            used = max(self._last_bucket + 1, points)
            starts = np.arange(points) * used // points
            sums = np.add.reduceat(self._sums[:used], starts).T.tolist()
            counts = np.add.reduceat(self._counts[:used], starts).T.tolist()
            curves = {
                column: Curve(
                    _means(sums[at], counts[at]),
                    float(self._sums[:, at].sum() / count),
                    float(self._least[at]),
                    float(self._most[at]),
                )
                for at, column in enumerate(_COLUMNS)
                if (count := self._counts[:, at].sum())
            }
            length_s, span_s = self._ended - self._began, used * self._bucket_s
            return Chart(self._began, length_s, span_s, points, curves, list(self._events))

    @property
    def _last_bucket(self) -> int:
        return int(self._ended - self._began) // self._bucket_s

    def _merge_pairs(self) -> None:
        self._bucket_s *= 2
        for table in (self._sums, self._counts):
            table[: _BUCKETS // 2] = table[::2] + table[1::2]
            table[_BUCKETS // 2 :] = 0


def _means(sums: Sequence[float], counts: Sequence[int]) -> list[float | None]:
    return [total / count if count else None for total, count in zip(sums, counts, strict=True)]
