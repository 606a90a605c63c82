"""Giving each kernel to the node that launched it.

Only the start-up survey records launches. A later run takes over a surveyed run's nodes if it
executed exactly the same sequence; otherwise its kernels stay without a node.
"""

import bisect
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

from onnxtop.profiler.activity import Activity, Window
from onnxtop.profiler.ort.node_profile import NodeEvent
from onnxtop.profiler.protocol.messages import NO_NODE, Call, Launch, TracedRun

_SLACK_NS = 2000  # node times are cut to microseconds, and come from another clock
_DISPUTED = NO_NODE - 1


def owners_by_launch_time(
    activities: Sequence[Activity],
    events: Sequence[NodeEvent],
    numbers: Sequence[int],
    skew_ns: int,
) -> list[int]:
    """The innermost node that was executing at each launch. `skew_ns` leads to the nodes' clock."""
    starts = [event.start_ns for event in events]
    number_of = dict(zip(events, numbers, strict=True))

    def owner(launched_ns: int) -> int:
        latest = bisect.bisect(starts, launched_ns + _SLACK_NS) - 1
        event = events[latest] if latest >= 0 else None
        while event and launched_ns > event.end_ns + _SLACK_NS:
            event = event.parent
        return number_of[event] if event else NO_NODE

    return [
        NO_NODE if a.launched_ns is None else owner(a.launched_ns + skew_ns) for a in activities
    ]


@dataclass(frozen=True)
class Attribution:
    """The nodes behind the activities of one run."""

    calls: tuple[int, ...]
    """The nodes that executed, in order."""
    owners: tuple[int, ...]
    """The node of each activity."""


class KnownSequences:
    """The kernel sequences of the survey, and whose kernels they were."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, ...], Attribution | None] = {}

    def learn(self, activities: Sequence[Activity], attribution: Attribution) -> None:
        sequence = _sequence(activities)
        known = self._known.setdefault(sequence, attribution)
        if not known or known.calls != attribution.calls:
            self._known[sequence] = None  # two branches of an If launch the same kernels
            return
        owners = tuple(map(_agreed, known.owners, attribution.owners))
        self._known[sequence] = Attribution(known.calls, owners)

    def recognise(self, activities: Sequence[Activity]) -> Attribution | None:
        known = self._known.get(_sequence(activities))
        if not known or _DISPUTED not in known.owners:
            return known
        return Attribution(known.calls, tuple(max(owner, NO_NODE) for owner in known.owners))

    def length_of_first_run(self, activities: Sequence[Activity]) -> int:
        """How many of them make the longest known run that they start with, or 0."""
        names = _sequence(activities)
        return max((len(run) for run in self._known if names[: len(run)] == run), default=0)


def tell_apart(
    activities: Sequence[Activity], runs: int, known: KnownSequences
) -> list[list[Activity]]:
    """The activities of that many runs which overlapped, run by run.

    Order means something only within a stream. What does not follow a known sequence there is
    dealt out evenly to the remaining runs, whose kernels then have their times and no node.
    """
    streams = defaultdict(list)
    for activity in activities:
        streams[activity.stream].append(activity)
    found, rest = [], []
    for left in streams.values():
        while length := known.length_of_first_run(left):
            found.append(left[:length])
            left = left[length:]
        rest += left
    if len(found) + bool(rest) > runs:
        found, rest = [], list(activities)
    dealt: list[list[Activity]] = [[] for _ in range(runs - len(found))]
    for turn, activity in enumerate(sorted(rest, key=attrgetter("name", "start_ns"))):
        dealt[turn % len(dealt)].append(activity)
    return found + dealt


def device_run(
    window: Window,
    activities: Sequence[Activity],
    attribution: Attribution,
    names: dict[str, int],
    lanes: Mapping[int, int],
) -> TracedRun:
    """A run as its burst has it. New kernels are added to `names`; `lanes` number the streams."""
    origin_ns = min(window[0], activities[0].start_ns) if activities else window[0]
    launches = [
        Launch(
            owner,
            names.setdefault(activity.name, len(names)),
            activity.kind,
            activity.start_ns - origin_ns,
            activity.end_ns - activity.start_ns,
            activity.grid,
            activity.block,
            lanes.get(activity.stream, 0),
        )
        for activity, owner in zip(activities, attribution.owners, strict=True)
    ]
    return TracedRun(origin_ns, window[1] - origin_ns, list(map(Call, attribution.calls)), launches)


def _agreed(one: int, other: int) -> int:
    """The node of a launch, from what two runs say.

    A launch that one run lost is taken from another. One that they disagree on has no node.
    """
    if NO_NODE in (one, other):
        return other if one == NO_NODE else one
    return one if one == other else _DISPUTED


def _sequence(activities: Sequence[Activity]) -> tuple[str, ...]:
    return tuple(activity.name for activity in activities)
