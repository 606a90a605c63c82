"""Which calls have their feeds captured."""

import random
from typing import Any

from onnxtop.profiler.hook import feeds, wire
from onnxtop.profiler.hook.channel import Channel
from onnxtop.profiler.hook.watched import NEVER, WatchedSession


class Sampler:
    """Saves some feeds of one model: the next few, or ever fewer of all that come."""

    def __init__(self, channel: Channel, *, is_endless: bool) -> None:
        self.due = 0
        """The number of calls from which the next is saved."""
        self._channel, self._is_endless = channel, is_endless
        self._random = random.Random(0)  # the program's own numbers must not change
        self._saved = self._bytes = 0

    def take(self, watched: WatchedSession, session: Any, feed: feeds.Feed) -> None:
        model, channel = watched.model, self._channel
        try:
            arrays = _bounded(feed, session)
        except Exception as error:  # ONNX Runtime's have no common base
            self.due = NEVER
            channel.send(wire.Note(model.facts.number, f"feeds cannot be captured: {error}"))
            return
        stem = f"{channel.name}-{model.facts.number}-{model.calls}-{self._saved}"
        with channel.create(f"{stem}.npz") as file:
            feeds.write_archive(file, arrays)
            self._bytes += file.tell()
        model_file = None
        if watched.content and not self._saved:
            with channel.create(model_file := f"{stem}.onnx") as file:
                file.write(watched.content)
        channel.send(wire.Feed(model.facts.number, f"{stem}.npz", model_file))
        self._saved += 1
        self.due = self._next(model.calls + 1)

    def _next(self, calls: int) -> int:
        room = max(1, min(wire.MOST_FEEDS, wire.MOST_FEED_BYTES * self._saved // self._bytes))
        if self._saved < room:
            return calls
        # As a reservoir is filled: the nth call has a chance of `room` in n.
        return calls + int(self._random.expovariate(room / calls)) if self._is_endless else NEVER


def _bounded(feed: feeds.Feed, session: Any) -> dict[str, Any]:
    if feeds.elements_of(feed) <= wire.MOST_FEED_BYTES:  # before anything is copied
        arrays = feeds.arrays_of(feed, session)
        if sum(array.nbytes for array in arrays.values()) <= wire.MOST_FEED_BYTES:
            return arrays
    raise ValueError(f"one is over the limit of {wire.MOST_FEED_BYTES >> 20} MiB")
