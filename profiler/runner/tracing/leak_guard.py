"""Noticing that a vendor's tracer leaks. CUPTI 13.0 loses 78 kB each time that it is detached."""

import psutil

_SETTLING_BURSTS = 10
_MOST_GROWTH = 0.04
_BURSTS_FOR_A_SECOND_OF_START_UP = 100  # so starting again takes under 1% of the wall time


class LeakGuard:
    """Watches the runner's memory, and says when only a new runner can give it back."""

    def __init__(self, start_up_s: float) -> None:
        self._fewest_bursts = start_up_s * _BURSTS_FOR_A_SECOND_OF_START_UP
        self._bursts = 0
        self._baseline_bytes: int | None = None

    def forgive(self) -> None:
        """Count growth from now on: what has been taken so far was not the tracer's doing."""
        self._baseline_bytes = None

    def has_leaked_after_burst(self) -> bool:
        self._bursts += 1
        if self._bursts < _SETTLING_BURSTS:
            return False
        resident_bytes = psutil.Process().memory_info().rss
        self._baseline_bytes = self._baseline_bytes or resident_bytes
        has_grown = resident_bytes > self._baseline_bytes * (1 + _MOST_GROWTH)
        return has_grown and self._bursts >= self._fewest_bursts
