"""Noticing that a vendor's tracer leaks. CUPTI 13.0 loses 78 kB each time that it is detached."""

import time

import psutil

from onnxtop.profiler.protocol.messages import Pace

_SETTLING_BURSTS = 10
_RUNAWAY = 5  # times the tolerated growth, which no known tracer reaches between renewals


class LeakGuard:
    """Watches the runner's memory, and says when it is time for a new runner to give it back."""

    def __init__(self, pace: Pace) -> None:
        self._tolerated_bytes = pace.tolerated_leak_bytes
        self._earliest = time.monotonic() + pace.shortest_life_s
        self._process = psutil.Process()
        self._bursts = 0
        self._baseline_bytes: int | None = None

    def forgive(self) -> None:
        """Count growth from now on: what has been taken so far was not the tracer's doing."""
        self._baseline_bytes = None

    def has_leaked_after_burst(self) -> bool:
        self._bursts += 1
        if self._bursts < _SETTLING_BURSTS:
            return False
        resident_bytes = self._process.memory_info().rss
        self._baseline_bytes = self._baseline_bytes or resident_bytes
        factor = 1 if time.monotonic() >= self._earliest else _RUNAWAY
        return resident_bytes - self._baseline_bytes > factor * self._tolerated_bytes
