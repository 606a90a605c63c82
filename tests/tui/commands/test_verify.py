import json

import onnx
import onnx.parser
import pytest

from tests.support.cli import onnxtop


@pytest.fixture
def model(tmp_path):
    def save(graph):
        path = tmp_path / "model.onnx"
        onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> {graph}'), path)
        return path

    return save


def test_fp16_passes_its_own_tolerance_and_fails_a_tighter_one():
    passed = onnxtop("verify", "sample:tiny", "--provider", "cpu", "--fp16", "--batch", 3)
    assert passed.returncode == 0
    verdict, worst, count = passed.stdout.splitlines()
    assert verdict == "PASSED: CPU meets tolerance"
    assert worst.startswith("Worst output: 'probabilities', error ")
    assert count == "Outputs within tolerance: 1 of 1 (tolerance 0.02, for fp16)"

    failed = onnxtop("verify", "sample:tiny", "--provider", "cpu", "--fp16", "--tolerance", "1e-7")
    assert failed.returncode == 1
    assert failed.stdout.startswith("FAILED: CPU is not within tolerance\n")


def test_one_ruined_output_among_several_fails_and_comes_first(model):
    # fp16 cannot tell 3000.9 from 3000.
    path = model("""g (float[2, 4] x) => (float[2, 4] a, float[2, 4] ruined, int64[2, 1] label)
        <float[4] up = {3000.9, 3000.9, 3000.9, 3000.9}, float[4] down = {3000, 3000, 3000, 3000}> {
        a = Tanh(x)
        high = Add(x, up)
        ruined = Sub(high, down)
        label = ArgMax<axis = 1>(x)
    }""")
    done = onnxtop("verify", path, "--provider", "cpu", "--fp16", "--json")
    verdict = json.loads(done.stdout)
    assert (done.returncode, verdict["status"], verdict["precision"]) == (1, "failed", "fp16")
    outputs = [(output["name"], output["passed"]) for output in verdict["outputs"]]
    assert outputs == [("ruined", False), ("a", True), ("label", True)]


def test_strings_bools_sequences_and_empty_outputs_are_compared(model):
    path = model("""g (string[3] s, float[2] x, float[0] none) =>
        (string[3] text, bool[2] flags, seq(float) parts, float[0] nothing) {
        text = Identity(s)
        flags = IsNaN(x)
        parts = SequenceConstruct(x, x)
        nothing = Relu(none)
    }""")
    done = onnxtop("verify", path, "--provider", "cpu")
    assert done.returncode == 0
    assert "Output 'nothing', error 0: empty" in done.stdout
    assert "within tolerance: 5 of 5" in done.stdout


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = RandomNormalLike(x)", "the model is random by itself"),
        ("zero = Sub(x, x) y = Div(zero, zero)", "every output is empty, zero, NaN or infinite"),
    ],
)
def test_a_comparison_that_shows_nothing_does_not_pass(model, body, cause):
    done = onnxtop("verify", model(f"g (float[64] x) => (float[64] y) {{ {body} }}"))
    assert done.returncode == 1
    assert done.stdout.startswith(f"INCONCLUSIVE: {cause}")


@pytest.mark.parametrize("tolerance", ["-1", "1", "nan", "tight"])
def test_a_tolerance_that_cannot_judge_is_refused(tolerance):
    done = onnxtop("verify", "sample:tiny", "--tolerance", tolerance)
    assert (done.returncode, "--tolerance" in done.stderr) == (2, True)


def test_without_another_model_it_says_that_only_arithmetic_was_checked():
    alone = onnxtop("verify", "sample:tiny")
    assert "only the provider's arithmetic was checked" in alone.stderr
    against = onnxtop("verify", "sample:tiny", "--against", "sample:tiny")
    assert against.stdout.startswith("PASSED: CPU meets tolerance against tiny.onnx\n")
    assert "arithmetic" not in against.stderr


@pytest.mark.parametrize(("name", "said"), [("absent.onnx", "absent.onnx"), ("", "is empty")])
def test_a_reference_that_is_not_there_is_bad_input(name, said):
    done = onnxtop("verify", "sample:tiny", "--against", name)
    assert (done.returncode, said in done.stderr) == (2, True)


def test_layers_are_bars_above_the_verdict_and_a_list_in_json(model):
    path = model("""g (float[2, 4] x) => (float[2, 4] y)
        <float up = {3000.9}, float down = {3000}> {
        [fine] a = Tanh(x)  [up] b = Add(a, up)  [cancels] c = Sub(b, down)  [last] y = Neg(c)
    }""")
    heading, fine, _, cancels, _, _, worst, verdict, *_ = onnxtop(
        "verify", path, "--fp16", "--layers"
    ).stdout.splitlines()
    assert heading.split() == ["SQNR", "Cosine", "Node"]
    assert fine.count("#") > 15 > 5 > cancels.count("#")
    assert (cancels.split()[-1], worst) == (">cancels", "Worst layer: cancels")
    assert verdict.startswith("FAILED")

    found = json.loads(onnxtop("verify", path, "--fp16", "--layers", "--json").stdout)
    assert [layer["node"] for layer in found["layers"]] == ["fine", "up", "cancels", "last"]
    assert (found["worst_layer"], found["first_nan"]) == ("cancels", None)
    assert found["layers"][0]["sqnr_db"] > 60
    assert found["layers"][0]["cosine"] == pytest.approx(1)
