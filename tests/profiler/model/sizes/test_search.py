"""Kinds of graph whose sizes no name gives away."""

import numpy as np
import pytest

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.shapes.inference import ShapeInference
from tests.support.graphs import fills, inputs_for, runnable_inputs, session, shapes, write


def in_any_order(*inputs):
    return pytest.mark.parametrize("inputs", [", ".join(inputs), ", ".join(reversed(inputs))])


@pytest.mark.parametrize(
    ("dims", "body", "weights", "shape"),
    [
        ("batch, 3, 8, 8", "f = GlobalMaxPool(x) y = Reshape(f, w)", [6, 3], (6, 3, 8, 8)),
        ("?, 3, H, W", "f = GlobalMaxPool(x) y = Reshape(f, w)", [32, 3], (32, 3, 224, 224)),
        ("N, L, 16", "y = Reshape(x, w)", [4, 10, 2, 8], (4, 10, 16)),
        ("N, L, 4", "y = Concat<axis = 1>(w, x)", (5, 1, 4), (5, 128, 4)),
    ],
)  # fmt: skip
def test_a_batch_that_the_export_baked_in_is_found(tmp_path, dims, body, weights, shape):
    path = write(tmp_path, f"(float[{dims}] x) => (float[] y) {{ {body} }}", w=weights)
    made = runnable_inputs(path)
    assert (shapes(made)["x"], made.batch, made.batch_is_free) == (shape, shape[0], False)
    assert f" = {shape[0]}" in made.notes[0]
    assert inputs_for(path, batch=3).batch == 3


def test_the_batch_stays_where_another_axis_can_give_way(tmp_path):
    path = write(tmp_path, "(float[N, K] x) => (float[] y) { y = Mul(x, w) }", w=(50, 90))
    assert shapes(runnable_inputs(path))["x"] == (1, 90)


@in_any_order("float[96, 5] dense", "int64[3, 96] ids")
@pytest.mark.parametrize("result", ["96, 5", ""])
def test_a_fixed_batch_may_stand_second_in_an_input(tmp_path, inputs, result):
    text = f"""({inputs}) => (float[{result}] y) {{
        e = Gather(table, ids) s = ReduceMax<axes = [0], keepdims = 0>(e) y = Add(s, dense) }}"""
    path = write(tmp_path, text, table=(9, 5))
    assert runnable_inputs(path).batch == inputs_for(path, batch=96).batch == 96
    with pytest.raises(InputError, match="fixed at 96"):
        inputs_for(path, batch=3)


@in_any_order("float[0, 3, 8, 8] x", "float[1, 1] gain")
def test_a_batch_declared_as_zero_is_refused(tmp_path, inputs):
    path = write(tmp_path, f"({inputs}) => (float[] y) {{ y = Mul(x, gain) }}")
    with pytest.raises(InputError, match=r"'x' is declared as \[0, 3, 8, 8\], so nothing"):
        inputs_for(path)


def test_an_empty_side_input_is_no_empty_batch(tmp_path):
    text = "(float[1, 4] x, float[0, 4] more) => (float[] y) { y = Concat<axis = 0>(x, more) }"
    assert runnable_inputs(write(tmp_path, text)).batch == 1


def two_memories(folder, inputs, join="m = Expand(near, s) n = Expand(far, t)"):
    """A frame and two memories of other sizes, whose dims all have the same names."""
    text = f"""({inputs}) => (float[] y, float[] z) {{
        a = Conv<strides = [4, 4]>(frame, u) b = Conv<strides = [2, 2]>(a, v)
        s = Shape(a) t = Shape(b) {join} y = Add(a, m) z = Add(b, n) }}"""
    return write(folder, text, u=(6, 3, 1, 1), v=(10, 6, 1, 1))


_MEMORIES = ("float[n, 3, h, w] frame", "float[n, c, h, w] near", "float[n, c, h, w] far")


@in_any_order(*_MEMORIES)
@pytest.mark.parametrize(
    "join", ["m = Expand(near, s) n = Expand(far, t)", "m = Identity(near) n = Identity(far)"]
)
def test_one_name_may_stand_for_several_sizes(tmp_path, inputs, join):
    made = runnable_inputs(two_memories(tmp_path, inputs, join), batch=2)
    assert shapes(made) == {
        "frame": (2, 3, 224, 224),
        "near": (2, 6, 56, 56),
        "far": (2, 10, 28, 28),
    }


@in_any_order(*_MEMORIES)
@pytest.mark.parametrize(
    ("given", "frame"),
    [
        ({"near": (1, 1, 1, 1)}, (1, 3, 224, 224)),
        ({"near": (1, 6, 56, 56)}, (1, 3, 224, 224)),
        ({"frame": (1, 3, 96, 160)}, (1, 3, 96, 160)),
    ],
)
def test_a_given_shape_holds_and_shrinks_no_other_input(tmp_path, inputs, given, frame):
    found = shapes(runnable_inputs(two_memories(tmp_path, inputs), input_dims=given))
    assert found.items() >= (given | {"frame": frame}).items()


def test_a_given_dim_holds_for_every_input_even_if_the_graph_fails(tmp_path):
    made = inputs_for(two_memories(tmp_path, ", ".join(_MEMORIES)), dim_params={"h": 64})
    assert {shape[2] for shape in shapes(made).values()} == {64}


def test_the_main_input_is_not_cut_to_one_to_hide_a_conflict(tmp_path):
    text = """(float[1, 1, H, W] x) => (float[] y) {
        c = Concat<axis = 2>(x, x, x) y = Add(c, x) }"""
    assert shapes(inputs_for(write(tmp_path, text)))["x"] == (1, 1, 224, 224)


@pytest.mark.parametrize(
    ("settings", "width"), [({}, 90), ({"fill0": ("mode",)}, 40), ({"fill1": ("mode",)}, 90)]
)
@pytest.mark.parametrize("order", [1, -1])
def test_the_branch_that_is_taken_must_fit(tmp_path, settings, width, order):
    branches = [
        "then_branch = t () => (float[] p) { p = MatMul(x, wide) }",
        "else_branch = e () => (float[] q) { q = MatMul(x, narrow) }",
    ]
    text = f"""(float[N, K] x, int64 mode) => (float[] y) <int64 zero = {{0}}> {{
        c = Greater(mode, zero) y = If(c) <{", ".join(branches[::order])}> }}"""
    path = write(tmp_path, text, wide=(90, 2), narrow=(40, 2))
    assert shapes(runnable_inputs(path, **settings))["x"] == (1, width)


def test_shapes_are_followed_out_of_a_branch_that_a_shape_picks(tmp_path):
    text = """(float[N, K] x) => (float[] y) <int64 two = {2}> {
        s = Shape(x) rank = Size(s) c = Equal(rank, two)
        r = If(c) <then_branch = t () => (float[] p) { p = Concat<axis = 1>(x, x) },
                   else_branch = e () => (float[] q) { q = Identity(x) }>
        y = MatMul(r, w) }"""
    assert shapes(runnable_inputs(write(tmp_path, text, w=(90, 2))))["x"] == (1, 45)


def test_a_branch_that_the_data_picks_need_not_fit(tmp_path):
    text = """(float[N, K] x) => (float[] y) <float limit = {5}> {
        most = ReduceMax<keepdims = 0>(x) c = Greater(most, limit)
        y = If(c) <then_branch = t () => (float[] p) { p = MatMul(x, w) },
                   else_branch = e () => (float[] q) { q = Relu(x) }> }"""
    assert shapes(runnable_inputs(write(tmp_path, text, w=(90, 2))))["x"] == (1, 128)


@in_any_order("float[?, 6] x", "float[2, ?, 6] packed")
@pytest.mark.parametrize("settings", [{}, {"batch": 4}, {"input_dims": {"x": (1, 6)}}])
def test_a_state_has_the_batch_even_where_another_size_would_broadcast(tmp_path, inputs, settings):
    text = f"""({inputs}) => (float[] y) <int64 zero = {{0}}> {{
        h = Gather(packed, zero) y = Add(x, h) }}"""
    made = runnable_inputs(write(tmp_path, text), **settings)
    assert shapes(made)["packed"] == (2, settings.get("batch", 1), 6)


@pytest.mark.parametrize(("state", "samples"), [("", 16000), (", float[2, 1, 8] state", 512)])
def test_a_signal_with_a_rate_is_sound(tmp_path, state, samples):
    text = f"(float[?, ?] x, int64 sample_rate{state}) => (float[] y) {{ y = Relu(x) }}"
    assert shapes(inputs_for(write(tmp_path, text)))["x"] == (1, samples)


def test_a_window_in_the_branch_that_is_taken_gets_a_second_of_sound(tmp_path):
    text = """(float[?, ?] x, bool wide) => (float[] y) <int64[1] one = {1}> { y = If(wide) <
        then_branch = t () => (float[] p) { u = Unsqueeze(x, one) p = Conv(u, w) },
        else_branch = e () => (float[] q) { q = Identity(x) }> }"""
    path = write(tmp_path, text, w=(2, 1, 300))
    assert shapes(runnable_inputs(path))["x"] == (1, 16000)
    assert shapes(runnable_inputs(path, fill0=("wide",)))["x"] == (1, 128)


@in_any_order("float[b, 2, 1, 8] q", "float[b, 2, kept, 8] keys", "float[b, source] visible")
def test_keys_are_as_many_as_their_mask_is_long(tmp_path, inputs):
    text = f"""({inputs}) => (float[] y) <int64[2] axes = {{1, 2}}> {{
        k = Transpose<perm = [0, 1, 3, 2]>(keys) s = MatMul(q, k)
        m = Unsqueeze(visible, axes) y = Add(s, m) }}"""
    assert runnable_inputs(write(tmp_path, text)).dims == {"b": 1, "kept": 128, "source": 128}


def grouped_attention(folder, past, present=""):
    text = f"""(float[1, 1, 144] q, float[1, 1, 72] k, float[1, 1, 72] v,
        float[{past}] pk, float[{past}] pv, int32[1] last, int32 total)
        => (float[] y, float[{present}] k2, float[{present}] v2) {{
        y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads = 6, kv_num_heads = 3>(
            q, k, v, pk, pv, last, total) }}"""
    return write(folder, text)


@pytest.mark.parametrize("past", ["1, 3, p, d", "1, heads, p, d", "1, ?, ?, ?"])
def test_a_cache_has_the_heads_of_its_attention(tmp_path, past):
    found = shapes(runnable_inputs(grouped_attention(tmp_path, past)))
    assert found["pk"] == found["pv"] == (1, 3, 127, 24)


@pytest.mark.parametrize(("present", "total"), [(40, 40), (41, 41), ("?", 41)])
def test_new_tokens_go_within_a_cache_that_does_not_grow(tmp_path, present, total):
    values = runnable_inputs(
        grouped_attention(tmp_path, "1, 3, 40, 24", f"1, 3, {present}, 24")
    ).values
    assert (values["last"].item(), values["total"].item()) == (total - 1, total)


@pytest.mark.parametrize("kind", ["float", "int64"])
@pytest.mark.parametrize(
    "pick", ["h, w = Split(whole)", "h = Gather(whole, zero) w = Slice(whole, one, two)"]
)
def test_values_that_the_graph_resizes_to_are_a_pictures_size(tmp_path, kind, pick):
    text = f"""(float[1, 2, 8, 8] x, {kind}[2] original) => (float[] y)
        <int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] two = {{2}}> {{
        whole = Cast<to = 7>(original) {pick}
        to = Concat<axis = 0>(one, two, h, w) y = Resize(x, , , to) }}"""
    path = write(tmp_path, text)
    assert session(path).run(None, inputs_for(path).values)[0].shape == (1, 2, 224, 224)


def test_a_scale_is_no_size(tmp_path):
    text = """(float[1, 2, 8, 8] x, float[2] zoom) => (float[] y)
        <int64[2] lead = {1, 2}, float side = {8}> {
        a, b = Split(zoom) both = Concat<axis = 0>(a, b) scaled = Mul(both, side)
        whole = Cast<to = 7>(scaled) to = Concat<axis = 0>(lead, whole) y = Resize(x, , , to) }"""
    assert fills(runnable_inputs(write(tmp_path, text)))["zoom"] == "random in [0.5, 1)"


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("count", "settings", "patches"),
    [("?", {}, 256), ("n", {}, 256), ("1024", {}, 1024), ("n", {"dim_params": {"n": 64}}, 64)],
)
def test_patches_fill_their_grid(tmp_path, order, count, settings, patches):
    inputs = ", ".join([f"float[{count}, 12] tiles", "int64[?, 3] layout"][::order])
    text = f"""({inputs}) => (float[] y)
        <int64 zero = {{0}}, int64[1] four = {{4}}, int64[1] width = {{5}}> {{
        e = MatMul(tiles, w) row = Gather(layout, zero) t, h, v = Split(row) blocks = Div(h, four)
        to = Concat<axis = 0>(t, blocks, four, v, width) y = Reshape(e, to) }}"""
    path = write(tmp_path, text, w=(12, 5))
    made = runnable_inputs(path, **settings)
    side = int(np.sqrt(patches))
    assert made.values["layout"].tolist() == [[1, side, side]]
    assert (shapes(made)["tiles"], made.batch, made.batch_is_free) == ((patches, 12), 1, False)
    with pytest.raises(InputError, match="no batch axis"):
        inputs_for(path, batch=8, **settings)


def test_a_note_names_each_size_that_was_changed_and_the_node_that_needs_it(tmp_path):
    text = "(float[N, K] x) => (float[] y) { [head] y = MatMul(x, w) }"
    assert inputs_for(write(tmp_path, text, w=(90, 2))).notes == (
        "chose K = 90 to fit MatMul 'head'",
    )
    assert inputs_for(write(tmp_path, text, w=(128, 2))).notes == ()


def test_a_search_that_cannot_succeed_is_bounded(tmp_path, monkeypatch):
    count, passes, infer = 60, [], ShapeInference.conflicts
    inputs = ", ".join(f"float[N, ?, ?] x{n}" for n in range(count))
    body = " ".join(
        f"c{n} = Concat<axis = 1>(x{n}, x{n}, w) y{n} = Sub(c{n}, w)" for n in range(count)
    )
    monkeypatch.setattr(ShapeInference, "conflicts", lambda *a: passes.append(1) or infer(*a))
    inputs_for(write(tmp_path, f"({inputs}) => (float[] y0) {{ {body} }}", w=(1, 2, 128)))
    assert len(passes) < 1000


def test_a_search_never_grows_the_inputs_without_bound(tmp_path):
    path = write(tmp_path, "(float[N, L] x) => (float[] y) { y = Reshape(x, s) }", s=[1, 2**30])
    assert shapes(inputs_for(path))["x"] == (1, 128)
