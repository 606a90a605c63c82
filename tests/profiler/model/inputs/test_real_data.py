import contextlib
import io
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import numpy_helper

from onnxtop.profiler.errors import InputError
from tests.support.graphs import fills, inputs_for, runnable_inputs, shapes, two_tables, write

IDS = np.array([[1, 7, 3], [0, -1, 5]])


@pytest.fixture
def model(tmp_path):
    return write(tmp_path, two_tables())


def as_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def as_npz(**arrays):
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def test_an_archive_sets_values_and_sizes(model, tmp_path):
    np.savez(tmp_path / "real.npz", ids=IDS.astype(np.int32))
    inputs = runnable_inputs(model, inputs=str(tmp_path / "real.npz"))
    assert inputs.values["ids"].dtype == np.int64
    assert np.array_equal(inputs.values["ids"], IDS)
    assert (shapes(inputs)["kinds"], inputs.batch) == ((2, 3), 2)
    assert fills(inputs)["ids"] == "from real.npz"
    assert "no data for 'kinds'" in inputs.notes[0]


def test_layers_that_have_no_data_are_named_once(tmp_path):
    graph = "(float[1] x, float[1] k0, float[1] k1) => (float[1] y) { y = Sum(x, k0, k1) }"
    np.savez(tmp_path / "real.npz", x=np.ones(1, np.float32))
    inputs = inputs_for(write(tmp_path, graph), inputs=str(tmp_path / "real.npz"))
    assert "no data for 'k{0..1}';" in inputs.notes[0]


def test_unnamed_arrays_go_by_position(model, tmp_path):
    np.savez(tmp_path / "real.npz", IDS, IDS % 2)
    inputs = runnable_inputs(model, inputs=str(tmp_path / "real.npz"))
    assert np.array_equal(inputs.values["kinds"], IDS % 2)
    assert inputs.notes == ()


@pytest.mark.parametrize("names", [("", ""), ("kinds", "ids")])
def test_a_test_data_set_goes_by_name_or_else_by_position(model, tmp_path, names):
    folder = tmp_path / "test_data_set_0"
    folder.mkdir()
    arrays = (IDS % 2, IDS) if names[0] else (IDS, IDS % 2)
    for index, (name, array) in enumerate(zip(names, arrays, strict=True)):
        tensor = numpy_helper.from_array(array, name)
        (folder / f"input_{index}.pb").write_bytes(tensor.SerializeToString())
    for named in (folder, tmp_path):
        assert np.array_equal(runnable_inputs(model, inputs=str(named)).values["ids"], IDS)


def test_a_note_says_when_only_the_first_of_several_data_sets_ran(model, tmp_path):
    def notes_after_adding(number):
        (folder := tmp_path / f"test_data_set_{number}").mkdir()
        for index, array in enumerate((IDS, IDS % 2)):
            tensor = numpy_helper.from_array(array)
            (folder / f"input_{index}.pb").write_bytes(tensor.SerializeToString())
        assert runnable_inputs(model, inputs=str(folder)).notes == ()
        return runnable_inputs(model, inputs=str(tmp_path)).notes

    assert notes_after_adding(10) == ()
    assert notes_after_adding(2) == (
        "only test_data_set_2 ran, the first of 2 data sets; "
        f"for all, give --mix inputs, or for the next, --inputs {tmp_path / 'test_data_set_10'}",
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ids.npy", as_npy(IDS)),
        ("fortran.npy", as_npy(np.asfortranarray(IDS.astype(">i4")))),
        ("ids.pb", numpy_helper.from_array(IDS).SerializeToString()),
        ("ids.bin", IDS.tobytes()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_one_input_is_loaded_from_any_format(model, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    inputs = runnable_inputs(
        model, load_args={"ids": str(tmp_path / name)}, input_dims={"ids": (2, 3)}
    )
    assert np.array_equal(inputs.values["ids"], IDS)
    assert inputs.values["ids"].flags.c_contiguous


def test_text_and_sequences_are_loaded(tmp_path):
    text = "(string[N] words, seq(float[?]) parts) => (string[N] y) { y = Identity(words) }"
    np.save(tmp_path / "words.npy", np.array(["né", "b"]))
    parts = numpy_helper.from_list([np.ones(2, np.float32), np.zeros(3, np.float32)])
    (tmp_path / "parts.pb").write_bytes(parts.SerializeToString())
    files = {"words": str(tmp_path / "words.npy"), "parts": str(tmp_path / "parts.pb")}
    values = runnable_inputs(write(tmp_path, text), load_args=files).values
    assert values["words"].tolist() == ["né", "b"]
    assert [part.tolist() for part in values["parts"]] == [[1, 1], [0, 0, 0]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npz", as_npz(input=IDS), "no input is named 'input'; choose from"),
        ("a.npz", as_npz(ids=IDS + 10), "holds 9, but Gather 'lookup' takes indices below 8"),
        ("a.npz", as_npz(ids=IDS + 0.5), "float64 values that input 'ids' cannot take as int64"),
        ("a.npz", as_npz(ids=IDS[0]), r"cannot be \[3\]"),
        ("a.npz", as_npz(ids=IDS, kinds=IDS[:1] % 2), "'N' is also given as 2"),
        ("a.npz", as_npz(ids=np.array([{}])), "pickled objects"),
        ("a.npz", as_npz(), "holds no arrays"),
        ("a.npz", as_npy(IDS), "use --load-arg"),
        ("a.npy", as_npy(np.array([{}])), "pickled objects"),
        ("a.npy", as_npy(np.array([["a"]])), "holds text"),
        ("a.npy", as_npy(IDS)[:-9], "cannot read"),
        (
            "a.npy",
            as_npy(IDS).replace(b"(2, 3), }" + b" " * 12, b"(2, 3" + b"0" * 12 + b"), }"),
            "a.npy",
        ),
        ("a.pb", b"", "holds no tensor"),
        ("a.bin", bytes(5), r"5 bytes are not the raw int64 \[1, 128\]"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_data_is_refused(model, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    file = str(tmp_path / name)
    settings = {"inputs": file} if name.endswith(".npz") else {"load_args": {"ids": file}}
    with pytest.raises(InputError, match=message):
        inputs_for(model, **settings)


def test_what_is_not_a_file_is_refused(model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a regular file"):
        inputs_for(model, load_args={"ids": str(tmp_path / "pipe")})
    with pytest.raises(InputError, match="No such file"):
        inputs_for(model, inputs=str(tmp_path / "absent.npz"))
    with pytest.raises(InputError, match=r"has no input_0\.pb"):
        inputs_for(model, inputs=str(tmp_path))


@pytest.mark.filterwarnings("ignore")
@given(suffix=st.sampled_from([".npz", ".npy", ".pb"]), data=st.data())
def test_damaged_data_is_read_or_refused(model, suffix, data):
    tensor = numpy_helper.from_array(IDS).SerializeToString()
    content = bytearray({".npz": as_npz(ids=IDS), ".npy": as_npy(IDS), ".pb": tensor}[suffix])
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    file = model.with_suffix(suffix)
    file.write_bytes(content)
    settings = {"inputs": str(file)} if suffix == ".npz" else {"load_args": {"ids": str(file)}}
    with contextlib.suppress(InputError):
        assert inputs_for(model, **settings).values["ids"].dtype == np.int64


def load(folder, name, content, dtype):
    """The values that an input of this type gets from a file that has just the right size."""
    kind = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    size, rest = divmod(len(content), np.dtype(dtype).itemsize)
    assert rest == 0
    model = write(folder, f"({kind}[{size}] x) => ({kind}[{size}] y) {{ y = Identity(x) }}")
    (folder / name).write_bytes(content)
    return inputs_for(model, load_args={"x": str(folder / name)}).values["x"]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("name", ["x.csv", "x.bin"])
@pytest.mark.parametrize(
    "content",
    [
        b"0.25,-1.5,3e-2,7",
        b"1\r\n2\r\n3\r\n4000\r\n\n",
        b"[[1, 2], [3, 4]]",
        b"width,height\n640,480.00\n",
        b"plain words, no numbers.",
        "1,5;2,5".encode("utf-16"),
        "10 20".encode("utf-8-sig"),
        b"-0.125," * 80_000,
    ],
    ids=range(8),
)
def test_text_is_never_read_as_raw_numbers(tmp_path, content, name, dtype):
    with pytest.raises(InputError, match=rf"{name} is text, .* numpy\.loadtxt"):
        load(tmp_path, name, content, dtype)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x.bin", np.float32([0.7, 0.9, 0.54, 12.078431])),  # every byte is printable
        ("x.bin", np.full(8, 0.45, np.float16)),  # 3737...
        ("x.bin", np.float16([1000, 1000])),
        ("x.bin", np.int32([49, 44, 50])),  # 1,2 in UTF-32
        ("x.bin", np.full(100_000, 48, np.uint8)),
        ("x.txt", np.frombuffer(b"a model may take text as bytes\n", np.uint8)),
        ("x.txt", np.zeros(4, np.float32)),
        ("x.txt", np.float32([1, 2.5, -3])),
    ],
    ids=range(8),
)
def test_raw_numbers_that_resemble_text_are_read(tmp_path, name, values):
    assert np.array_equal(load(tmp_path, name, values.tobytes(), values.dtype.name), values)


@given(st.lists(st.floats(2**-12, 2**30, width=32), min_size=1, max_size=4))
def test_floats_of_any_usual_size_are_read(tmp_path, numbers):
    assert load(tmp_path, "x", np.float32(numbers).tobytes(), "float32").tolist() == numbers


def test_numbers_as_text_are_no_bytes_of_a_picture(tmp_path):
    with pytest.raises(InputError, match="is text"):
        load(tmp_path, "x", b"0,255,17\n", "uint8")
