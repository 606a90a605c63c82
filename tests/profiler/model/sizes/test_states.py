import pytest

from tests.support.graphs import runnable_inputs, shapes, write

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent(folder, op, directions, dims, cut="a = Identity(h0) b = Identity(h0)"):
    """Write two layers side by side, whose states `a` and `b` are cut from the input `h0`."""
    direction = "bidirectional" if directions == 2 else "forward"
    layer = f'{op}<hidden_size = 5, direction = "{direction}">'
    text = f"""(float[?, ?, 3] x, float[{dims}] h0) => (float[] y, float[] z)
        <int64 zero = {{0}}, int64 one = {{1}}, int64[1] first = {{0}}, int64[1] last = {{2}},
         int64[1] middle = {{{directions}}}, int64[1] end = {{{2 * directions}}}> {{
        {cut} y = {layer}(x, w, r, , , a) z = {layer}(x, w, r, , , b) }}"""
    rows = 5 * _GATES[op]
    return write(folder, text, w=(directions, rows, 3), r=(directions, rows, 5))


@pytest.mark.parametrize("op", _GATES)
@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize("dims", ["layers, ?, 5", "?, ?, ?", "layers, ?, hidden"])
def test_a_state_is_sized_by_its_weights(tmp_path, op, directions, dims):
    made = runnable_inputs(recurrent(tmp_path, op, directions, dims), batch=4)
    assert shapes(made) == {"x": (128, 4, 3), "h0": (directions, 4, 5)}


_PICKED = "p = Gather(h0, zero) q = Gather(h0, one)"


@pytest.mark.parametrize(
    ("directions", "cut", "shape"),
    [
        (1, "a = Slice(h0, first, middle, first) b = Slice(h0, middle, end, first)", (2, 4, 5)),
        (2, "a = Slice(h0, first, middle, first) b = Slice(h0, middle, end, first)", (4, 4, 5)),
        (2, "a, b = Split(h0)", (4, 4, 5)),
        (1, "a, b = Split<axis = 2>(h0)", (1, 4, 10)),
        (1, f"{_PICKED} a = Unsqueeze(p, first) b = Unsqueeze(q, first)", (2, 4, 5)),
        (2, "a = Gather(h0, zero) b = Gather(h0, one)", (2, 2, 4, 5)),
        (1, "a = Unsqueeze(h0, first) b = Tanh(a)", (4, 5)),
        (2, "a = Transpose<perm = [1, 0, 2]>(h0) b = Tanh(a)", (4, 2, 5)),
    ],
)
def test_a_state_holds_a_share_for_each_layer(tmp_path, directions, cut, shape):
    path = recurrent(tmp_path, "GRU", directions, ", ".join("?" * len(shape)), cut)
    assert shapes(runnable_inputs(path, batch=4)) == {"x": (128, 4, 3), "h0": shape}


def test_an_lstm_has_two_states(tmp_path):
    text = """(float[?, ?, 3] x, float[?, ?, ?] h0, float[?, ?, ?] c0) => (float[] y) {
        y = LSTM<hidden_size = 5>(x, w, r, , , h0, c0) }"""
    made = runnable_inputs(write(tmp_path, text, w=(1, 20, 3), r=(1, 20, 5)))
    assert shapes(made) == {"x": (128, 1, 3), "h0": (1, 1, 5), "c0": (1, 1, 5)}


def test_a_sequence_whose_first_step_is_the_state_stays_long(tmp_path):
    text = """(float[S, N, 5] x) => (float[] y) <int64[1] zero = {0}, int64[1] one = {1}> {
        h = Slice(x, zero, one, zero) y = RNN<hidden_size = 5>(x, w, w, , , h) }"""
    assert runnable_inputs(write(tmp_path, text, w=(1, 5, 5))).dims == {"S": 128, "N": 1}
