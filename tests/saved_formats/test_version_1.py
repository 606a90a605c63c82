"""What release 0.1.0 saved opens whole."""

import json
import os
import shutil

import msgspec
import pytest

from onnxtop.profiler.formats.opening import read_reports
from onnxtop.profiler.formats.snapshot.writing import report_object
from onnxtop.profiler.workflows.suite import running
from onnxtop.profiler.workflows.suite.file import read_suite
from onnxtop.tui.render.themes import load_themes
from onnxtop.tui.state.preferences import recent_models, remembered_theme
from tests.saved_formats.documents import FULL_SNAPSHOT, SMALL_SNAPSHOT, VERSION_1, leaves


def as_json(value):
    return json.loads(msgspec.json.encode(value))


@pytest.mark.parametrize("suffix", [".txt", ".json"])
@pytest.mark.parametrize("snapshot", [FULL_SNAPSHOT, SMALL_SNAPSHOT], ids=["full", "small"])
def test_a_snapshot(snapshot, suffix):
    ((report, frame, *_),) = read_reports(snapshot.with_suffix(suffix), note=pytest.fail)
    saved = leaves(json.loads(snapshot.read_text()))
    assert saved.items() <= leaves(as_json(report_object(report, frame))).items()


def test_a_snapshot_gives_the_command_that_made_it():
    ((_, frame, *_),) = read_reports(SMALL_SNAPSHOT)
    assert frame.settings.command_line() == "onnxtop net.onnx --batch 2 --input-dim @x 2 8 --fp16"


def test_preferences_and_themes(monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(VERSION_1 / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(VERSION_1 / "state"))
    assert recent_models() == ["sample:tiny", "hf://owner/repo/model.onnx", "/models/net.onnx"]
    colors = load_themes().colors[remembered_theme()]
    assert colors.items() >= {
        ("background", "#fafafb"), ("text", "#112233"), ("muted", "bright_black"),
        ("border", "#414651"), ("selection", "#e2e4e9"), ("accent", "blue"), ("kernel", "#56c8bd"),
        ("copy", "#c49bf3"), ("overhead", "default"), ("power", "#f0a869"), ("good", "green"),
        ("warning", "#ecc768"), ("bad", "bright_red"),
    }  # fmt: skip


@pytest.fixture
def suite_folder(tmp_path):
    """The suite, its results and the files that it names, as they were in the folder /suite."""
    shutil.copytree(VERSION_1, tmp_path, dirs_exist_ok=True)
    for file in (tmp_path / "suite-as-read.json", *tmp_path.glob("suite-results/.suite/*")):
        file.write_text(file.read_text().replace("/suite/", f"{tmp_path}/"))
    for name in ("net.onnx", "ops.so", "real.npz", "ids.npy", "table.cache"):
        (tmp_path / name).write_text(name * len(name))
        os.utime(tmp_path / name, (len(name), len(name)))
    return tmp_path


def test_a_suite(suite_folder):
    entries = read_suite(suite_folder / "suite.toml")
    read = as_json([vars(entry) | {"files": None} for entry in entries])
    saved = json.loads((suite_folder / "suite-as-read.json").read_text())
    assert leaves(saved).items() <= leaves(read).items()


def test_a_suite_resumes_from_its_results(suite_folder, monkeypatch):
    monkeypatch.setattr(
        "onnxtop.profiler.workflows.suite.results.installed_runtimes",
        lambda: {"onnxruntime-migraphx": "1.23.2"},
    )
    entry, _ = read_suite(suite_folder / "suite.toml")
    results = suite_folder / "suite-results"
    saved = json.loads((results / ".suite" / "quantised.json").read_text())
    outcome = running.Job(entry, 1, results)
    outcome.take_turn(1, pytest.fail, pytest.fail)
    assert (outcome.kept, outcome.frame.timing.rate) == (True, 2000)
    assert leaves(saved["verdict"]).items() <= leaves(as_json(outcome.verdict)).items()
