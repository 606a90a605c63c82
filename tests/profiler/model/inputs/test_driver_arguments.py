import contextlib

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.inputs.driver_arguments import read_argument
from tests.support.graphs import inputs_for, runnable_inputs, write

VALUES = np.arange(6, dtype=np.float32)
NEGATE = "(float[n, m] x) => (float[n, m] y) { y = Neg(x) }"


def saved(lens, strides, data=VALUES, kind="float_type"):
    """A file as `migraphx.argument.save` writes it."""
    shape = {"type": kind, "sub_shapes": [], "lens": lens, "strides": strides}
    shape |= {"dynamic_dimensions": None, "dyn_strides": None}
    return msgspec.msgpack.encode({"shape": shape, "data": [bytes(data)]})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (saved([2, 3], [3, 1]), [[0, 1, 2], [3, 4, 5]]),
        (saved([3, 2], [1, 3]), [[0, 3], [1, 4], [2, 5]]),
        (saved([2, 2], [0, 1], VALUES[:2]), [[0, 1], [0, 1]]),
        (saved([1, 2], [2, 1], np.int64([7, -1]), "int64_type"), [[7, -1]]),
        (saved([1, 1], [1, 1], np.float16([0.5]), "half_type"), [[0.5]]),
        (saved([1, 1], [1, 1], b"\xc0\x3f", "bf16_type"), [[1.5]]),
        (saved([1, 1], [1, 1], b"\x40", "fp8e4m3fnuz_type"), [[1]]),
    ],
    ids=["plain", "transposed", "broadcast", "int64", "fp16", "bf16", "fp8"],
)
def test_the_drivers_file_gives_values_and_shape(tmp_path, content, expected):
    (tmp_path / "x.bin").write_bytes(content)
    inputs = runnable_inputs(write(tmp_path, NEGATE), load_args={"x": str(tmp_path / "x.bin")})
    assert inputs.values["x"].tolist() == expected


def test_one_element_is_a_scalar_where_the_model_wants_one(tmp_path):
    (tmp_path / "x").write_bytes(saved([1], [0], VALUES[5:]))
    model = write(tmp_path, "(float x) => (float y) { y = Neg(x) }")
    assert runnable_inputs(model, load_args={"x": str(tmp_path / "x")}).values["x"].tolist() == 5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (saved([2, 3], [3, 1])[:-1], "not one whole array"),
        (msgspec.msgpack.encode({"shape": {"type": "tuple_type"}, "sub": []}), "not one whole"),
        (saved([2, 4], [4, 1]), "24 bytes do not fit its shape"),
        (saved([2, 2], [2, 1]), "24 bytes do not fit its shape"),
        (saved([6, 1], [1]), "24 bytes do not fit its shape"),
        (saved([2**30, 2**30], [0, 0], VALUES[:1]), "over the limit of 8 GiB"),
        (saved([3], [1], kind="string_type"), "'string_type', is not one"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "x.bin").write_bytes(content)
    with pytest.raises(InputError, match=f"x.bin: .*{cause}"):
        inputs_for(write(tmp_path, NEGATE), load_args={"x": str(tmp_path / "x.bin")})


@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), max_size=4))
def test_any_damage_gives_an_array_or_a_cause(changes):
    content = bytearray(saved([2, 3], [3, 1]))
    for place, byte in changes:
        content[place % len(content)] = byte
    with contextlib.suppress(ValueError):
        assert read_argument(bytes(content), 1024).nbytes <= 1024
