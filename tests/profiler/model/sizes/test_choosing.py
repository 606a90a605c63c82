import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.errors import InputError
from tests.support.graphs import (
    decoder,
    inputs_for,
    parse,
    runnable_inputs,
    shapes,
    two_tables,
    write,
)


def relu(dims):
    return f"(float[{dims}] x) => (float[] y) {{ y = Relu(x) }}"


@pytest.mark.parametrize(
    ("dims", "shape"),
    [
        ("N, 3, 8, 8", (4, 3, 8, 8)),
        ("unk__17, 90", (4, 90)),
        ("?, 4", (4, 4)),
        ("-1, 4", (4, 4)),
        ("batch, sequence", (4, 128)),
        ("sequence, batch_size, 8", (128, 4, 8)),
        ("S, N, 8", (128, 4, 8)),
        ("N, C, H, W", (4, 3, 224, 224)),
        ("?, ?, ?, 3", (4, 224, 224, 3)),
        ("N, 4, H, W", (4, 4, 64, 64)),
        ("N, 1, D, H, W", (4, 1, 32, 32, 32)),
        ("N, num_samples", (4, 16000)),
        ("N, 80, audio_length", (4, 80, 128)),
        ("N, H, W, 2", (4, 64, 64, 2)),
        ('N, T, "2*T + 1"', (4, 128, 257)),
        ("N", (4,)),
    ],
)
def test_batch_sets_the_batch_axis_only(tmp_path, dims, shape):
    inputs = runnable_inputs(write(tmp_path, relu(dims)), batch=4)
    assert (shapes(inputs)["x"], inputs.batch) == (shape, 4)


def test_named_sizes_are_reported(tmp_path):
    inputs = inputs_for(write(tmp_path, two_tables()), dim_params={"L": 5})
    assert inputs.dims == {"N": 1, "L": 5}


def test_one_inputs_shape_sizes_the_dims_that_it_shares(tmp_path):
    inputs = runnable_inputs(write(tmp_path, two_tables()), input_dims={"ids": (3, 7)})
    assert (shapes(inputs)["kinds"], inputs.batch) == ((3, 7), 3)


def test_unnamed_batch_axes_go_together(tmp_path):
    path = write(tmp_path, "(float[?, 4] a, float[unk__3, 4] b) => (float[] y) { y = Add(a, b) }")
    assert shapes(inputs_for(path, input_dims={"a": (6, 4)}))["b"] == (6, 4)


def test_a_recurrent_model_has_its_batch_second(tmp_path):
    text = """(float[?, ?, 3] x, float[1, ?, 2] state) => (float[] y) {
        y = RNN<hidden_size = 2>(x, w, r, , , state) }"""
    inputs = runnable_inputs(write(tmp_path, text, w=(1, 2, 3), r=(1, 2, 2)), batch=5)
    assert shapes(inputs) == {"x": (128, 5, 3), "state": (1, 5, 2)}


@pytest.mark.parametrize(
    ("dims", "batch"), [("8, 3", 8), ("5", 1), ("seq_len, 3", 1), ("2, H, W", 2)]
)
def test_the_batch_is_the_one_that_runs(tmp_path, dims, batch):
    assert inputs_for(write(tmp_path, relu(dims))).batch == batch


@pytest.mark.parametrize(
    ("dims", "body", "settings", "is_free"),
    [
        ("N, 8", "Relu(x)", {}, True),
        ("N, 8", "Relu(x)", {"batch": 4}, True),
        ("N, L", "Relu(x)", {"dim_params": {"L": 4}}, True),
        ("N, 8", "Relu(x)", {"dim_params": {"N": 4}}, False),
        ("N, 8", "Relu(x)", {"input_dims": {"x": (4, 8)}}, False),
        ("1, 8", "Relu(x)", {}, False),
        ("N, 8", "Reshape(x, baked)", {}, False),
    ],
)
def test_the_batch_is_free_where_another_would_run(tmp_path, dims, body, settings, is_free):
    path = write(tmp_path, f"(float[{dims}] x) => (float[] y) {{ y = {body} }}", baked=[1, 2, 4])
    assert inputs_for(path, **settings).batch_is_free is is_free


def test_inputs_that_disagree_have_no_batch(tmp_path):
    text = "(float[8, 4] a, float[4, 2] b) => (float[] y) { y = MatMul(a, b) }"
    assert inputs_for(write(tmp_path, text)).batch == 1


@pytest.mark.parametrize(
    ("dims", "settings", "message"),
    [
        ("1, 3", {"batch": 64}, "--batch 64: the model's batch is fixed at 1"),
        ("5", {"batch": 2}, "no batch axis"),
        ("N, 3", {"batch": 2, "input_dims": {"x": (4, 3)}}, "contradicts the batch of 4"),
        ("N, 3", {"batch": 2, "dim_params": {"N": 4}}, "contradicts the batch of 4"),
        ("N, L", {"dim_params": {"L": 4}, "input_dims": {"x": (1, 5)}}, "also given as 4"),
        ("N, 3", {"input_dims": {"x": (1, 4)}}, r"declares it as \[N, 3\]"),
        ("N, 3", {"input_dims": {"x": (1,)}}, r"cannot be \[1\]"),
        ("N, 3", {"input_dims": {"x": (0, 3)}}, "at least 1"),
        ("N, 3", {"input_dims": {"input": (1, 3)}}, "no input is named 'input'; choose from 'x'"),
        ("N, 3", {"dim_params": {"seq": 1}}, "no free dim is named 'seq'; choose from 'N'"),
        ("N, 3", {"fill1": ("@x",)}, "without the @"),
        ("N, 3, 224, 224", {"batch": 10**9}, r"the inputs would take 560,760\.5 GiB"),
        ("N, A, B, C", {"input_dims": {"x": (1, 0, 2**31 - 1, 2**31 - 1)}}, "would take"),
        (", ".join("1" * 40), {}, "40 axes; the limit is 32"),
    ],
)
def test_sizes_that_cannot_be_are_refused(tmp_path, dims, settings, message):
    with pytest.raises(InputError, match=message):
        inputs_for(write(tmp_path, relu(dims)), **settings)


@pytest.mark.parametrize(
    ("dims", "body", "weights", "shape"),
    [
        ("1, 3, H, W", "y = SpaceToDepth<blocksize = 16>(x)", {}, (1, 3, 224, 224)),
        ("1, 3, H, W", "y = SpaceToDepth<blocksize = 64>(x)", {}, (1, 3, 256, 256)),
        ("N, C, H, W", "y = Conv(x, w)", {"w": (2, 1, 3, 3)}, (1, 1, 224, 224)),
        ("N, C, H, W", "y = Conv<group = 2>(x, w)", {"w": (2, 3, 3, 3)}, (1, 6, 64, 64)),
        ("N, 1, T", "y = Conv(x, w)", {"w": (2, 1, 400)}, (1, 1, 16000)),
        ("N, K", "y = MatMul(x, w)", {"w": (90, 2)}, (1, 90)),
        ("N, K", "y = Gemm<transB = 1>(x, w)", {"w": (2, 90)}, (1, 90)),
        ("N, L, 4", "y = Add(x, w)", {"w": (1, 77, 4)}, (1, 77, 4)),
        ("N, 1, H, W", "f = Flatten(x) y = Gemm(f, w)", {"w": (784, 2)}, (1, 1, 28, 28)),
        ("N, L", "y = Reshape(x, s)", {"s": [0, -1, 5]}, (1, 320)),
        ("", "y = Conv(x, w)", {"w": (2, 3, 3, 3)}, (1, 3, 224, 224)),
        ("", "y = MatMul(x, w)", {"w": (90, 2)}, (1, 90)),
    ],
)
def test_sizes_are_found_that_the_graph_can_take(tmp_path, dims, body, weights, shape):
    path = write(tmp_path, f"(float[{dims}] x) => (float[] y) {{ {body} }}", **weights)
    assert shapes(runnable_inputs(path))["x"] == shape


def test_a_skip_connection_needs_a_size_that_its_strides_divide(tmp_path):
    text = """(float[N, 1, H, W] x) => (float[] y) <float[4] up = {1, 1, 64, 64}> {
        small = MaxPool<kernel_shape = [64, 64], strides = [64, 64]>(x)
        large = Resize(small, , up)
        y = Concat<axis = 1>(x, large) }"""
    assert shapes(runnable_inputs(write(tmp_path, text)))["x"] == (1, 1, 256, 256)


def test_a_sequence_is_no_longer_than_its_table_of_positions(tmp_path):
    text = """(float[N, L, 4] x) => (float[] y) <int64[1] zero = {0}> {
        length = Shape<start = 1, end = 2>(x)
        used = Slice(table, zero, length)
        y = Add(x, used) }"""
    inputs = runnable_inputs(write(tmp_path, text, table=(77, 4)), batch=3)
    assert shapes(inputs)["x"] == (3, 77, 4)


def test_a_loops_body_must_fit_but_a_branch_need_not(tmp_path):
    text = """(float[N, K] x, float[N, L] u, int64 n, bool c) => (float[] y, float[] v) {
        y = Loop(n, c) <body = b (int64 i, bool go) => (bool on, float[] r) {
            on = Identity(go) r = MatMul(x, w) }>
        v = If(c) <then_branch = t () => (float[] p) { p = Relu(u) },
                   else_branch = e () => (float[] q) { q = MatMul(u, w) }> }"""
    found = shapes(runnable_inputs(write(tmp_path, text, w=(90, 2))))
    assert (found["x"], found["u"]) == ((1, 90), (1, 128))


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@given(st.text("T0129+-*/() .e\0", max_size=6))
def test_any_name_of_a_dim_gives_a_size(tmp_path, name):
    model = parse(relu("1, T, other"))
    model.graph.input[0].type.tensor_type.shape.dim[2].dim_param = name
    with contextlib.suppress(InputError):  # a formula may ask for more than the limit
        assert shapes(inputs_for(write(tmp_path, model), dim_params={"T": 1}))["x"][2] >= 0


@pytest.mark.parametrize(
    "names",
    [
        {},
        {"past": "past_sequence_length", "total": "past_sequence_length + 1"},
        {"total": "total_sequence_length"},
        {"total": "sequence"},
        {"past": "unk__1", "total": "unk__2"},
    ],
)
@pytest.mark.parametrize("tokens", [None, 16])
def test_a_mask_covers_the_cache_and_the_new_tokens(tmp_path, names, tokens):
    settings = {"dim_params": {"sequence": tokens}} if tokens else {}
    inputs = runnable_inputs(write(tmp_path, decoder(**names)), batch=2, **settings)
    new = tokens or 1
    assert shapes(inputs) == {
        "input_ids": (2, new),
        "attention_mask": (2, 127 + new),
        "position_ids": (2, new),
        "past_key": (2, 1, 127, 4),
    }
    assert inputs.values["position_ids"].tolist() == [list(range(127, 127 + new))] * 2


def test_a_cache_follows_the_mask_that_is_given(tmp_path):
    inputs = runnable_inputs(write(tmp_path, decoder()), input_dims={"attention_mask": (1, 40)})
    assert shapes(inputs)["past_key"] == (1, 1, 39, 4)


def test_an_empty_cache_gives_a_prefill(tmp_path):
    inputs = runnable_inputs(write(tmp_path, decoder()), dim_params={"past": 0, "sequence": 9})
    assert shapes(inputs)["attention_mask"] == (1, 9)


def test_a_fused_attention_gets_its_cache_and_lengths(tmp_path):
    model = parse(
        """(float[batch, s, 16] q, float[batch, 1, p, 8] k, float[batch, 1, p, 8] v,
            int32[batch] last, int32 total) => (float[] y, float[] k2, float[] v2) {
            half, other = Split<axis = 2>(q)
            y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
                q, half, other, k, v, last, total) }"""
    )
    inputs = runnable_inputs(write(tmp_path, model))
    assert (inputs.values["last"].tolist(), inputs.values["total"].tolist()) == ([127], 128)


_TO_CONV = "t = Transpose<perm = [2, 0, 1]>(x) u = Unsqueeze(t, first) y = Conv(u, w)"
_TO_RNN = "e = Gather(table, x) y = RNN<hidden_size = 2>(e, wi, wh)"


@pytest.mark.parametrize(
    ("inputs", "body", "shape", "batch"),
    [
        ("float[48, 64, 3] x", _TO_CONV, (48, 64, 3), 1),
        ("float[H, W, 3] x", _TO_CONV, (224, 224, 3), 1),
        ("float[?, ?, ?] x", _TO_CONV, (224, 224, 3), 1),
        ("float[3, H, W] x", "u = Unsqueeze(x, first) y = Conv(u, w)", (3, 224, 224), 1),
        (
            "float[?, ?, ?, ?] x",
            "t = Transpose<perm = [0, 3, 1, 2]>(x) y = Conv(t, w)",
            (1, 224, 224, 3),
            1,
        ),
        ("float[3, H, W] x", "s = Sin(x) u = Unsqueeze(s, first) y = Conv(u, w)", (3, 224, 224), 1),
        ("int64[35, 4] x", _TO_RNN, (35, 4), 4),
        ("int64[?, ?] x", _TO_RNN, (128, 1), 1),
        ("float[8, 3, 9, 9] x, float[100, 4] anchors", "y = Conv(x, w)", (8, 3, 9, 9), 8),
    ],
)
def test_the_batch_axis_is_the_one_that_the_graph_takes_for_it(
    tmp_path, inputs, body, shape, batch
):
    text = f"({inputs}) => (float[] y) <int64[1] first = {{0}}> {{ {body} }}"
    path = write(tmp_path, text, w=(2, 3, 3, 3), table=(9, 3), wi=(1, 2, 3), wh=(1, 2, 2))
    made = runnable_inputs(path)
    assert (shapes(made)["x"], made.batch) == (shape, batch)


def test_boxes_on_one_picture_are_no_batch(tmp_path):
    text = """(float[1, 8, 50, 50] x, float[?, 4] boxes, int64[?] owners) => (float[] y) {
        y = RoiAlign(x, boxes, owners) }"""
    path = write(tmp_path, text)
    assert shapes(runnable_inputs(path))["boxes"] == (128, 4)
    with pytest.raises(InputError, match="fixed at 1"):
        inputs_for(path, batch=64)


def test_what_is_appended_to_a_cache_is_one_new_token(tmp_path):
    text = """(float[b, 2, past, 8] cache, float[b, 2, count, 8] new, float[b, total] mask)
        => (float[] y) <int64[2] axes = {1, 3}> {
        all = Concat<axis = 2>(cache, new) wide = Unsqueeze(mask, axes) y = Mul(all, wide) }"""
    made = runnable_inputs(write(tmp_path, text))
    assert made.dims == {"b": 1, "past": 127, "count": 1, "total": 128}


@pytest.mark.parametrize(
    ("dims", "kernel", "positions", "shape"),
    [
        ("N, C, L", (2, 80, 2), 1500, (1, 80, 3000)),  # Whisper's encoder
        ("N, C, H, W", (2, 3, 14, 14), 37 * 37, (1, 3, 518, 518)),  # DINOv2
    ],
)
def test_a_table_of_positions_sizes_the_input_behind_strides(
    tmp_path, dims, kernel, positions, shape
):
    text = f"""(float[{dims}] x) => (float[] y) <int64[3] flat = {{0, 2, -1}}> {{
        c = Conv<strides = {list(kernel[2:])}>(x, w) r = Reshape(c, flat)
        looked_up = Identity(table) y = Add(r, looked_up) }}"""
    path = write(tmp_path, text, w=kernel, table=(2, positions))
    assert shapes(runnable_inputs(path))["x"] == shape


def test_a_classifier_sizes_the_picture(tmp_path):
    text = """(float[N, 3, H, W] x) => (float[] y) {
        c = Conv<strides = [4, 4]>(x, w) f = Flatten(c) y = Gemm<transB = 1>(f, head) }"""
    path = write(tmp_path, text, w=(2, 3, 4, 4), head=(5, 2 * 28 * 28))
    assert shapes(runnable_inputs(path))["x"] == (1, 3, 112, 112)


def test_counted_positions_stay_within_their_table(tmp_path):
    text = """(float[N, L, 4] x) => (float[] y) <int64 zero = {0}, int64 one = {1}> {
        shape = Shape(x) length = Gather(shape, one) count = Range(zero, length, one)
        places = Gather(table, count) y = Add(x, places) }"""
    path = write(tmp_path, text, table=(77, 4))
    assert shapes(runnable_inputs(path))["x"] == (1, 77, 4)
    with pytest.raises(InputError, match=r"more positions than the table .* \[77, 4\]"):
        inputs_for(path, dim_params={"L": 78})


@pytest.mark.parametrize(
    ("dims", "first_layer"),
    [
        ("2, ?, 2", "g = Gather(state, zero) h = Unsqueeze(g, first)"),
        ("1, ?, 2", "h = Tanh(state)"),
    ],
)
def test_a_recurrent_state_has_the_batch_of_its_input(tmp_path, dims, first_layer):
    text = f"""(float[5, ?, 3] x, float[{dims}] state) => (float[] y)
        <int64 zero = {{0}}, int64[1] first = {{0}}> {{
        {first_layer} y = RNN<hidden_size = 2>(x, w, r, , , h) }}"""
    made = runnable_inputs(write(tmp_path, text, w=(1, 2, 3), r=(1, 2, 2)), batch=4)
    assert shapes(made)["state"][1] == 4


def test_a_batch_called_b_may_stand_second_in_a_state(tmp_path):
    text = "(float[B, 8] x, float[2, B, 8] state) => (float[] y) { y = Add(x, state) }"
    assert runnable_inputs(write(tmp_path, text), batch=4).dims == {"B": 4}


def test_a_length_that_the_export_fixed_in_a_reshape_is_found(tmp_path):
    text = """(float[S, N, 16] x) => (float[] y) <int64[3] heads = {10, 2, 8}> {
        y = Reshape(x, heads) }"""
    assert runnable_inputs(write(tmp_path, text)).dims == {"S": 10, "N": 1}


def test_a_broadcast_operand_does_not_fix_the_batch(tmp_path):
    text = "(float[?, 4] x, float[1, 1, 1, 4] bias) => (float[] y) { y = Add(x, bias) }"
    assert shapes(runnable_inputs(write(tmp_path, text), batch=8))["x"] == (8, 4)


_REFLECT = 'Pad<mode = "reflect">'


@pytest.mark.parametrize(
    ("body", "weights", "samples"),
    [
        ("u = Unsqueeze(x, last) y = STFT(u, hop, w)", {"w": (400,)}, 16000),
        ("u = Unsqueeze(x, last) y = STFT(u, hop, w)", {"w": (128,)}, 128),
        ("y = STFT(x, hop, w)", {"w": (400,)}, 16000),
        ("y = STFT(x, hop, , frame)", {"frame": 2048}, 16000),
        (f"y = {_REFLECT}(x, pads)", {"pads": [0, 0, 0, 128]}, 16000),
        (f"y = {_REFLECT}(x, pads)", {"pads": [0, 127, 0, 127]}, 128),
        (f"y = {_REFLECT}(x, pads, , second)", {"pads": [20000, 0]}, 32000),
        ("y = Pad(x, pads)", {"pads": [0, 256, 0, 256]}, 128),
        ("u = Unsqueeze(x, second) y = Conv<strides = [160]>(u, w)", {"w": (2, 1, 200)}, 16000),
        (
            "u = Unsqueeze(x, second) f = Concat<axis = 1>(u, u, u) y = Conv(f, w)",
            {"w": (2, 3, 200)},
            256,
        ),
        ("u = Unsqueeze(x, second) y = Conv<pads = [36, 36]>(u, w)", {"w": (2, 1, 200)}, 128),
        ("s = STFT(x, hop, w) y = Conv(s, k)", {"w": (400,), "k": (1, 98, 3, 1)}, 16000),
    ],
)
def test_a_signal_is_as_long_as_its_front_end_needs(tmp_path, body, weights, samples):
    text = f"""(float[batch, time] x) => (float[] y)
        <int64 hop = {{160}}, int64[1] second = {{1}}, int64[1] last = {{2}}> {{ {body} }}"""
    path = write(tmp_path, text, opset=18, **weights)
    assert shapes(runnable_inputs(path))["x"] == (1, samples)


_UNSQUEEZED = "b = Unsqueeze(boxes, first) s = Unsqueeze(scores, outer)"


def suppression(folder, count, body):
    text = f"""(float[{count}, 4] boxes, float[{count}] scores) => (int64[] y)
        <int64[1] first = {{0}}, int64[2] outer = {{0, 1}}, int64[1] most = {{9}},
         int64[3] rows = {{1, -1, 4}}, int64[3] row = {{1, 1, -1}}> {{
        {body} y = NonMaxSuppression(b, s, most) }}"""
    return write(folder, text)


@pytest.mark.parametrize(("count", "boxes"), [("N", 128), ("?", 128), ("50", 50)])
@pytest.mark.parametrize(
    "body", [_UNSQUEEZED, "e = Exp(boxes) b = Reshape(e, rows) s = Reshape(scores, row)"]
)
def test_boxes_that_the_graph_gives_a_batch_axis_are_no_batch(tmp_path, count, boxes, body):
    path = suppression(tmp_path, count, body)
    made = runnable_inputs(path)
    assert (shapes(made), made.batch) == ({"boxes": (boxes, 4), "scores": (boxes,)}, 1)
    made = runnable_inputs(path, input_dims={"boxes": (50, 4)})
    assert (shapes(made)["scores"], made.batch) == ((50,), 1)
    with pytest.raises(InputError, match="--batch 64"):
        inputs_for(path, batch=64)


def test_a_batch_whose_boxes_are_suppressed_together_is_still_one(tmp_path):
    text = """(float[N, 6, 4] boxes, float[N, 6] scores) => (int64[] y) {
        b = Reshape(boxes, rows) s = Reshape(scores, row) y = NonMaxSuppression(b, s) }"""
    path = write(tmp_path, text, rows=[1, -1, 4], row=[1, 1, -1])
    assert runnable_inputs(path, batch=4).batch == 4
