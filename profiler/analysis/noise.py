"""How far two measurements can differ with nothing changed, judged by their own runs."""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise

STRETCHES = 8
"""How many consecutive parts the runs of a measurement are cut into."""
DEVIATIONS = 2
"""How many standard deviations still count as noise."""


def noise_between(old_ms: Sequence[float], new_ms: Sequence[float]) -> float | None:
    """The relative difference that the runs' own wander explains. None with too few samples.

    Runs are not independent: clocks and neighbours move them together for seconds. So the error
    of a mean, which shrinks with every run, would call anything significant. Here a whole
    measurement counts for no more than one of its stretches. Two processes can differ by more
    still, so a larger difference is not thereby proven real.
    """
    old, new = _wander(old_ms), _wander(new_ms)
    return None if old is None or new is None else DEVIATIONS * math.hypot(old, new)


def _wander(samples: Sequence[float]) -> float | None:
    """The relative standard deviation of the medians of consecutive stretches."""
    if len(samples) < STRETCHES:
        return None
    edges = [len(samples) * stretch // STRETCHES for stretch in range(STRETCHES + 1)]
    medians = [statistics.median(samples[start:end]) for start, end in pairwise(edges)]
    # One disturbed stretch does not move a trimmed mean, so it must not excuse a change in one.
    *medians, _ = sorted(medians)
    medians.append(medians[-1])
    centre = statistics.median(medians)
    return statistics.stdev(medians) / centre if centre else None
