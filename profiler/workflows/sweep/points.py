"""The points of a sweep, and measuring them in turns."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnxtop.profiler.backends.registry import PROVIDER_GROUPS
from onnxtop.profiler.errors import EXIT_OK, OnnxtopError
from onnxtop.profiler.frame import Frame, Setup
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.workflows.rounds import Series, take_turns
from onnxtop.profiler.workflows.sweep.axes import Axis, Level


@dataclass(eq=False)
class Point(Series):
    """One combination of the axes' values, with what is known of it."""

    levels: dict[str, Level]
    """By the name of the axis."""
    settings: RunSettings | None = None
    """None if its values contradict each other."""
    setup: Setup | None = None
    error: str | None = None
    exit_status: int = EXIT_OK

    @property
    def label(self) -> str:
        return " ".join(f"{name}={level.word}" for name, level in self.levels.items())

    @property
    def is_measured(self) -> bool:
        return bool(self.rounds) and not self.error

    def fail(self, error: OnnxtopError) -> None:
        self.error, self.exit_status = " ".join(str(error).split()), error.exit_status


class Sweep:
    """Every combination of the axes' values, on top of `fields` of `RunSettings`.

    Its points can be read at any time, such as after an interrupt.
    """

    def __init__(self, axes: Sequence[Axis], fields: Mapping[str, Any]) -> None:
        self.axes = axes
        names = [axis.name for axis in axes]
        self.points = [
            _point(dict(zip(names, levels, strict=True)), fields)
            for levels in itertools.product(*(axis.levels for axis in axes))
        ]

    @property
    def measured(self) -> list[Point]:
        return [point for point in self.points if point.is_measured]

    def run(
        self, rounds: int, seconds: float, watch: Callable[[str], Callable[[Frame], None]]
    ) -> None:
        """Measure each point once in each round. `watch` gives the `on_progress` of a turn."""
        for number, place, point in take_turns(self.points, rounds):
            assert point.settings
            on_progress = watch(f"round {number}/{rounds} {place} {point.label}")
            try:
                frame = point.measure_round(
                    point.settings, seconds, rounds - number + 1, on_progress
                )
            except OnnxtopError as error:
                point.fail(error)
                continue
            point.setup = frame.setup
            if frame.setup and frame.setup.device.is_gpu:
                self._stay_on(frame.setup.provider, point.settings.provider)

    def _stay_on(self, provider: str, asked: str) -> None:
        """Name the provider that was picked, so that a point which it refuses runs on no other."""
        for point in self.points if asked in PROVIDER_GROUPS else ():
            if point.settings and point.settings.provider == asked and _may_move(point, provider):
                point.settings = point.settings.changed(provider=provider)


def _may_move(point: Point, provider: str) -> bool:
    """A point's rounds must all be on one provider."""
    return not point.setup or point.setup.provider == provider


def _point(levels: dict[str, Level], fields: Mapping[str, Any]) -> Point:
    point = Point(levels)
    for level in levels.values():
        fields = level.applied_to(fields)
    try:
        point.settings = RunSettings.checked(**fields)
    except OnnxtopError as error:
        point.fail(error)
    return point
