# ruff: noqa: E501 (a table of cases reads best with one to a line)
import pytest

from onnxtop.profiler.errors import InputError, RunError
from onnxtop.profiler.model.graph.model_file import read_model
from onnxtop.profiler.runner.session.failures import explain_load_failure, explain_run_failure
from tests.support.graphs import inputs_for, session, two_tables, write

RELU = "(float[1] x) => (float[1] y) { y = Relu(x) }"


def message_of(action):
    try:
        action()
    except Exception as error:
        return str(error)
    pytest.fail("ONNX Runtime did not fail")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (RELU, {"ir_version": 99}, r"model\.onnx has IR version 99, and this ONNX Runtime reads up to \d+"),
        (RELU, {"opset": 99}, r"uses opset 99 of ai\.onnx, and this ONNX Runtime has up to \d+"),
        (RELU.replace("Relu", "local.Mine"), {}, "local:Mine.*--custom-op-library"),
        (RELU.replace("Relu(x)", "Relu(other)"), {}, "cannot load model.onnx: .*'other' is not a graph input"),
    ],
)  # fmt: skip
def test_a_model_that_cannot_load_gets_one_line(tmp_path, text, options, expected):
    path = write(tmp_path, text, **options)
    error = explain_load_failure(read_model(path), message_of(lambda: session(path)))
    with pytest.raises(InputError, match=expected):
        raise error
    assert not any(noise in str(error) for noise in ("\n", "ONNXRuntimeError", ".cc:"))


def test_a_refused_graph_capture_names_the_remedy(tmp_path):
    message = "This session cannot use the graph capture feature as requested by the user"
    with pytest.raises(RunError, match=r"cannot be captured as a graph.*--fixed-shapes"):
        raise explain_load_failure(read_model(write(tmp_path, RELU)), message)


def test_a_tensor_too_large_for_the_gpus_library_blames_the_batch(tmp_path):
    path = write(tmp_path, "(float[N, 4] x) => (float[] y) { [r] y = Relu(x) }")
    message = (
        "Non-zero status code returned while running Relu node. Name:'r' Status Message: "
        "CUDNN failure 3000: CUDNN_STATUS_NOT_SUPPORTED ; GPU=0 ; hostname=node7 ; line=82"
    )
    lines = str(explain_run_failure(read_model(path), inputs_for(path, batch=9), message)).split(
        "\n"
    )
    assert lines[0].endswith("'r': CUDNN failure 3000: CUDNN_STATUS_NOT_SUPPORTED")
    assert lines[-1] == "Try a smaller --batch"


def test_a_failed_run_names_the_node_the_input_and_the_flags(tmp_path):
    text = """(float[2] other, float[N, L] x) => (float[] y, float[2] z) {
        z = Relu(other) r = Relu(x) [fold] y = Reshape(r, s) }"""
    path = write(tmp_path, text, s=[7, 7])
    inputs = inputs_for(path, dim_params={"L": 5})
    message = message_of(lambda: session(path).run(None, inputs.values))
    cause, culprit, remedy = str(explain_run_failure(read_model(path), inputs, message)).split("\n")
    assert cause.startswith(
        "model.onnx failed at Reshape 'fold': The input tensor cannot be reshaped"
    )
    assert culprit == "  input 'x' was float32 [1, 5], random in [-1, 1)"
    assert all(flag in remedy for flag in ("--input-dim @x", "--fill0 x", "--load-arg @x"))


@pytest.mark.parametrize(
    ("inputs", "body", "culprit"),
    [
        ("float[S, 1, 2] x, float[L, 1, 2] h0", "y = RNN<hidden_size = 2>(x, w, w, , , h0)", "h0"),
        ("float[S, 1, 2] x, float[L, 1, 2] h0", "h = Tanh(h0) y = RNN<hidden_size = 2>(x, w, w, , , h)", "h0"),
        ("float[S, 1, L] x, float[1, 1, 2] h0", "y = RNN<hidden_size = 2>(x, w, w, , , h0)", "x"),
        ("float[2] x, float[L] bias", "y = Add(x, bias)", "bias"),
    ],
)  # fmt: skip
def test_the_remedy_is_for_the_input_at_fault(tmp_path, inputs, body, culprit):
    path = write(tmp_path, f"({inputs}) => (float[] y) {{ {body} }}", w=(1, 2, 2))
    fed = inputs_for(path, dim_params={"L": 7})
    message = message_of(lambda: session(path).run(None, fed.values))
    lines = str(explain_run_failure(read_model(path), fed, message)).split("\n")
    assert lines[1].startswith(f"  input {culprit!r}")
    assert f"--input-dim @{culprit} " in lines[-1]


def remedy_for(path, **settings):
    inputs = inputs_for(path, **settings)
    message = message_of(lambda: session(path).run(None, inputs.values))
    return str(explain_run_failure(read_model(path), inputs, message)).split("\n")[-1]


@pytest.mark.parametrize(("limit", "is_empty"), [(9.0, True), (0.0, False)])
@pytest.mark.parametrize(("last", "operand"), [("Reshape", [7, 1009]), ("Gather", [2000])])
def test_a_tensor_that_the_values_left_empty_calls_for_real_data(
    tmp_path, limit, is_empty, last, operand
):
    text = f"""(float[64] x) => (float[] y) <float limit = {{{limit}}}, int64[1] flat = {{-1}}> {{
        r = Reshape(x, flat) high = Greater(r, limit) [keep] found = Compress(r, high)
        y = {last}(found, operand) }}"""
    remedy = remedy_for(write(tmp_path, text, operand=operand))
    assert remedy.startswith("Generated values left a tensor empty: Compress 'keep'") == is_empty
    assert ("--fill0" in remedy) != is_empty


def test_a_batch_that_the_graph_cannot_take_is_named(tmp_path):
    path = write(tmp_path, "(float[N, 4] x) => (float[] y) { y = Reshape(x, s) }", s=[6, 2, 2])
    assert remedy_for(path, batch=4).endswith("run it with --batch 6")


def test_a_lack_of_memory_points_to_the_batch(tmp_path):
    path = write(tmp_path, two_tables())
    message = (
        "[ONNXRuntimeError] : 6 : RUNTIME_EXCEPTION : Non-zero status code returned while running "
        "Gather node. Name:'lookup' Status Message: /src/core/framework/bfc_arena.cc:376 void* "
        "onnxruntime::BFCArena::AllocateRawInternal(size_t, bool) Failed to allocate memory for "
        "requested buffer of size 99"
    )
    error = explain_run_failure(read_model(path), inputs_for(path, batch=8), message)
    assert isinstance(error, RunError)
    assert str(error) == (
        "out of memory at Gather 'lookup' with a batch of 8: Failed to allocate memory for "
        "requested buffer of size 99. Lower --batch, --dim-param or --input-dim"
    )


def test_a_thread_that_cannot_start_is_not_blamed_on_the_inputs(tmp_path):
    path = write(tmp_path, RELU)
    error = explain_run_failure(read_model(path), inputs_for(path), "can't start new thread")
    assert str(error) == "no thread can be started: check 'ulimit -v' and 'ulimit -u'"
