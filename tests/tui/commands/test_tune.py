import itertools
import json
import shlex

import pytest

from onnxtop.profiler.monitor.jobs import NoReferenceError
from onnxtop.tui.cli import main
from tests.support.cli import onnxtop
from tests.support.interrupting import interrupt
from tests.support.scripted_gpu import Bench, bert_1, resnet_1


def test_the_table_the_drops_and_the_winners_command(monkeypatch, capsys):
    Bench(monkeypatch, bert_1)
    assert main(["tune", "my model.onnx", "--budget", "75"]) == 0
    _, _, headings, first, *_, dropped, winner, command = capsys.readouterr().out.splitlines()
    assert headings.split()[:3] == ["Settings", "Rate", "Gain"]
    assert first.startswith("CUDA graph with fixed shapes")
    assert all(cell in first for cell in ("/s", "2.0", " ms", " mJ", "2.60 GiB", "passed"))
    assert dropped == "Dropped CUDA graph: graph capture is refused: some nodes stay on the CPU"
    assert winner.startswith("Winner: CUDA graph with fixed shapes, 2.0")
    assert command == (
        "onnxtop perf 'my model.onnx' --provider cuda "
        "--provider-option enable_cuda_graph=1 --fixed-shapes"
    )


def test_a_gain_within_the_noise_leaves_the_baseline(monkeypatch, capsys):
    drifting_ms = itertools.cycle([2.0, 2.2, 1.9])
    Bench(monkeypatch, lambda on: 1.85 if "graph" in on else next(drifting_ms))
    assert main(["tune", "m.onnx", "--budget", "60"]) == 0
    *_, conclusion, command = capsys.readouterr().out.splitlines()
    assert conclusion.startswith("No win: CUDA graph")
    assert "within the noise" in conclusion
    assert command == "onnxtop perf m.onnx --provider cuda"


def test_the_outcome_does_not_deny_a_gain_that_the_table_shows(monkeypatch, capsys):
    Bench(monkeypatch, lambda on: 1.97 if on else 2.0)
    assert main(["tune", "m.onnx", "--budget", "60"]) == 0
    *table, conclusion, _ = capsys.readouterr().out.splitlines()
    assert any("1.02x" in row for row in table)
    assert conclusion.endswith("beats the baseline by 2% for each setting.")


def test_settings_that_are_all_inaccurate_fail(monkeypatch, capsys):
    Bench(monkeypatch, resnet_1, verdict=lambda on: "failed")
    assert main(["tune", "m.onnx", "--json"]) == 1
    found = json.loads(capsys.readouterr().out)
    assert (found["winner"], found["baseline"]["verify"]) == (None, "failed")
    assert all(each["cause"].startswith("failed verify") for each in found["dropped"])


def test_a_model_that_the_cpu_cannot_run_is_tuned_at_its_own_precision(monkeypatch, capsys):
    def verdict(on):
        raise NoReferenceError("no kernel on the CPU")

    Bench(monkeypatch, resnet_1, verdict=verdict)
    assert main(["tune", "m.onnx", "--allow-lower-precision"]) == 0
    *_, warning, winner, command = capsys.readouterr().out.splitlines()
    label = "CUDA graph + NHWC with fused bias"
    assert warning == f"Verify of {label}: INCONCLUSIVE: no kernel on the CPU"
    assert winner.startswith(f"Winner: {label},")
    assert "--fp16" not in command


def test_an_interrupt_prints_what_is_known_and_its_commands_run():
    flags = ("--provider", "cpu", "--batches", "2,3", "--json")
    found = json.loads(interrupt("tune", "sample:tiny", *flags, at="batch 3")[0])
    assert found["winner"] is None
    assert "fixed shapes" in found["not_reached"]
    swept = next(each for each in found["candidates"] if each["name"] == "batch 2")
    assert swept["rate"] * swept["latency_ms"] / 1000 > 1.99
    assert swept["memory_bytes"] > 0

    repeated = onnxtop(*shlex.split(swept["command"])[1:], "-n", 3, "--tracer", "none")
    assert "Batch size: 2\n" in repeated.stdout


def test_a_baseline_that_cannot_run_is_an_error(tmp_path):
    done = onnxtop("tune", tmp_path / "absent.onnx")
    assert (done.returncode, done.stdout) == (2, "")
    assert "no such file" in done.stderr


@pytest.mark.parametrize(
    ("flags", "outcome"),
    [
        ("1.5", "Winner within 1.500 ms: CUDA graph with fixed shapes, 2.0"),
        ("5 --batch 64 --batches 1", "Winner within 5.000 ms: batch 1 + CUDA graph with fixed"),
        ("1", "No win: nothing that was tried has its p99 within 1.000 ms."),
    ],
)
def test_the_outcome_under_a_latency_budget(monkeypatch, capsys, flags, outcome):
    Bench(monkeypatch, bert_1)
    assert main(["tune", "m.onnx", "--latency-budget", *flags.split()]) == 0
    *table, conclusion, command = capsys.readouterr().out.splitlines()
    assert conclusion.startswith(outcome)
    assert next(row for row in table if row.startswith("baseline")).endswith("no, 0%")
    assert "--latency-budget" in command
