import pytest

from onnxtop.profiler.workflows import rounds
from onnxtop.profiler.workflows.rounds import Figures, Series, beats
from tests.support.scripted_gpu import SETTINGS, measured


@pytest.mark.parametrize(
    ("rates", "baseline", "wins"),
    [
        ([200], [100], False),  # one round shows no noise
        ([115, 116], [100, 101], False),  # two rounds can agree by chance
        ([150, 151], [100, 110], True),
        ([104, 105, 104], [100, 101, 100], True),
        ([101, 101, 101], [100, 100, 100], False),
        ([110, 111, 112], [90, 100, 109], False),
        ([99, 130, 131], [100, 100, 100], False),
    ],
)
def test_a_win_must_exceed_the_noise(rates, baseline, wins):
    first, second = (Series(rounds=[Figures(r, 1.0) for r in each]) for each in (rates, baseline))
    assert beats(first, second) == wins


@pytest.mark.parametrize(
    ("rounds_ms", "p99_ms", "meets"),
    [
        ([[1] * 99], None, None),
        ([[1] * 98 + [9]], None, None),
        ([[1] * 20 + [9] * 2], None, False),
        ([[9]], None, False),
        ([[1] * 50, [1] * 49 + [9]], 1, True),
        ([[1] * 49 + [9], [1] * 49 + [9]], 9, False),
        ([[5] * 1000], 5, True),
        ([[1] * 1000, [1] * 980 + [9] * 20, [1] * 1000], 9, False),
        ([[1] * 1000, [9] * 20], 9, False),
    ],
)
def test_a_budget_is_met_by_a_p99_of_enough_runs(monkeypatch, rounds_ms, p99_ms, meets):
    series, script = Series(), iter(rounds_ms)
    monkeypatch.setattr(rounds, "measure", lambda settings, **_: measured(settings, next(script)))
    for _ in rounds_ms:
        series.measure_round(SETTINGS.changed(latency_budget=5), 1, 1, print)
    assert (series.typical.p99_ms, series.meets_budget) == (p99_ms, meets)
    runs_ms = [ms for each in rounds_ms for ms in each]
    assert series.typical.within_budget == sum(ms <= 5 for ms in runs_ms) / len(runs_ms)


@pytest.mark.parametrize(("budget_ms", "grows"), [(300, True), (100, False), (None, False)])
def test_rounds_grow_only_to_decide_a_budget(monkeypatch, budget_ms, grows):
    def measure(settings, duration, on_progress):
        return measured(settings, [200] * int(duration * 5))

    monkeypatch.setattr(rounds, "measure", measure)
    series = Series()
    for left in (3, 2, 1):
        series.measure_round(SETTINGS.changed(latency_budget=budget_ms), 1, left, print)
    assert series.typical.runs in (range(100, 130) if grows else [15])
