import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.mix import Mix, covers, read_mix
from onnxtop.profiler.settings import RunSettings

SIZES = st.lists(st.integers(1, 10**9 - 1), min_size=1, max_size=5).map(tuple)


@given(SIZES, st.dictionaries(st.text(min_size=1), SIZES, max_size=3), st.sampled_from([",", ", "]))
def test_what_is_listed_is_read(batches, dims, comma):
    named = {"batch": batches} | {f"@{name}": sizes for name, sizes in dims.items()}
    texts = [f"{name}={comma.join(map(str, sizes))}" for name, sizes in named.items()]
    assert read_mix(texts) == Mix(False, batches, dims)


@given(st.lists(st.text("batch@s=,10-. ٣\n") | st.just("inputs"), max_size=3))
def test_any_text_is_read_or_refused(texts):
    try:
        mix = read_mix(texts)
    except InputError as error:
        assert "--mix" in str(error)  # noqa: PT017
    else:
        assert all(size > 0 for sizes in (mix.batches, *mix.dims.values()) for size in sizes)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"mix": ["seq=1,2"]}, "takes batch=1,8 or @NAME"),
        ({"mix": ["batch=1,0"]}, "'0' is not a size"),
        ({"mix": ["batch=1", "batch=2"]}, "given twice"),
        ({"mix": ["inputs"]}, "needs --inputs"),
        ({"mix": ["inputs", "batch=1"], "inputs": "x"}, "stands alone"),
        ({"mix": ["batch=1,2"], "batch": 4}, "exclude each other"),
        ({"mix": ["@s=1,2"], "dim_params": {"s": 4}}, "sized by both"),
        ({"mix": [f"@{name}=1,2" for name in "abcdefghijk"]}, "2,048 requests"),
        ({"concurrency": 257}, "256"),
        ({"request_rate": float("nan")}, "--request-rate"),
        ({"sessions": 2, "new_tokens": 5}, "generation takes no --sessions"),
    ],
)
def test_a_load_that_cannot_be_is_refused_with_its_cause(fields, cause):
    with pytest.raises(InputError, match=cause):
        RunSettings.checked(model="m.onnx", **fields)


def test_a_request_can_be_padded_only_to_shapes_that_are_nowhere_smaller():
    assert covers(((2, 8), (2,)), ((1, 8), (2,)))
    assert not covers(((2, 8),), ((1, 9),))
    assert not covers(((2, 8), (2,)), ((2,), (8, 2)))
