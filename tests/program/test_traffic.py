"""The figures of scripted calls."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.hook import wire
from onnxtop.profiler.monitor.program import traffic
from onnxtop.profiler.monitor.program.mailbox import RECORD
from onnxtop.profiler.monitor.program.shapes import ShapeCalls

MS = 1_000_000


def records(spans_ns, shapes=None, first_ordinal=1):
    rows = (
        (began, took, shapes[at] if shapes else 1, wire.CLEAN, first_ordinal + at, 0)
        for at, (began, took) in enumerate(spans_ns)
    )
    return np.array(list(rows), RECORD)


class Worker:
    was_overrun = False

    def __init__(self, calls):
        self.first_ns, self.last_ns = calls[0][0], calls[-1][0] + calls[-1][1]


def by_batch(*batches):
    return {n: ShapeCalls(wire.Shape(n, 0, [("x", "float32", (n, 8))]), "x") for n in batches}


@given(
    st.lists(st.lists(st.tuples(st.integers(1, 60), st.integers(1, 20)), min_size=1), min_size=1)
)
def test_overlap_counts_once_in_whatever_order_calls_come(polls):
    busy = traffic.BusyTime()
    for spans in polls:
        busy.add(records(spans))
    moments = {at for spans in polls for began, took in spans for at in range(began, began + took)}
    assert (busy.busy_ns, busy.span_ns) == (len(moments), max(moments) + 1 - min(moments))


def test_two_workers_add_up_and_first_calls_stand_apart():
    model, shapes = traffic.Traffic(), by_batch(4)
    for took_ms in (2, 6):
        later = [((1010 + 10 * n) * MS - took_ms * MS, took_ms * MS) for n in range(1, 100)]
        calls = records([(1000 * MS, 9 * MS), *later], [4] * 100)
        model.add(Worker(calls), calls, shapes)
    timing, load, program = model.figures(is_live=False)
    assert (load.achieved_rate, timing.rate, load.concurrency) == (200, 800, 2)
    assert (timing.runs, timing.max_ms, program.first_ms) == (198, 6, 9)
    assert (program.calls, program.processes) == (200, 2)
    assert program.share_in_run == pytest.approx((18 + 99 * 8) / 2000)


def test_the_live_rate_follows_the_traffic_down(monkeypatch):
    model, shapes, clock = traffic.Traffic(), by_batch(1), SimpleNamespace(now_s=0)
    monkeypatch.setattr(traffic, "time", SimpleNamespace(monotonic_ns=lambda: clock.now_s * 10**9))
    worker, rates, calls = Worker(records([(10**9, 1)])), {}, 0
    for second in range(1, 100):
        if count := 100 if second < 20 else 10 if second < 40 else 0:
            spans = [(second * 10**9 + n * 2 * MS, MS) for n in range(count)]
            model.add(worker, records(spans, first_ordinal=calls + 1), shapes)
        clock.now_s, calls = second + 1, calls + count
        model.mark_time()
        rates[second] = model.figures(is_live=True)[0].rate
    assert (rates[19], rates[39]) == (100, 10)
    assert 0 < rates[99] < 0.2
    assert model.rate_history[-1] == 0


@pytest.mark.parametrize(
    ("second_began_ms", "is_one_process", "at_once"),
    [(20, False, 1), (5, False, 2), (5, True, 2)],
)
def test_calls_are_in_flight_together_only_if_they_overlap(
    second_began_ms, is_one_process, at_once
):
    model, shapes = traffic.Traffic(), by_batch(1)
    first, second = records([(MS, 10 * MS)]), records([(second_began_ms * MS, 10 * MS)])
    model.add(worker := Worker(first), first, shapes)
    model.add(worker if is_one_process else Worker(second), second, shapes)
    assert model.figures(is_live=False)[1].concurrency == at_once


def test_the_live_share_holds_when_an_idle_worker_leaves_or_an_old_one_joins(monkeypatch):
    model, shapes, clock = traffic.Traffic(), by_batch(1), SimpleNamespace(now_s=0)
    monkeypatch.setattr(traffic, "time", SimpleNamespace(monotonic_ns=lambda: clock.now_s * 10**9))
    steady, idle, late = (Worker(records([(10**9, 100 * MS)])) for _ in range(3))
    shares = {}
    for second in range(1, 100):
        for worker in [steady, *[idle] * (second == 1), *[late] * (second >= 80)]:
            model.add(worker, records([(second * 10**9, 100 * MS)]), shapes)
        if second == 50:
            model.retire(idle)
        clock.now_s = second + 1
        model.mark_time()
        shares[second] = model.figures(is_live=True)[2].share_in_run
    assert [shares[each] for each in (49, 54, 79, 84)] == pytest.approx([0.05, 1 / 15, 0.1, 0.1])


def test_after_an_overrun_a_call_that_is_recorded_late_counts_once():
    model, shapes = traffic.Traffic(), by_batch(1)
    worker = Worker(records([(MS, MS)]))
    worker.was_overrun = True
    for ordinal in (70_000, 70_002, 70_001):
        model.add(worker, records([(ordinal * MS, MS)], first_ordinal=ordinal), shapes)
    assert (model.figures(is_live=False)[2].calls, model.unread_calls) == (70_002, 69_999)


@pytest.mark.parametrize("switched_ms", [2, 50])
def test_what_a_switch_of_shape_costs(switched_ms):
    order, shapes = [1, 1, 2, 2] * 25, by_batch(1, 2)
    calls = records(
        [(n * 10**9 + 1, (2 if n % 2 else switched_ms) * MS) for n in range(100)], order
    )
    traffic.Traffic().add(Worker(calls), calls, shapes)
    assert sum(each.switches for each in shapes.values()) == 49
    assert sum(each.lost_ms for each in shapes.values()) == pytest.approx(49 * (switched_ms - 2))
