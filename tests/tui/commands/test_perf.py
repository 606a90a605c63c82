import json
import re

import pytest

from onnxtop.tui.cli import main
from onnxtop.tui.commands import perf
from tests.support import frames
from tests.support.cli import onnxtop


def test_the_report_goes_to_stdout_and_is_the_one_that_is_saved(tmp_path):
    arguments = "perf sample:tiny -n 25 --batch 2 --save run.txt --trace trace.json"
    done = onnxtop(*arguments.split(), cwd=tmp_path)
    assert done.returncode == 0
    assert done.stdout == (tmp_path / "run.txt").read_text()
    assert "saved run.txt" in done.stderr

    saved = json.loads((tmp_path / "run.json").read_text())
    assert (saved["batch_size"], saved["frame"]["timing"]["runs"]) == (2, 25)
    (rate,) = re.findall(r"Rate: (\S+) inferences/sec", done.stdout + done.stderr)
    assert float(rate) == pytest.approx(2000 / saved["total_time_ms"], rel=1e-5)
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_json_is_one_object():
    done = onnxtop("perf", "sample:tiny", "--duration", "0.2", "--json")
    report = json.loads(done.stdout)
    assert report["format_version"] == 1
    assert report["frame"]["status"]["elapsed_s"] >= 0.19


def test_with_no_terminal_the_live_view_is_perf():
    done = onnxtop("sample:tiny")
    assert done.returncode == 0
    assert "\nBatch size: 1\nRate: " in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "name a model"),
        ("absent.onnx", "absent.onnx"),
        ("--fill1 x sample:tiny", "put it before --fill1"),
        ("sample:tiny -n 0", "'0' is not a whole number"),
        ("sample:tiny -n 1 --duration 1", "not allowed with"),
        ("sample:tiny --duration nan", "'nan' is not a time"),
        ("sample:tiny --batch -1", "--batch"),
        ("sample:tiny --fp16 --bf16", "exclude each other"),
        ("sample:tiny --input-dim x 1", "starts with @NAME"),
        ("sample:tiny --save taken.txt", "taken.txt"),
        ("sample:tiny --save a.txt --trace a.json", "one of the two files"),
        ("sample:tiny --tracer none --trace a.json", "nothing to write"),
    ],
)
def test_bad_input_gives_one_message_and_status_2(tmp_path, arguments, message):
    (tmp_path / "taken.txt").write_text("mine")
    done = onnxtop("perf", *arguments.split(), cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr.splitlines()[-1]
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("taken.txt", "mine")]


def test_with_no_onnx_runtime_the_install_command_is_given(tmp_path):
    absent = "raise ModuleNotFoundError('absent', name='onnxruntime')"
    (tmp_path / "onnxruntime.py").write_text(absent)
    done = onnxtop("perf", "sample:tiny", env={"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 3
    assert "ONNX Runtime is not installed. Install it with: pip install " in done.stderr


@pytest.mark.parametrize(
    ("taken", "saved"),
    [
        (["run.txt"], ["trace.json"]),
        (["trace.json"], ["run.json", "run.txt"]),
        (["run.json", "trace.json"], []),
    ],
)
def test_an_output_that_fails_costs_no_other(tmp_path, monkeypatch, capsys, taken, saved):
    def measure_while_the_names_are_taken(*_):
        for name in taken:
            (tmp_path / name).touch()
        return frames.gpu_frame()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(perf, "_measure", measure_while_the_names_are_taken)
    assert main(["perf", "sample:tiny", "--save", "run.txt", "--trace", "trace.json"]) == 2
    printed = capsys.readouterr()
    assert "\nRate: " in printed.out
    assert re.findall(r"cannot save (\S+):", printed.err) == taken
    assert sorted(path.name for path in tmp_path.iterdir() if path.stat().st_size) == saved


@pytest.mark.parametrize(
    ("budget", "share", "line"),
    [("60000", 1, "100% of runs within 60.00 s"), ("0.001", 0, "0% of runs within 1.00 us")],
)
def test_a_latency_budget_gives_the_share_of_runs_within_it(tmp_path, budget, share, line):
    flags = ("--provider", "cpu", "--tracer", "none", "-n", 5, "--latency-budget", budget)
    done = onnxtop("perf", "sample:tiny", *flags, "--save", tmp_path / "s.txt")
    assert f"\nBudget: {line}\n" in done.stdout
    [saved] = json.loads(onnxtop("show", tmp_path / "s.txt", "--json").stdout)
    load = {"concurrency": 1, "offered_rate": None, "backlog": 0, "within_budget": share}
    assert saved["load"].items() >= load.items()
