import json

import numpy as np
import onnx
import onnx.parser
import pytest

from onnxtop.profiler.errors import RunError
from onnxtop.profiler.monitor.jobs import Evaluation
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.workflows import verify
from tests.support import frames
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


class Runners:
    """Stands in for `evaluate` on a GPU whose outputs are 0.5% off."""

    def __init__(self, patch, stored="fp32", **setup):
        self.references = []
        self._stored, self._setup = stored, {"precision": stored} | setup
        patch.setattr(verify, "evaluate", self.evaluate)

    def evaluate(self, settings, *, optimise=True, on_stage):
        if optimise:
            return Evaluation(frames.setup("cuda", **self._setup), {"y": np.full(4, 1.005)})
        self.references.append(settings)
        return Evaluation(frames.setup("cpu", precision=self._stored), {"y": np.ones(4)})


@pytest.mark.parametrize(
    ("setup", "precision", "status"),
    [
        ({"tf32": False}, "fp32", "failed"),
        ({"tf32": True}, "tf32", "passed"),
        ({"precision": "fp16+fp8"}, "fp8", "passed"),
        ({"stored": "int8", "precision": "fp16"}, "int8", "passed"),
    ],
)
def test_the_tolerance_fits_what_really_ran(monkeypatch, setup, precision, status):
    Runners(monkeypatch, **setup)
    verdict = verify.Verifier().verify(RunSettings(model="m"), print)
    assert (verdict.precision, verdict.status) == (precision, status)


def test_the_reference_keeps_the_inputs_alone_and_runs_once_for_each_batch(monkeypatch):
    runners = Runners(monkeypatch)
    plain = RunSettings(model="m", provider="cpu", seed=7, dim_params={"seq": 9}, fill1=("mask",))
    tuned = plain.changed(provider="cuda", device=3, fp16=True, provider_options={"a": "1"})
    verifier = verify.Verifier()
    for settings in (tuned, tuned.changed(fixed_shapes=True), tuned.changed(batch=8)):
        verifier.verify(settings, print)
    assert runners.references == [plain, plain.changed(batch=8)]


def test_a_reference_that_cannot_run_is_named_as_the_cause(monkeypatch):
    def evaluate(settings, *, optimise=True, on_stage):
        if not optimise:
            raise RunError("no kernel for Attention")
        return Evaluation(frames.setup(), {})

    monkeypatch.setattr(verify, "evaluate", evaluate)
    with pytest.raises(RunError, match="the reference run on the CPU failed: no kernel"):
        verify.Verifier().verify(RunSettings(model="m"), print)
