"""`verify` called without a runner, so that a test can pose as a GPU or step in between stages."""

import tempfile
from types import SimpleNamespace

import onnx
import pytest

from onnxtop.profiler.backends.cpu.provider import CpuProvider
from onnxtop.profiler.errors import RunError
from onnxtop.profiler.protocol.messages import InStage
from onnxtop.profiler.protocol.verdicts import Verify
from onnxtop.profiler.runner.verifying.verification import verify
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.stages import Stage


@pytest.fixture
def off_by(tmp_path, monkeypatch):
    """Save a product whose every value is too large by some share."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def save(error):
        path = tmp_path / f"{error}.onnx"
        text = f"""<ir_version: 9, opset_import: ["": 17]>
        g (float[8, 8] x) => (float[8, 8] y) <float gain = {{{1.0 + error}}}>
        {{ p = MatMul(x, x)  y = Mul(p, gain) }}"""
        onnx.save(onnx.parser.parse_model(text), path)
        return path

    return save


def judged(model, against, tolerance=None, on_message=lambda message: None, **options):
    messages = []
    outbox = SimpleNamespace(send=lambda each: (on_message(each), messages.append(each)))
    settings = RunSettings(model=str(model), provider="cpu", **options)
    verify(Verify(settings, tolerance, str(against)), outbox)
    verdict = messages[-1].verdict
    return verdict.status, verdict.precision, verdict.tolerance


@pytest.mark.parametrize(
    ("uses_tf32", "options", "precision", "tolerance"),
    [
        (False, {}, "fp32", 0.001),
        (True, {}, "tf32", 0.01),
        (True, {"bf16": True}, "bf16", 0.1),
        (False, {"fp8": True}, "fp8", 0.3),
        (True, {"fp8": True, "bf16": True}, "fp8", 0.3),
        (False, {"int8": True}, "int8", 0.3),
    ],
)
def test_the_providers_coarsest_arithmetic_sets_the_tolerance(
    off_by, monkeypatch, uses_tf32, options, precision, tolerance
):
    monkeypatch.setattr(CpuProvider, "uses_tf32", lambda self: uses_tf32)
    monkeypatch.setattr(CpuProvider, "features", frozenset(options))
    within, beyond = (
        judged(off_by(share * tolerance), off_by(0), **options) for share in (0.8, 1.2)
    )
    assert within == ("passed", precision, tolerance)
    assert beyond == ("failed", precision, tolerance)


def test_a_given_tolerance_is_not_widened_for_tf32(off_by, monkeypatch):
    monkeypatch.setattr(CpuProvider, "uses_tf32", lambda self: True)
    assert judged(off_by(0.005), off_by(0), tolerance=0.001) == ("failed", "tf32", 0.001)


@pytest.mark.parametrize("replaced", [0, 1], ids=["model", "reference"])
def test_a_file_that_is_replaced_meanwhile_gets_no_verdict(off_by, replaced):
    files = off_by(0.5), off_by(0)

    def export_again(message):
        if message == InStage(Stage.RUNNING_REFERENCE, None):
            off_by(0.5001).replace(files[replaced])

    with pytest.raises(RunError, match=f"{files[replaced].name} changed on disk"):
        judged(*files, on_message=export_again)
