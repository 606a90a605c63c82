import pytest

from onnxtop.profiler.analysis.outliers import Speed, slow_cards


def slow(rates, **keywords):
    return sorted(map(int, slow_cards({str(n): Speed(r) for n, r in enumerate(rates)}, **keywords)))


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ([100, 101, 99, 100, 80], [4]),
        ([100, 100, 50], [2]),
        ([100, 101, 99, 100, 80, 70], [4, 5]),
        pytest.param([100, 100, 100, 91], [], id="an outlier within the threshold"),
        pytest.param([120, 110, 100, 92, 85], [], id="past it, in a wide fleet"),
        pytest.param([100, 100, 100, 150], [], id="a fast card blames nobody"),
        pytest.param([100, 50], [], id="two have no culprit"),
        ([], []),
    ],
)
def test_a_slow_card_is_past_the_threshold_and_an_outlier(rates, expected):
    assert slow(rates) == expected


def test_the_threshold_is_the_users():
    assert slow([100, 100, 100, 94], threshold=0.05) == [3]
    assert slow([100, 100, 100, 80], threshold=0.25) == []


def test_a_baseline_catches_a_lone_card_and_a_fleet_that_is_slow_throughout():
    assert slow([80], baseline=100) == [0]
    assert slow([80, 81, 79], baseline=100) == [0, 1, 2]
    assert slow([95, 96, 94], baseline=100) == []


def test_cards_behind_a_baseline_do_not_hide_in_their_own_spread():
    assert slow([100, 101, 99, 60, 61, 59], baseline=100) == [3, 4, 5]
    assert slow([85, 70, 50], baseline=100) == [0, 1, 2]
    assert slow([120, 110, 100, 92, 85], baseline=100) == []


def test_a_card_whose_own_seconds_vary_as_much_is_not_blamed():
    sound = {name: Speed(100) for name in "abc"}
    assert slow_cards(sound | {"x": Speed(85, [84, 85, 86, 85, 85])}) == {"x"}
    assert slow_cards(sound | {"x": Speed(85, [60, 100, 85, 70, 102])}) == set()
