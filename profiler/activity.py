"""One piece of work on a device, as every tracer reports it. Standard library only."""

import bisect
from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Literal, NamedTuple

ActivityKind = Literal["kernel", "copy", "fill"]

HOST_TO_DEVICE = "copy host to device"
DEVICE_TO_HOST = "copy device to host"
DEVICE_TO_DEVICE = "copy device to device"
OTHER_COPY = "copy"
FILL = "fill"
UNNAMED_KERNEL = "unnamed kernel"

_STRAGGLER_NS = 1_000_000  # what ended this long before a burst is an earlier one's, come late


class Activity(NamedTuple):
    """A kernel, copy or fill, timed on the device. Times are on the tracer's clock."""

    kind: ActivityKind
    name: str
    """A kernel's name as the vendor gives it, mangled or not. Else one of the names above."""
    start_ns: int
    end_ns: int
    launched_ns: int | None = None
    """When the host called for it. Known only after `start(launches=True)`."""
    grid: tuple[int, int, int] | None = None
    """In blocks (workgroups)."""
    block: tuple[int, int, int] | None = None
    stream: int = 0
    """Work with the same number was queued in order, so runs that overlap differ in it."""


Window = tuple[int, int]
"""The start and end of a run, on the tracer's clock."""


def split_into_runs(
    activities: Iterable[Activity], windows: Sequence[Window]
) -> list[list[Activity]]:
    """Each run's activities, in order. The border between two runs is the middle of their gap."""
    borders = [(before[1] + after[0]) // 2 for before, after in pairwise(windows)]
    runs: list[list[Activity]] = [[] for _ in windows]
    for activity in sorted(activities, key=attrgetter("start_ns")):
        is_timed = 0 < activity.start_ns <= activity.end_ns  # vendors mark a lost time with zeros
        if is_timed and activity.end_ns > windows[0][0] - _STRAGGLER_NS:
            runs[bisect.bisect(borders, activity.start_ns)].append(activity)
    return runs
