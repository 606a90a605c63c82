import numpy as np
import pytest
from onnx.helper import make_node

from onnxtop.profiler.accuracy.layers import compare_tensor, worst_layer
from onnxtop.profiler.accuracy.verdict import MOST_DECIBELS, Layer


def figures(expected, actual):
    layer = compare_tensor("n", "t", np.asarray(expected), np.asarray(actual))
    return layer.sqnr_db, layer.cosine


def test_sqnr_sees_the_scale_that_cosine_ignores():
    assert figures([3.0, 4.0], [6.0, 8.0]) == pytest.approx((0, 1))
    assert figures([1.0, 0.0], [0.0, 1.0]) == pytest.approx((-3.0103, 0), abs=1e-4)


def test_fp16_tensors_are_not_summed_in_fp16():
    values = np.full(100_000, 300, np.float16)
    assert figures(values, values + 1)[0] == pytest.approx(49.54, abs=0.01)


def test_masks_of_any_depth_are_equal_but_a_stray_infinity_has_no_figures():
    assert figures([-3e38, 1e30, 1.0], [-np.inf, 65504, 1.0]) == (MOST_DECIBELS, 1)
    assert figures([2e6, 1.0], [np.inf, 1.0]) == (None, None)
    assert figures([0.0], [1.0]) == (-MOST_DECIBELS, None)


def worst_of_chain(*sqnrs_db, tolerance=0.02):
    nodes = [make_node("Op", [str(n - 1)], [str(n)]) for n in range(len(sqnrs_db))]
    layers = {
        str(n): Layer(str(n), str(n), db, 1) for n, db in enumerate(sqnrs_db) if db != "fused"
    }
    worst = worst_layer(layers, nodes, tolerance)
    return worst and int(worst.node)


def test_the_worst_layer_is_where_the_error_enters_and_not_where_it_is_largest():
    assert worst_of_chain(66, 65, 30, 28, 20) == 2
    assert worst_of_chain(66, "fused", 30, "fused", 20) == 2
    assert worst_of_chain(66, 60, 61) == 1
    assert worst_of_chain(66, 10, None, None) == 2
    assert worst_of_chain(MOST_DECIBELS, MOST_DECIBELS) is None
