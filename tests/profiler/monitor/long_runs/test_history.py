import pickle

import pytest

from onnxtop.profiler.formats.entries import Event
from onnxtop.profiler.monitor.long_runs.history import History
from tests.support.entries import after, entry_of

ENTRY = entry_of(after(1))._replace(events=())
WEEK_S = 7 * 86_400


def drawing(watts, *events):
    return ENTRY._replace(figures={"power_w": watts}, events=events)


def test_a_young_run_has_a_point_a_second_and_gaps_where_nothing_was_read():
    history = History(100.4)
    for moment, watts in [(101.0, 10.0), (102.0, 20.0), (104.0, 60.0)]:
        history.add(moment, drawing(watts))
    chart = history.chart(6)
    assert chart.curves["power_w"] == ([None, 10, 20, None, 60, None], 30, 10, 60)
    assert (chart.began, chart.length_s, chart.span_s) == (100, 4, 6)
    assert "clock_mhz" not in chart.curves


def test_a_week_takes_the_memory_of_an_hour_and_keeps_its_shape_and_its_marks():
    def size():
        return len(pickle.dumps({**vars(history), "_lock": None}))

    history = History(0)
    for moment in range(0, 3600, 10):
        history.add(moment, drawing(100.0, Event("reset")))
    after_an_hour = size()
    for moment in range(3600, WEEK_S, 300):
        history.add(moment, drawing(100.0 if moment < WEEK_S / 2 else 300.0, Event("reset")))
    history.add(WEEK_S, drawing(1.0))
    assert size() == pytest.approx(after_an_hour, rel=0.01)
    chart = history.chart(10)
    assert chart.curves["power_w"].points[:4] == [100] * 4
    assert chart.curves["power_w"].points[5:9] == [300] * 4
    assert chart.curves["power_w"].least == 1
    assert chart.curves["reset"].points == [1] * 10


def test_a_clock_that_is_set_back_loses_nothing():
    history = History(100)
    history.add(102, drawing(10.0))
    history.add(50, drawing(30.0))
    assert history.chart(3).curves["power_w"].points == [None, None, 20]
