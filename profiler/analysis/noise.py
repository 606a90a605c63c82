"""How far two measurements can differ with nothing changed.

Runs are not independent: clocks and neighbours move them together for seconds, and a process keeps
its luck for life. So the error of a mean, which shrinks with every run, would call anything
significant. Here a whole measurement counts for no more than one of its parts.
"""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

from onnxtop.profiler.frame import Frame, Timing
from onnxtop.profiler.statistics import SETTLED_DRIFT

NoiseSource = Literal["rounds", "runs"]
"""Whether noise was seen between fresh processes, or only between the runs of one."""

_STRETCHES = 8
_DEVIATIONS: dict[NoiseSource, float] = {"rounds": 2.5, "runs": 2}
_FEWEST_TO_SPARE_ONE = 5


def noise_between(old: Timing, new: Timing) -> tuple[float, NoiseSource] | tuple[None, None]:
    """The relative difference that chance explains, and what shows it. None with too few runs."""
    if spreads := [_spread(side.rounds_ms) for side in (old, new) if len(side.rounds_ms) > 1]:
        # A side with no rounds of its own is taken to vary as the other does.
        return _DEVIATIONS["rounds"] * math.hypot(spreads[0], spreads[-1]), "rounds"
    if min(len(old.samples_ms), len(new.samples_ms)) < _STRETCHES:
        return None, None
    spreads = [_spread(_stretch_medians(side.samples_ms)) for side in (old, new)]
    return _DEVIATIONS["runs"] * math.hypot(*spreads), "runs"


def has_settled(frame: Frame) -> bool | None:
    """Whether the runs have stopped drifting. None where that cannot be told yet.

    So it is while the halves of a decode's runs may differ only by lying at other depths.
    """
    timing, generation = frame.timing, frame.generation
    if not (timing and timing.settled is False and generation and frame.is_decoding):
        return timing.settled if timing else None
    times_ms = [ms for _, ms in generation.ms_by_depth] or [0]
    eighth = -(-len(times_ms) // 8)
    low, high = sorted(map(statistics.median, (times_ms[:eighth], times_ms[-eighth:])))
    # The more generations there are in each half, the less an unfinished one weighs.
    weight = min(generation.new_tokens / (timing.runs or 1), 1)
    by_depth = (high / low - 1) * weight if low else 0
    return None if abs(timing.drift or 0) < SETTLED_DRIFT + by_depth else False


def _stretch_medians(samples: Sequence[float]) -> list[float]:
    edges = [len(samples) * stretch // _STRETCHES for stretch in range(_STRETCHES + 1)]
    return [statistics.median(samples[start:end]) for start, end in pairwise(edges)]


def _spread(parts_ms: Sequence[float]) -> float:
    """The relative standard deviation of the parts of a measurement."""
    ordered = sorted(parts_ms)
    if len(ordered) >= _FEWEST_TO_SPARE_ONE:
        # One disturbed part does not move the result, so it must not excuse a change in it.
        ordered[-1] = ordered[-2]
    centre = statistics.median(ordered)
    return statistics.stdev(ordered) / centre if centre else 0.0
