"""What a process keeps of each model that it has, and of each session."""

import itertools
import sys
import weakref
from collections.abc import Callable, Iterator

from onnxtop.profiler.hook import wire
from onnxtop.profiler.hook.feeds import BoundFeed, Feed, Step, shape_of
from onnxtop.profiler.hook.survey import Survey

NEVER = sys.maxsize


class WatchedModel:
    """A model on one provider, however many sessions it has."""

    def __init__(self, facts: wire.Model, types: dict[str, str], vendor: str | None) -> None:
        self.facts = facts
        self.types = types
        """Of its inputs."""
        self.vendor = vendor
        """That of its GPU. None on the CPU."""
        self.sessions: weakref.WeakSet[WatchedSession] = weakref.WeakSet()
        self.survey: Survey | None = None
        self.no_tracing = ""
        """Why it has no kernel times, and will have none."""
        self.is_warm = False
        self.calls_to_trace = self.crowded_calls = 0
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forget what has been told to onnxtop, as a forked process must."""
        self.is_announced = False
        if self.survey:
            self.survey.destination = None
        self.shapes: dict[tuple[object, ...], int] = {}
        """The number of each, by the names of the inputs and then their shapes."""
        self.ordinals = itertools.count(1)
        self.calls = 0
        self.due = 0
        """From this many calls on, one needs more than to be timed."""
        self.first_ended_s: float | None = None

    def is_surveying(self, session: object) -> bool:
        survey = self.survey
        return survey is not None and survey.session() is session

    def key_of(self, feed: Feed) -> tuple[object, ...]:
        """A feed's place in `shapes`. Once that is full, a new shape is known by its batch.

        For speed, `Watcher.timed` makes the same key for arrays by itself.
        """
        key = (*feed, *map(shape_of, feed.values()))
        if key in self.shapes or len(self.shapes) < wire.MOST_SHAPES:
            return key
        return (shape_of(feed.get(self.facts.batched_input or ""))[:1],)

    def number_of(
        self, feed: Feed, numbers: Iterator[int], send: Callable[[wire.Shape], None]
    ) -> int:
        """The number of a feed's shape. One that is new gets the next, and is sent."""
        if (key := self.key_of(feed)) not in self.shapes:
            shapes = {name: shape_of(value) for name, value in feed.items()}
            name = next(iter(feed)) if isinstance(feed, Step) else ""
            if len(self.shapes) >= wire.MOST_SHAPES:
                batched = self.facts.batched_input or ""
                name, shapes = wire.OTHER_SHAPES, {batched: shapes.get(batched, ())[:1]}
            inputs = [(each, self.types.get(each, ""), shape) for each, shape in shapes.items()]
            number = next(numbers)
            send(wire.Shape(number, self.facts.number, inputs, name, isinstance(feed, BoundFeed)))
            self.shapes[key] = number
        return self.shapes[key]


class WatchedSession:
    """It lives as long as the program's session, whose attribute it is."""

    def __init__(self, model: WatchedModel, content: bytes | None = None) -> None:
        self.model = model
        self.content = content
        """The model, where it came as bytes. The session holds them too."""
        model.sessions.add(self)
