"""The best point of a sweep and the knees of its curves, where the rounds bear them out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from onnxtop.profiler.workflows.rounds import beats
from onnxtop.profiler.workflows.sweep.points import Point, Sweep

KNEE_GAIN = 0.1
"""The most that the rate rises after a knee."""

_KNEE_DOUBT = 0.25  # the same, from the knee's slowest round to the fastest of any later point
_FEWEST_POINTS = 3


@dataclass(frozen=True)
class Verdicts:
    """What a sweep's measured points say."""

    ranking: list[Point]
    """The points within the budget, the fastest first."""
    is_whole: bool
    """Every point was measured or has failed."""
    knees: dict[str, list[Point]]
    """By the name of each axis that has a curve."""

    @property
    def leader(self) -> Point | None:
        return self.ranking[0] if self.ranking else None

    @property
    def level_with_leader(self) -> list[Point]:
        """The others within the budget that the leader does not beat by more than the noise."""
        return [point for point in self.ranking[1:] if not beats(self.ranking[0], point)]

    @property
    def best(self) -> Point | None:
        return self.leader if self.is_whole and not self.level_with_leader else None

    def knee_of(self, point: Point) -> list[str]:
        """The axes along which a point is a knee."""
        return [name for name, knees in self.knees.items() if point in knees]


def judge(sweep: Sweep) -> Verdicts:
    points = sweep.measured
    ranking = sorted((p for p in points if p.meets_budget), key=lambda p: p.rate, reverse=True)
    knees = {
        axis.name: list(filter(None, map(_knee, curves)))
        for axis in sweep.axes
        if axis.is_numeric and (curves := list(_curves(axis.name, points)))
    }
    return Verdicts(ranking, all(point.rounds or point.error for point in sweep.points), knees)


def _curves(name: str, points: Sequence[Point]) -> Iterator[list[Point]]:
    """The runs of points that differ along one axis only, each in rising order."""
    curves = defaultdict(list)
    for point in sorted(points, key=lambda point: cast(float, point.levels[name].value)):
        others = tuple(level.word for axis, level in point.levels.items() if axis != name)
        curves[others].append(point)
    return (curve for curve in curves.values() if len(curve) >= _FEWEST_POINTS)


def _knee(curve: Sequence[Point]) -> Point | None:
    """Where the rate stops rising. The rounds must show both the rise and its end."""
    peak = max(point.rate for point in curve)
    at = next(i for i, point in enumerate(curve) if point.rate * (1 + KNEE_GAIN) >= peak)
    if at in (0, len(curve) - 1) or not beats(curve[at], curve[at - 1]):
        return None
    fastest_later = max(rate for point in curve[at + 1 :] for rate in point.rates)
    return curve[at] if fastest_later <= min(curve[at].rates) * (1 + _KNEE_DOUBT) else None
