"""Schedules and workers, on a clock that moves only when a request runs or the sender sleeps."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

from onnxtop.profiler.frame import Load
from onnxtop.profiler.monitor.load_log import LoadLog
from onnxtop.profiler.monitor.run_window import RunWindow
from onnxtop.profiler.protocol.messages import Served
from onnxtop.profiler.runner.workloads.schedule import Schedule
from onnxtop.profiler.runner.workloads.traffic import Clock, Traffic

MS = 1_000_000


class Scripted(Clock):
    def __init__(self, oversleep_ms=0):
        self.ns, self._oversleep_ns = 7 * MS, oversleep_ms * MS

    def now_ns(self):
        return self.ns

    def sleep(self, ns, unless):
        self.ns += ns + self._oversleep_ns


class Service:
    """One worker, whose requests take 1 ms but for those in `stalls_ms`."""

    def __init__(self, rate, stalls_ms=(), oversleep_ms=0):
        self.clock, self.ran, self._stalls_ms = Scripted(oversleep_ms), 0, dict(stalls_ms)
        self.traffic = Traffic(Schedule(1, rate, seed=0), 1, self.clock)
        self._log = LoadLog(lambda: RunWindow(None, budget_ms=20))
        self._log.change_level(Load(1, rate))

    def run(self):
        self.clock.ns += self._stalls_ms.get(self.ran, 1) * MS
        self.ran += 1

    def serve(self, seconds):
        if self.traffic.is_paused:
            self.traffic.resume([lambda feed: self.run], [])
        for _ in range(round(seconds * 10)):
            self.traffic.serve(0.1)
            done, ended = self.traffic.collect(), self.clock.ns / 1e9
            latencies = (done.waiting_ns + done.running_ns).tobytes()
            sums = len(done.feeds), int(done.waiting_ns.sum()), int(done.sender_ns.sum())
            times = ended - done.wall_ns / 1e9, ended
            self._log.add(Served(*times, latencies, *sums, self.traffic.backlog), None)
        return self._log.figures([], 0.01)


def test_a_stall_shows_in_p99_through_the_requests_that_it_held_up():
    calm, _ = Service(100).serve(10)
    stalled, load = Service(100, {300: 500}).serve(10)
    assert calm.p99_ms < 3
    assert 350 < stalled.p99_ms < 500
    assert (stalled.median_ms, load.backlog, load.is_overloaded) == (1, 0, False)
    assert load.within_budget == pytest.approx(0.95, abs=0.02)


def test_a_closed_loop_sends_nothing_during_a_stall():
    timing, load = Service(None, {300: 500}).serve(2)
    assert (timing.p99_ms, timing.max_ms, load.waiting_ms) == (1, 500, 0)
    assert timing.rate == pytest.approx(timing.runs / (timing.runs + 499) * 1000)


@pytest.mark.parametrize("rate", [200, 500, 800])
def test_waits_are_those_of_queueing_theory(rate):
    _, load = Service(rate).serve(60)
    busy = rate / 1000
    assert load.waiting_ms == pytest.approx(busy / (2 * (1 - busy)), rel=0.1)  # M/D/1
    assert (load.running_ms, load.sender_ms) == (pytest.approx(1), 0)
    assert load.achieved_rate == pytest.approx(rate, rel=0.02)


@pytest.mark.parametrize(("rate", "is_overloaded"), [(950, False), (1050, True)])
def test_past_capacity_there_is_a_backlog_and_no_percentile(rate, is_overloaded):
    timing, load = Service(rate).serve(20)
    assert (load.is_overloaded, timing.p99_ms is None, load.backlog > 500) == (is_overloaded,) * 3
    assert load.capacity == pytest.approx(1000)


def test_a_late_sender_is_told_apart_from_the_queue():
    _, load = Service(5, oversleep_ms=2).serve(100)
    assert load.sender_ms == pytest.approx(2, rel=0.05)


def test_every_request_is_sent_and_a_pause_is_not_held_against_any():
    service = Service(300)
    service.serve(1)
    service.traffic.pause()
    service.clock.ns += 5000 * MS
    service.serve(1)
    service.traffic.end_schedule()
    timing, _ = service.serve(1)
    assert service.traffic.is_done
    assert service.ran - Schedule(1, 300, seed=0).due_by(2000 * MS) in (0, 1, 2)
    assert (timing.runs, timing.max_ms < 10) == (service.ran, True)


def test_a_schedule_is_poisson_and_follows_from_its_seed():
    def dues(seed):
        schedule = Schedule(1, 1000, seed)
        return np.array([schedule.take()[1] for _ in range(20_000)])

    gaps = np.diff(dues(1)) / MS
    assert (gaps.mean(), gaps.std()) == pytest.approx((1, 1), abs=0.03)
    assert ((dues(1) == dues(1)).all(), (dues(1) == dues(2)).any()) == (True, False)
    assert Schedule(1, 1000, 1).due_by(dues(1)[12_345]) == 12_346


def test_feeds_come_in_their_shares_and_in_no_fixed_turn():
    schedule = Schedule(3, None, 0)
    feeds = np.array([schedule.take()[0] for _ in range(240)])
    assert np.bincount(feeds).tolist() == [80] * 3
    assert 0.2 < np.mean(np.diff(feeds) == 0) < 0.4


def test_that_many_requests_are_in_flight_at_once():
    together, schedule = Barrier(4, timeout=30), Schedule(1, None, 0)
    schedule.most = 40
    with ThreadPoolExecutor(3) as pool:
        traffic = Traffic(schedule, 4)
        traffic.resume([lambda feed: together.wait] * 4, [pool] * 3)
        traffic.serve(60)
    assert (len(traffic.collect().feeds), traffic.is_done) == (40, True)


def test_a_failure_in_any_worker_ends_the_run():
    with ThreadPoolExecutor(1) as pool:
        traffic = Traffic(Schedule(1, None, 0), 2)
        traffic.resume([lambda feed: int, lambda feed: lambda: 1 / 0], [pool])
        with pytest.raises(ZeroDivisionError):
            [traffic.serve(0.01) for _ in range(3000)]
