import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from onnxtop.profiler.accuracy.outputs import check_outputs
from onnxtop.profiler.accuracy.verdict import TOLERANCES, coarsest

VALUES = np.random.default_rng(0).normal(size=(8, 1000)).astype(np.float32)


def check(expected, actual, tolerance=1e-3):
    [only] = check_outputs({"y": np.asarray(expected)}, {"y": np.asarray(actual)}, tolerance)
    return only


def with_value(values, index, value):
    changed = values.copy()
    changed[index] = value
    return changed


@pytest.mark.parametrize("scale", [1e-30, 1e-6, 1, 1e9, 1e200])
def test_the_error_is_relative_at_any_scale(scale):
    values = VALUES.astype(np.float64) * scale
    assert check(values, values * 1.0005).passed
    assert check(values, values * 1.002).error == pytest.approx(0.002)
    assert not check(values, values * 1.002).passed


def test_one_wrong_value_among_a_million_fails_and_is_named():
    values = np.ones((1000, 1000), np.float32)
    found = check(values, with_value(values, (12, 34), 1.5))
    assert not found.passed
    assert found.detail == "[12, 34] is 1.5, expected 1"


@pytest.mark.parametrize("precision", TOLERANCES)
def test_no_precision_passes_zeros_or_another_class(precision):
    probabilities = with_value(np.full(1000, 1e-6), 3, 0.999)
    for wrong in (np.zeros(1000), np.roll(probabilities, 1)):
        assert not check(probabilities, wrong, TOLERANCES[precision]).passed


@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
def test_masked_scores_do_not_hide_errors_in_the_others(mask):
    scores = with_value(VALUES, np.s_[:, 100:], mask)
    assert check(scores, with_value(scores, np.s_[:, :100], VALUES[:, :100] * 1.0001)).passed
    assert not check(scores, with_value(scores, np.s_[:, :100], VALUES[:, :100] * 1.01)).passed
    assert not check(scores, with_value(scores, (0, 500), 0)).passed


@pytest.mark.parametrize(
    ("expected", "actual"),
    [(1, np.nan), (np.nan, 1), (1, np.inf), (np.inf, -np.inf), (np.inf, np.nan), (np.inf, 1)],
)
def test_nan_and_infinity_must_match_whatever_the_tolerance(expected, actual):
    found = check([2.0, expected], [2.0, actual], tolerance=0.99)
    assert (found.passed, found.error) == (False, None)
    assert found.detail.startswith("1 of 2 values differ by NaN or infinity; [1] is ")


def test_matching_nan_and_infinity_leave_the_rest_to_be_judged():
    assert check([np.nan, np.inf, 1.0], [np.nan, np.inf, 1.0001]).passed
    assert not check([np.nan, np.inf, 1.0], [np.nan, np.inf, 1.01]).passed


@pytest.mark.parametrize(
    "values", [np.zeros((0, 4)), np.zeros(3), np.zeros(3, bool), np.array([np.nan, np.inf, 0])]
)
def test_a_reference_that_says_nothing_is_blank(values):
    assert check(values, values).blank


def test_shapes_are_not_broadcast_and_types_not_cast():
    assert check(np.ones((1, 4)), np.ones(4)).detail == "shape [4], expected [1, 4]"
    assert not check(np.ones((0, 4)), np.ones((1, 4))).passed
    assert check([1], [1.0]).detail == "type float64, expected int64"


@pytest.mark.parametrize(
    ("expected", "actual"),
    [(2**62, 2**62 + 1), (True, False), ("cat", "cats"), (np.uint8(0), np.uint8(255))],
)
def test_integers_bools_and_strings_are_compared_exactly(expected, actual):
    assert check(expected, expected).passed
    assert not check(expected, expected).blank
    assert not check(expected, actual, TOLERANCES["int8"]).passed


def test_a_few_labels_of_a_large_map_may_flip():
    labels = np.arange(10_000) % 21
    assert check(labels, with_value(labels, np.s_[:5], 20)).passed
    found = check(labels, with_value(labels, np.s_[:20], 20))
    assert not found.passed
    assert found.detail == "20 of 10000 values differ; [0] is 20, expected 0"


@pytest.mark.parametrize(
    ("dtype", "inverted"),
    [(bool, False), (bool, True), (np.int64, False), (np.uint8, False), (np.float32, False)],
)
def test_a_mask_that_lost_its_few_true_values_fails(dtype, inverted):
    full = np.full((512, 512), inverted, dtype)
    mask = with_value(full, np.s_[7, :20], not inverted)
    assert not check(mask, full, TOLERANCES["int8"]).passed


def test_the_edge_of_a_mask_may_flip():
    mask = with_value(np.zeros((512, 512), bool), np.s_[:100, :100], True)
    assert check(mask, with_value(mask, np.s_[100, :50], True), TOLERANCES["fp16"]).passed


def detections():
    """Four rows of boxes in pixels, then twenty of scores, of which a few are high."""
    generator = np.random.default_rng(1)
    scores = 1 / (1 + np.exp(9 - generator.normal(0, 3, (20, 500))))
    return np.concatenate([generator.uniform(20, 640, (4, 500)), scores])


@pytest.mark.parametrize("precision", TOLERANCES)
@pytest.mark.parametrize("layout", [np.asarray, np.transpose, np.ravel, lambda y: y[None] * 1e-2])
def test_small_values_count_beside_large_ones(layout, precision):
    sound = detections()
    lost = with_value(sound, np.s_[4:], 0)
    assert not check(layout(sound), layout(lost), TOLERANCES[precision]).passed
    assert check(layout(sound), layout(sound.astype(np.float16)), TOLERANCES[precision]).passed


def test_one_huge_value_hides_no_error_in_the_rest():
    values = with_value(VALUES, (0, 0), 3e4)
    assert not check(values, with_value(values * 1.2, (0, 0), 3e4), TOLERANCES["fp16"]).passed


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("shape", [(1, 12), (1, 2048), (2, 256, 3, 3)])
def test_values_that_are_small_by_chance_may_be_off_as_far_as_the_rest(seed, shape):
    generator = np.random.default_rng(seed)
    before = generator.normal(size=shape)
    after = before + generator.normal(0, 0.002, shape)
    for activation in (np.asarray, lambda x: np.maximum(x, 0), lambda x: np.exp(8 * (x - x.max()))):
        assert check(activation(before), activation(after), 0.05).passed


def test_pixels_may_round_the_other_way():
    pixels = np.arange(250, dtype=np.uint8)
    assert check(pixels, pixels + 1, TOLERANCES["fp16"]).passed
    assert not check(pixels, pixels[::-1], TOLERANCES["fp16"]).passed


def test_an_output_on_one_side_only_fails():
    one = np.ones(1)
    checks = check_outputs({"a": one, "s[0]": one}, {"a": one, "t[0]": one}, 0.1)
    assert [(c.name, c.passed) for c in checks] == [("a", True), ("s[0]", False), ("t[0]", False)]


def test_the_coarsest_precision_sets_the_tolerance():
    assert coarsest(["fp32", "tf32"]) == "tf32"
    assert coarsest(["int8", "fp16", "tf32"]) == "int8"
    assert coarsest(["fp64"]) == "fp32"


_DTYPES = st.sampled_from(["float16", "float32", "float64", "int8", "uint8", "int64", "bool", "U3"])


@pytest.mark.filterwarnings("error")
@given(_DTYPES, arrays.array_shapes(min_dims=0, min_side=0, max_side=3), st.data())
def test_any_outputs_get_a_finite_error_or_none_and_match_themselves(dtype, shape, data):
    expected, actual = (data.draw(arrays.arrays(dtype, shape)) for _ in range(2))
    assert check(expected, expected, tolerance=0).passed
    error = check(expected, actual).error
    assert error is None or 0 <= error < np.inf
