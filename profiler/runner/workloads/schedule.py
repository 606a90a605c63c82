"""When each request is due, and which feed it has. The same seed gives the same requests."""

import itertools
import math
import threading
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

_BLOCK = 256
_FEWEST_IN_A_DECK = 24

Ticket = tuple[int, int | None]
"""The number of its feed, and the nanosecond at which it is due. In a closed loop, none is."""


class Schedule:
    """Requests without end, at a Poisson `rate` or else as fast as they are taken.

    Any thread may take one.
    """

    def __init__(self, feeds: int, rate: float | None, seed: int) -> None:
        self.rate = rate
        self.most = math.inf
        """How many may be taken in all."""
        self.taken = 0
        self.lock = threading.Lock()
        dues: Iterator[int | None] = itertools.repeat(None)
        if rate:
            blocks = _arrivals(rate, seed)
            dues = itertools.chain.from_iterable(block.tolist() for block in blocks)
            # A second pass over the same moments counts a backlog of any length in no memory.
            self._ahead = _arrivals(rate, seed)
            self._block, self._passed = next(self._ahead), 0
        self._requests = zip(_order(feeds, seed), dues, strict=True)

    def take(self) -> Ticket | None:
        with self.lock:
            if self.taken >= self.most:
                return None
            self.taken += 1
            return next(self._requests)

    def due_by(self, now_ns: int) -> int:
        """How many requests have fallen due. `now_ns` must not go back."""
        if not self.rate:
            return 0
        while self._block[-1] <= now_ns:
            self._block, self._passed = next(self._ahead), self._passed + _BLOCK
        return self._passed + int(np.searchsorted(self._block, now_ns, "right"))


def _arrivals(rate: float, seed: int) -> Iterator[NDArray[np.int64]]:
    generator, last_ns = np.random.default_rng([seed, 0]), 0
    while True:
        block = last_ns + generator.exponential(1e9 / rate, _BLOCK).cumsum().astype(np.int64)
        last_ns = block[-1]
        yield block


def _order(feeds: int, seed: int) -> Iterator[int]:
    """Feeds dealt from a shuffled deck: as in random traffic, but even a short run has them all."""
    if feeds == 1:
        return itertools.repeat(0)
    generator = np.random.default_rng([seed, 1])
    deck = np.tile(np.arange(feeds), math.ceil(_FEWEST_IN_A_DECK / feeds))
    decks = (generator.permutation(deck).tolist() for _ in itertools.count())
    return itertools.chain.from_iterable(decks)
