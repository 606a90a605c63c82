"""Workers that send the requests of a schedule, and time them as a caller would.

There is no sender apart from the workers. Each takes the next request when it is free and waits
until that is due, which is a queue served in order. A request is timed from when it was due, so a
stall shows in every request that it held up.
"""

import ctypes
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent import futures
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onnxtop.profiler.runner.workloads.schedule import Schedule, Ticket

_PR_SET_TIMERSLACK = 29

Run = Callable[[], object]
Prepare = Callable[[int], Run]
"""Makes a worker ready for the feed of that number, and returns what runs it."""


class Clock:
    """Time, which tests script."""

    now_ns: Callable[[], int] = staticmethod(time.perf_counter_ns)

    def sleep(self, ns: float, unless: threading.Event) -> None:
        unless.wait(ns / 1e9)


class Completed(NamedTuple):
    """The requests that were completed in a stretch of time. Each array has an entry for each."""

    wall_ns: int
    feeds: NDArray[np.int64]
    waiting_ns: NDArray[np.int64]
    running_ns: NDArray[np.int64]
    sender_ns: NDArray[np.int64]
    """From when it was due and a worker was free, until it started."""


@dataclass
class _Worker:
    pending: Ticket | None = None
    """Taken from the schedule and not started. It stays through a pause, so none is lost."""
    free_since_ns: int = 0
    started: int = 0


class Traffic:
    """One level of load. The first worker is the calling thread, and the others run on their own.

    So one worker needs no thread, and stays where its provider may have captured a graph.
    """

    def __init__(self, schedule: Schedule, workers: int, clock: Clock | None = None) -> None:
        self.schedule = schedule
        self._clock = clock or Clock()
        self._workers = [_Worker() for _ in range(workers)]
        self._stages: Sequence[Prepare] = ()
        self._others: list[futures.Future[None]] = []
        self._stop = threading.Event()
        self._done: deque[tuple[int, int, int, int]] = deque()
        self._collected = 0
        # The schedule's time stands still in a pause, which is no fault of the model's.
        self._origin_ns = self._paused_ns = self._clock.now_ns()
        self._since_ns = 0
        self._last_backlog: int | None = None

    @property
    def is_paused(self) -> bool:
        return not self._stages

    @property
    def backlog(self) -> int:
        """The requests that are due and have not started, now or when the last fell due."""
        if self._last_backlog is not None:
            return self._last_backlog
        due = self.schedule.due_by(self._now_ns())
        backlog = max(int(min(due, self.schedule.most)) - self._started, 0)
        if due >= self.schedule.most:
            self._last_backlog = backlog
        return backlog

    @property
    def unsent(self) -> int:
        """Of a schedule that has ended, the requests that have not started."""
        return int(self.schedule.most) - self._started

    @property
    def _started(self) -> int:
        return sum(worker.started for worker in self._workers)

    @property
    def is_done(self) -> bool:
        """Whether the schedule has ended, and all its requests have been collected."""
        return self._collected >= self.schedule.most

    def resume(self, stages: Sequence[Prepare], threads: Iterable[futures.Executor]) -> None:
        """`threads` has one for each worker after the first."""
        now_ns = self._clock.now_ns()
        self._origin_ns += now_ns - self._paused_ns
        self._stages = stages
        self._stop.clear()
        for worker in self._workers:
            worker.free_since_ns = now_ns
        others = zip(self._workers[1:], stages[1:], threads, strict=True)
        # One by one, so that `pause` knows those that run if a later thread cannot start.
        for worker, stage, thread in others:
            self._others.append(thread.submit(self._serve, worker, stage, math.inf))

    def serve(self, seconds: float) -> None:
        """Take part for that long, or until a request that has begun is done."""
        until_ns = self._clock.now_ns() + int(seconds * 1e9)
        self._serve(self._workers[0], self._stages[0], until_ns)
        left_s = max(until_ns - self._clock.now_ns(), 0) / 1e9  # if the schedule has run out
        for ended in futures.wait(self._others, left_s, futures.FIRST_EXCEPTION).done:
            ended.result()

    def pause(self) -> None:
        """Start no more requests, and wait for those in flight."""
        if self.is_paused:
            return
        stopped_ns = self._clock.now_ns()
        self._stop.set()
        futures.wait(self._others)  # all of them, even if one has failed
        for other in self._others:
            other.result()
        # A closed loop works on while it drains. To an open one, that time is lost.
        self._paused_ns = stopped_ns if self.schedule.rate else self._clock.now_ns()
        self._stages, self._others = (), []

    def end_schedule(self) -> None:
        """Send what has fallen due or has been taken, and no more."""
        self._last_backlog = self.backlog
        with self.schedule.lock:
            due = max(self.schedule.due_by(self._now_ns()), self.schedule.taken)
            self.schedule.most = min(self.schedule.most, due)

    def collect(self) -> Completed:
        """What was completed since the last time that anything was."""
        rows = [self._done.popleft() for _ in range(len(self._done))]
        wall_ns = self._now_ns() - self._since_ns if rows else 0
        self._since_ns += wall_ns
        self._collected += len(rows)
        return Completed(wall_ns, *np.array(rows, np.int64).reshape(-1, 4).T)

    def _now_ns(self) -> int:
        return (self._paused_ns if self.is_paused else self._clock.now_ns()) - self._origin_ns

    def _serve(self, worker: _Worker, stage: Prepare, until_ns: float) -> None:
        now_ns, take, is_stopped = self._clock.now_ns, self.schedule.take, self._stop.is_set
        if self.schedule.rate:  # or each sleep would last 50 µs longer than asked
            ctypes.CDLL(None).prctl(_PR_SET_TIMERSLACK, ctypes.c_ulong(1))
        while not is_stopped() and (request := worker.pending or take()):
            worker.pending = feed, due_ns = request
            run = stage(feed)
            if due_ns is not None:
                due_ns += self._origin_ns
                if (sleep_ns := min(due_ns, until_ns) - now_ns()) > 0:
                    self._clock.sleep(sleep_ns, self._stop)
                if due_ns > until_ns or is_stopped():
                    return
            worker.pending = None
            worker.started += 1
            start_ns = now_ns()
            run()
            end_ns = now_ns()
            waiting_ns = 0 if due_ns is None else start_ns - due_ns
            sender_ns = start_ns - max(due_ns or 0, worker.free_since_ns)
            self._done.append((feed, waiting_ns, end_ns - start_ns, sender_ns))
            worker.free_since_ns = end_ns
            if end_ns >= until_ns:
                return
