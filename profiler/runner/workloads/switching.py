"""Timing each shape of a mix after another shape, and after itself."""

import statistics
import time
from collections.abc import Callable, Sequence

from onnxtop.profiler.frame import Switching
from onnxtop.profiler.model.inputs.making import Inputs
from onnxtop.profiler.model.inputs.mixing import Group, shapes_of

_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 15
_ENOUGH_S = 2.0


def time_switching(
    groups: Sequence[Group], time_ms: Callable[[Inputs], float]
) -> dict[str, Switching]:
    """What each group's shape takes. The two runs of a pair follow each other, so share any drift.

    The mix itself cannot tell this: its requests may overlap, and seldom repeat a rare shape.
    """
    rounds: list[list[tuple[float, float, float]]] = []
    deadline = time.monotonic() + _ENOUGH_S
    time_ms(groups[-1].typical)
    while len(rounds) < (_MOST_ROUNDS if time.monotonic() < deadline else _FEWEST_ROUNDS):
        rounds.append([_one_round(group, time_ms) for group in groups])
    return {each.name: _summary(each, times) for each, *times in zip(groups, *rounds, strict=True)}


def _one_round(group: Group, time_ms: Callable[[Inputs], float]) -> tuple[float, float, float]:
    switched_ms, steady_ms = time_ms(group.typical), time_ms(group.typical)
    largest = group.largest or group.typical
    if shapes_of(largest) == shapes_of(group.typical):
        return steady_ms, switched_ms, steady_ms
    time_ms(largest)
    return steady_ms, switched_ms, time_ms(largest)


def _summary(group: Group, times: Sequence[tuple[float, float, float]]) -> Switching:
    # The lower median, since waiting can only add time.
    steady_ms, switched_ms, largest_ms = map(statistics.median_low, zip(*times, strict=True))
    if not (largest := group.largest):
        return Switching(steady_ms, switched_ms)
    return Switching(steady_ms, switched_ms, shapes_of(largest), largest_ms)
