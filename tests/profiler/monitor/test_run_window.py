import numpy as np
import pytest

from onnxtop.profiler.monitor.run_window import RunWindow
from onnxtop.profiler.protocol.messages import Runs


def feed(window, slices_ms, started=0.0):
    for runs_ms in slices_ms:
        ended = started + np.sum(runs_ms) / 1000
        window.add(Runs(started, ended, np.round(np.array(runs_ms) * 1e6).astype(int).tobytes()))
        started = ended
    return window


def test_statistics_are_those_of_the_driver():
    runs = [*range(99, 0, -1), 1000]
    timing = feed(RunWindow(None), [runs[:30], runs[30:]]).timing(batch=8, empty_run_ms=0.1)
    assert (timing.total_ms, timing.median_ms, timing.mean_ms) == (50.5, 50.5, 59.5)
    assert (timing.min_ms, timing.max_ms, timing.runs) == (1, 1000, 100)
    assert (timing.p90_ms, timing.p95_ms, timing.p99_ms) == (90, 95, 99)
    assert timing.rate == pytest.approx(8000 / 50.5)


def test_the_live_window_follows_a_change_and_then_settles():
    window = feed(RunWindow(10), [[10] * 10] * 100 + [[20] * 5] * 60)
    assert window.timing(1, None).settled is False
    timing = feed(window, [[20] * 5] * 50, started=16).timing(1, None)
    assert (timing.total_ms, timing.min_ms, timing.settled) == (20, 20, True)
    assert (window.latency_history_ms[0], window.latency_history_ms[-1]) == (10, 20)


def test_a_slow_model_keeps_enough_runs_and_has_a_figure_from_the_first():
    first = feed(RunWindow(10), [[30_000]]).timing(1, None)
    assert (first.total_ms, first.settled) == (30_000, None)
    assert feed(RunWindow(10), [[30_000]] * 50).timing(1, None).runs == 20


def test_a_million_runs_are_thinned_and_their_count_and_extremes_stay_exact():
    slices = [np.full(10_000, 0.01) for _ in range(100)]
    slices[3][7] = 5
    timing = feed(RunWindow(None), slices).timing(1, None)
    assert (timing.runs, timing.max_ms, len(timing.samples_ms)) == (1_000_000, 5, 256)
    assert timing.total_ms == pytest.approx(0.01)


def test_late_runs_are_counted_though_thinning_drops_them_all():
    slices = [np.tile([0.01, 0.01, 0.02, 0.03], 2_500) for _ in range(30)]
    window = feed(RunWindow(None, budget_ms=0.02), slices)
    assert window.timing(1, None).p99_ms < 0.03
    assert window.within_budget == 0.75


def test_the_share_within_the_budget_is_of_the_live_window():
    window = RunWindow(10, budget_ms=15)
    assert window.within_budget is None
    assert feed(window, [[20] * 5] * 100).within_budget == 0
    assert feed(window, [[10] * 10] * 110, started=10).within_budget == 1
