import numpy as np
import pytest

from onnxtop.profiler.accuracy.sketches import sketch_outputs, wrong_cards

RANDOM = np.random.default_rng(0)
SCORES = RANDOM.normal(size=(8, 1000)).astype(np.float32)
LABELS = RANDOM.integers(0, 50_000, 200)


def wrong(*latest, first=None):
    sketches = [[sketch_outputs({"y": y}) for y in each] for each in (first or latest, latest)]
    return wrong_cards(dict(zip("abcde", zip(*sketches, strict=True), strict=False)), 1e-3)


def with_value(array, value, at=17):
    changed = array.copy()
    changed.flat[at] = value
    return changed


def test_rounding_is_not_wrong():
    rounded = [SCORES * RANDOM.normal(1, 1e-4, SCORES.shape) for _ in range(4)]
    assert wrong(*rounded) == {}


@pytest.mark.parametrize(
    ("right", "bad", "cause"),
    [
        (SCORES, SCORES * 1.01, "off from the other cards' by 0.01"),
        (SCORES, with_value(SCORES, 5), "off from"),
        (SCORES, SCORES[::-1], "off from"),
        (SCORES, with_value(SCORES, np.nan), "with 1 NaN or infinite"),
        (SCORES, SCORES[:4], "is [4, 1000], not [8, 1000]"),
        (with_value(SCORES, -3e38, 0), with_value(SCORES * 1.01, -3e38, 0), "off from"),
        (SCORES * 0, SCORES, "off from"),
        (LABELS, with_value(LABELS, LABELS[17] + 1), "off from"),
        (np.array(3), np.array(4), "off from"),
        (np.array([True, False]), np.array([True, True]), "off from"),
        (np.array(["cat", "dog"]), np.array(["cat", "cow"]), "off from"),
    ],
)
def test_the_one_card_that_differs_is_named(right, bad, cause):
    assert wrong(right, right, right) == {}
    [(card, told)] = wrong(right, bad, right).items()
    assert card == "b"
    assert cause in told


def test_with_no_majority_none_is_cleared():
    assert wrong(SCORES) == {}
    assert ["no majority" in cause for cause in wrong(SCORES, -SCORES).values()] == [True, True]


def test_a_random_output_is_left_out_but_a_card_that_alone_wavers_is_wrong():
    draws = [RANDOM.normal(size=9) for _ in range(6)]
    assert wrong(*draws[:3], first=draws[3:]) == {}
    assert list(wrong(SCORES, SCORES, -SCORES, first=[SCORES] * 3)) == ["c"]
