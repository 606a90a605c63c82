# ruff: noqa: E501 (a table of cases reads best with one to a line)
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper

from onnxtop.profiler.errors import InputError
from tests.support.graphs import (
    as_ort_format,
    fills,
    inputs_for,
    parse,
    runnable_inputs,
    two_tables,
    write,
)


def test_the_batch_axis_is_told_from_the_other_dims(tmp_path):
    inputs = inputs_for(
        write(tmp_path, parse("(float[N,seq] x) => (float[N,seq] y) { y = Relu(x) }"))
    )
    assert (inputs.dims, inputs.batch_dims) == ({"N": 1, "seq": 128}, ("N",))


def test_indices_stay_within_each_table(tmp_path):
    inputs = runnable_inputs(write(tmp_path, two_tables()))
    assert set(inputs.values["ids"].flat) == set(range(8))
    assert set(inputs.values["kinds"].flat) == {0, 1}
    assert fills(inputs) == {"ids": "random in [0, 8)", "kinds": "random in [0, 2)"}


def test_an_ort_file_gets_the_same_inputs(tmp_path):
    path = write(tmp_path, two_tables())
    assert runnable_inputs(as_ort_format(path)).specs == inputs_for(path).specs


@pytest.mark.parametrize(
    ("kind", "body", "values"),
    [
        ("int32", "j = Cast<to = 7>(i) k = Unsqueeze(j, zero) y = Gather(t, k)", range(8)),
        ("float", "j = Cast<to = 7>(i) y = Gather(t, j)", range(8)),
        ("int64", "j = Add(i, two) y = Gather(t, j)", range(6)),
        ("int64", "j = Sub(i, two) y = Gather(t, j)", range(2, 10)),
        ("int64", "j = Mul(two, i) y = Gather(t, j)", range(4)),
        ("int64", "j = Div(i, two) y = Gather(t, j)", range(16)),
        ("int64", "j = Mul(i, i) y = Gather(t, j)", [0]),
        ("int64", "j = Concat<axis = 0>(zero, i) y = Gather(t, j)", range(8)),
        ("int64", "y = Gather<axis = -1>(t, i)", range(3)),
        ("int64", "a = Gather(t, i) y = Gather<axis = 1>(t, i)", range(3)),
        ("int64", "u = Transpose(t) y = Gather(u, i)", range(3)),
        ("int64", "u = NonZero(t) v = Cast<to = 1>(u) y = Gather<axis = 1>(v, i)", [0]),
        (
            "int64",
            "s = Constant<value_ints = [-1, 2]>() j = Reshape(i, s) y = GatherND(t, j)",
            range(3),
        ),
        (
            "int64",
            """c = Constant<value = bool {1}>()
            y = If(c) <then_branch = a () => (float[] r) { r = Gather(t, i) },
                       else_branch = b () => (float[] r) { r = Gather<axis = 1>(t, i) }>""",
            range(3),
        ),
        (
            "int64",
            """y = Scan<num_scan_inputs = 1, body = b (int64 j) => (float[3] r) {
                r = Gather(t, j) }>(i)""",
            range(8),
        ),
    ],
)
def test_indices_are_followed_to_their_table(tmp_path, kind, body, values):
    text = f"({kind}[400] i) => (float[] y) {{ {body} }}"
    inputs = runnable_inputs(write(tmp_path, text, t=(8, 3), zero=[0], two=[2]))
    assert set(inputs.values["i"].flat) == set(values)


def test_indices_are_followed_into_a_function(tmp_path):
    text = """(int64[400] i) => (float[] y) { y = local.embed(t, i) }
        <domain: "local", opset_import: ["": 17]> embed (t, i) => (y) { y = Gather(t, i) }"""
    assert fills(runnable_inputs(write(tmp_path, text, t=(8, 3)))) == {"i": "random in [0, 8)"}


def test_indices_are_followed_down_a_long_unsorted_chain(tmp_path):
    model = parse("(int64[9] v0) => (float[] y) { y = Gather(t, v5000) }", t=(8, 3))
    chain = (helper.make_node("Identity", [f"v{n}"], [f"v{n + 1}"]) for n in range(4999, -1, -1))
    model.graph.node.extend(chain)
    assert fills(inputs_for(write(tmp_path, model))) == {"v0": "random in [0, 8)"}


@given(
    st.lists(
        st.tuples(st.sampled_from(["Add", "Sub", "Mul", "Div"]), st.integers(1, 5)), max_size=3
    )
)
def test_any_arithmetic_on_an_index_stays_in_range(tmp_path, steps):
    body = " ".join(f"v{n + 1} = {op}(v{n}, c{n})" for n, (op, _) in enumerate(steps))
    text = f"(int64[500] v0) => (float[] y) {{ {body} y = Gather(t, v{len(steps)}) }}"
    constants = {f"c{n}": [value] for n, (_, value) in enumerate(steps)}
    runnable_inputs(write(tmp_path, text, t=(200,), **constants))


def test_ids_range_over_their_share_of_a_table_that_many_fields_use(tmp_path):
    text = "(int64[N, 100] ids) => (float[] y) { at = Add(ids, offsets) y = Gather(t, at) }"
    path = write(tmp_path, text, t=(700,), offsets=list(range(0, 700, 7)))
    assert fills(runnable_inputs(path))["ids"] == "random in [0, 7)"


@pytest.mark.parametrize(
    ("operand", "body", "expected"),
    [
        ("int64[2] p", "y = Reshape(x, p)", [2, 12]),
        ("int64[4] p", "y = Reshape(x, p)", [1, 2, 3, 4]),
        ("int64[1] p", "r = Constant<value_ints = [-1]>() s = Concat<axis = 0>(p, r) y = Reshape(x, s)", [2]),
        ("int64[3] p", "y = Expand(x, p)", [1, 1, 1]),
        ("int64[3] p", "y = Tile(x, p)", [1, 1, 1]),
        ("int64[6] p", "y = Pad(x, p)", [0] * 6),
        ("int64[2] p", "y = Unsqueeze(x, p)", [0, 1]),
        ("int64[2] p", "y = ReduceSum(x, p)", [0, 1]),
        ("int64[2] p", "y, z = Split<axis = 1>(x, p)", [2, 1]),
        ("int64[1] p", "y, z = TopK(x, p)", [1]),
        ("int64[?] p", "y = ConstantOfShape(p)", [1]),
        ("float[3] p", "y = Resize(x, , p)", [1, 1, 1]),
        ("int64[3] p", "y = Resize(x, , , p)", [2, 3, 4]),
        ("int64[3] p", "y = ReverseSequence(x, p)", [2, 2, 2]),
        ("int64 p", "y = CumSum(x, p)", 0),
        ("int64 p", "y = Loop(p, , x) <body = b (int64 n, bool c, float[] a) => (bool d, float[] e) { d = Identity(c) e = Relu(a) }>", 10),
        ("int64 p", "t = Constant<value = bool {1}>() y = Loop(p, t) <body = b (int64 n, bool c) => (bool d, float[] e) { d = Identity(c) e = Gather(x, n) }>", 2),
    ],
)  # fmt: skip
def test_operands_suit_their_operator(tmp_path, operand, body, expected):
    path = write(tmp_path, f"(float[2, 3, 4] x, {operand}) => (float[] y) {{ {body} }}")
    assert runnable_inputs(path).values["p"].tolist() == expected


def test_a_logarithm_gets_positive_numbers(tmp_path):
    path = write(tmp_path, "(float[1, 99] x) => (float[] y) { t = Transpose(x) y = Log(t) }")
    assert runnable_inputs(path).values["x"].min() > 0


def test_masks_lengths_and_settings_follow_their_names(tmp_path):
    text = """(float[N, T, 2] x, int64[N] x_lengths, float[N, T] mask, bool[N, T] key_padding_mask,
        float temperature) => (float[] y) { y = Div(x, temperature) }"""
    assert fills(runnable_inputs(write(tmp_path, text), dim_params={"T": 20})) == {
        "x": "random in [-1, 1)",
        "x_lengths": "all 20",
        "mask": "ones",
        "key_padding_mask": "zeros",
        "temperature": "random in [0.5, 1)",
    }


@pytest.mark.parametrize("name", sorted({*TensorProto.DataType.keys()} - {"UNDEFINED"}))
@pytest.mark.parametrize("shape", [(), (2, 30)])
def test_every_element_type_gets_finite_values(tmp_path, name, shape):
    element_type = getattr(TensorProto, name)
    model = parse("(float x) => (float y) { y = Identity(x) }")
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", element_type, shape))
    value = inputs_for(write(tmp_path, model)).values["x"]
    assert (value.dtype, value.shape) == (helper.tensor_dtype_to_np_dtype(element_type), shape)
    if name == "STRING":
        assert all(type(word) is str for word in value.flat)
    else:
        assert np.isfinite(value.astype(np.complex128 if "COMPLEX" in name else float)).all()


@pytest.mark.parametrize(
    ("text", "fill"),
    [
        ("(seq(float[N, 4]) x) => (float[] y) { y = ConcatFromSequence<axis = 0>(x) }", "sequence of 3, random in [-1, 1)"),
        ("(optional(float[N, 4]) x) => (float[] y) { y = OptionalGetElement(x) }", "random in [-1, 1)"),
        ('(map(string, float) x) => (float[] y) { y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x) }', "map of 2, random in [-1, 1)"),
        ("(map(int64, float) x) => (float[] y) { y = ai.onnx.ml.CastMap(x) }", "map of 8, random in [-1, 1)"),
    ],
)  # fmt: skip
def test_containers_are_filled(tmp_path, text, fill):
    assert fills(runnable_inputs(write(tmp_path, text))) == {"x": fill}


def test_a_sparse_input_is_refused(tmp_path):
    path = write(tmp_path, "(sparse_tensor(float[2, 2]) x) => (float[] y) { y = Identity(x) }")
    with pytest.raises(InputError, match="'x' has a sparse tensor type"):
        inputs_for(path)


def test_weights_listed_as_inputs_are_left_alone(tmp_path):
    text = "(float[2, 6] x, int64[2] s) => (float[] y) { y = Reshape(x, s) }"
    path = write(tmp_path, text, s=[3, 4])
    assert list(runnable_inputs(path).values) == ["x"]
    with pytest.raises(InputError, match="'s' is a stored weight"):
        inputs_for(path, fill0=("s",))


def test_values_depend_on_the_seed_and_not_on_other_inputs(tmp_path):
    path = write(tmp_path, two_tables())
    plain, filled, seeded = (inputs_for(path, **s) for s in ({}, {"fill1": ("ids",)}, {"seed": 1}))
    assert (filled.values["ids"] == 1).all()
    assert np.array_equal(plain.values["kinds"], filled.values["kinds"])
    assert not np.array_equal(plain.values["kinds"], seeded.values["kinds"])


def test_a_fill_that_is_out_of_range_is_refused(tmp_path):
    text = "(int64[4] i) => (float[] y) { [lookup] y = Gather(t, i) }"
    with pytest.raises(InputError, match="holds 1, but Gather 'lookup' takes indices below 1"):
        inputs_for(write(tmp_path, text, t=(1, 3)), fill1=("i",))


def test_a_large_input_is_filled_to_its_end(tmp_path):
    path = write(tmp_path, "(float[N, 1000000] x) => (float[] y) { y = Relu(x) }")
    rows = inputs_for(path, batch=9).values["x"]
    assert np.abs(rows).max() <= 1
    assert np.allclose(rows.std(axis=1), 3**-0.5, atol=0.01)
    assert len(set(rows[:, 0])) == 9


@pytest.mark.parametrize(
    ("kind", "body", "values"),
    [
        ("string", 'ai.onnx.ml.OneHotEncoder<cats_strings = ["x", "y"], zeros = 0>(a)', {"x", "y"}),
        ("int64", "ai.onnx.ml.OneHotEncoder<cats_int64s = [3, 5], zeros = 0>(a)", {3, 5}),
        ("float", "ai.onnx.ml.OneHotEncoder<cats_int64s = [3, 5], zeros = 0>(a)", {3, 5}),
        (
            "string",
            'ai.onnx.ml.LabelEncoder<keys_strings = ["x"], values_floats = [4.0]>(a)',
            {"x"},
        ),
        ("string", "Cast<to = 1>(a)", set("0123456789")),
        ("string", "Constant<value_float = 1.0>() z = CastLike(a, y)", set("0123456789")),
    ],
)
def test_columns_of_a_table_hold_what_their_encoder_takes(tmp_path, kind, body, values):
    text = f"({kind}[N, 1] x) => (float[] y) {{ a = Transpose(x) y = {body} }}"
    assert set(runnable_inputs(write(tmp_path, text), batch=200).values["x"].flat) == values
