import numpy as np
import pytest

from onnxtop.profiler.errors import InputError
from tests.support.graphs import inputs_for, runnable_inputs, shapes, write

_LENGTH = "shape = Shape(ids) length = Gather(shape, one) count = Range(zero, length, one)"
ROBERTA = """pads = Equal(ids, one) words = Not(pads) kept = Cast<to = 6>(words)
    count = CumSum(kept, one) own = Mul(count, kept) wide = Cast<to = 7>(own) at = Add(wide, one)"""
OPT = "count = CumSum(mask, one) own = Mul(count, mask) at = Add(own, one)"
OFFSET = f"{_LENGTH} at = Add(count, two)"
_EVERY_COUNT = pytest.mark.parametrize("at", [ROBERTA, OPT, OFFSET], ids=["ids", "mask", "range"])


def embedding(folder, at, dims="N, L", rows=79, extra=""):
    text = f"""(int64[{dims}] ids, int64[{dims}] mask {extra}) => (float[] y)
        <int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64 last = {{{rows - 1}}}> {{
        {at} tokens = Gather(vocabulary, ids) [lookup] places = Gather(table, at)
        y = Add(tokens, places) }}"""
    return write(folder, text, vocabulary=(50_000, 4), table=(rows, 4))


@_EVERY_COUNT
@pytest.mark.parametrize("dims", ["N, L", "?, ?"])
def test_the_longest_sequence_that_fits_its_table_is_chosen(tmp_path, at, dims):
    assert shapes(runnable_inputs(embedding(tmp_path, at, dims), batch=2))["ids"] == (2, 77)


@_EVERY_COUNT
@pytest.mark.parametrize("rows", [20, 514])
def test_a_given_length_is_refused_only_past_the_table(tmp_path, at, rows):
    path = embedding(tmp_path, at, rows=rows)
    runnable_inputs(path, dim_params={"L": rows - 2})
    with pytest.raises(InputError, match=rf"table of Gather 'lookup', which is \[{rows}, 4\]"):
        inputs_for(path, dim_params={"L": rows - 1})


@pytest.mark.parametrize("at", [ROBERTA, OPT], ids=["ids", "mask"])
def test_padding_in_real_data_takes_no_positions(tmp_path, at):
    path, data = embedding(tmp_path, at), tmp_path / "data.npz"
    mask = (np.arange(600) < 77)[None].astype(np.int64)
    np.savez(data, ids=mask + 1, mask=mask)
    runnable_inputs(path, inputs=str(data))
    mask[0, 77] = 1
    np.savez(data, ids=mask + 1, mask=mask)
    with pytest.raises(InputError, match="more positions"):
        inputs_for(path, inputs=str(data))


@pytest.mark.parametrize(
    ("at", "settings"),
    [
        (OPT, {"fill0": ("mask",)}),
        (f"{_LENGTH} at = Min(count, last)", {}),
        (f"{_LENGTH} at = Clip(count, zero, last)", {}),
        (f"{_LENGTH} at = Mod(count, last)", {}),
        (f"{_LENGTH} at = Div(count, last)", {}),
        (f"{_LENGTH} at = Sign(count)", {}),
    ],
)
def test_positions_that_stay_in_their_table_limit_nothing(tmp_path, at, settings):
    path = embedding(tmp_path, at)
    assert runnable_inputs(path, **settings).dims["L"] == 128
    runnable_inputs(path, dim_params={"L": 600}, **settings)


def test_a_count_may_start_at_an_input(tmp_path):
    at = """shape = Shape(ids) length = Gather(shape, one) end = Add(start, length)
        at = Range(start, end, one)"""
    path = embedding(tmp_path, at, extra=", int64 start")
    runnable_inputs(path, dim_params={"L": 79}, fill0=("start",))
    with pytest.raises(InputError, match="more positions"):
        inputs_for(path, dim_params={"L": 79}, fill1=("start",))


def test_a_cache_is_cut_to_leave_positions_for_the_new_tokens(tmp_path):
    text = """(float[N, new, 4] x, int64[N, total] mask, float[N, 1, past, 4] cache)
        => (float[] y) <int64 one = {1}, int64[1] axis = {1}, int64[1] end = {9999}> {
        cached = Shape<start = 2, end = 3>(cache) count = CumSum(mask, one)
        fresh = Slice(count, cached, end, axis) at = Add(fresh, one) places = Gather(table, at)
        sum = Add(x, places) keys = Unsqueeze(sum, axis) y = Concat<axis = 2>(cache, keys) }"""
    path = write(tmp_path, text, table=(66, 4))
    assert runnable_inputs(path).dims == {"N": 1, "past": 63, "new": 1, "total": 64}
    assert runnable_inputs(path, dim_params={"new": 24}).dims["past"] == 40
    with pytest.raises(InputError, match="more positions"):
        inputs_for(path, dim_params={"past": 64})
