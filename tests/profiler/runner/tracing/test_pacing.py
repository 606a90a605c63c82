import pytest

from onnxtop.profiler.protocol.messages import Pace
from onnxtop.profiler.runner.tracing.pacing import Pacer, runs_in_burst, share_out


@pytest.fixture
def pacer():
    """One that is past its first burst."""
    made = Pacer(0.026, 1.4)
    made.record(0, 5, useful_s=0)
    return made


@pytest.mark.parametrize(
    ("length_s", "useful_s", "period_s", "cost"),
    [
        (0.038, 0.01, 1.4, 0.02),  # cheap: as often as is useful
        (0.56, 0.04, 20, 0.026),  # dear: as often as the budget allows
        (30, 30, 60, 0),  # slow runs: every other one stays clean
        (29, 30, 59, 0),  # quicker than a clean run, by chance
    ],
)
def test_bursts_are_spaced_by_their_cost(pacer, length_s, useful_s, period_s, cost):
    pacer.record(100, 100 + length_s, useful_s)
    assert pacer.due == pytest.approx(100 + period_s)
    assert pacer.cost == pytest.approx(cost)


def test_one_slow_burst_shows_in_the_cost_and_does_not_delay_the_next(pacer):
    for length_s in (0.014, 0.014, 0.392):
        pacer.record(100, 100 + length_s, useful_s=0)
    assert (pacer.due, pacer.cost) == pytest.approx((101.4, 0.1))


@pytest.mark.parametrize(("length_s", "period_s"), [(0.01, 1.4), (0.5, 2), (30, 120)])
def test_the_first_burst_does_not_set_the_pace(length_s, period_s):
    pacer = Pacer(0.026, 1.4)
    pacer.record(100, 100 + length_s, useful_s=0)
    assert (pacer.due, pacer.cost) == (pytest.approx(100 + period_s), None)


def test_a_burst_has_one_to_eight_runs():
    assert [runs_in_burst(seconds) for seconds in (1e-5, 0.015, 0.025, 30)] == [8, 2, 1, 1]


@pytest.mark.parametrize("phases", [1, 2, 3, 9])
@pytest.mark.parametrize(("on_gpu", "promised"), [(True, 0.01), (False, 0.03)])
def test_phases_share_the_devices_budget_and_the_last_gets_most(phases, on_gpu, promised):
    budgets = share_out(Pace(), phases, on_gpu=on_gpu)
    assert len(budgets) == phases
    assert promised / 2 < budgets[-1] <= sum(budgets) < promised


def test_the_shapes_of_a_mix_share_it_evenly():
    assert share_out(Pace(0.04), 4, on_gpu=True, evenly=True) == [0.01] * 4
