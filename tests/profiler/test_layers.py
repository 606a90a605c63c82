import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.layers import fold_layers, in_any_layer, unfold_layers


def folded(*names):
    return [name for name, _ in fold_layers((name, None) for name in names)]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("ids k.0 v.0 k.1 v.1 k.2 v.2 mask", "ids k.{0..2} v.{0..2} mask"),
        ("k10 k9 k0 k2 k3", "k{0,2..3,9..10}"),
        ("b1.0 b1.1 b1.2 b2.0 b2.1 b2.2", "b1.{0..2} b2.{0..2}"),
        ("x1 y2 k01 k02", "x1 y2 k01 k02"),
        ("{a}0 {a}1", "{a}0 {a}1"),
    ],
)
def test_folding(names, expected):
    assert folded(*names.split()) == expected.split()


def test_only_what_is_alike_is_folded():
    named = [("k.0", "f16"), ("k.1", "f32"), ("k.2", "f16")]
    assert fold_layers(named) == [("k.{0,2}", "f16"), ("k.1", "f32")]


@given(st.dictionaries(st.text("k.,012", max_size=4), st.booleans()))
def test_nothing_is_lost_in_any_order(named):
    lines = fold_layers(named.items())
    unfolded = [(name, facts) for names, facts in lines for name in unfold_layers(names)]
    assert sorted(unfolded) == sorted(named.items())
    assert sorted(fold_layers(reversed(named.items()))) == sorted(lines)


@pytest.mark.parametrize(
    ("module", "role"),
    [
        ("/model/layers.12/mlp/down_proj", "/model/layers.*/mlp/down_proj"),
        ("/decoder/block.3/layer.1/q", "/decoder/block.*/layer.1/q"),
        ("/bert/encoder/layer_7/fc1", "/bert/encoder/layer_*/fc1"),
        ("/layer2/layer2.0", "/layer2/layer2.*"),
        ("/conv1/pool_2d", "/conv1/pool_2d"),
    ],
)
def test_a_module_in_any_layer(module, role):
    assert in_any_layer(module) == role
