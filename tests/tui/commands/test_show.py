import json

import pytest

from onnxtop.profiler.formats.report.writing import write_report
from onnxtop.profiler.formats.snapshot.writing import save_snapshot, snapshot_json
from onnxtop.tui import launch
from onnxtop.tui.cli import main
from onnxtop.tui.commands import show
from tests.support import frames
from tests.support.cli import onnxtop
from tests.support.reports import CURRENT, FOOTER, SUMMARY, UNITS_IN_LABELS, WITH_CHATTER


def test_a_log_on_stdin_gives_its_reports():
    done = onnxtop("show", "-", input=WITH_CHATTER * 2)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{CURRENT}\n{CURRENT}", "")


def test_units_in_labels():
    assert onnxtop("show", "-", "--units-in-labels", input=FOOTER).stdout == UNITS_IN_LABELS


def test_json_has_an_object_for_each_report_and_can_be_read_again():
    text = onnxtop("show", "-", "--json", input=FOOTER + SUMMARY).stdout
    first, second = json.loads(text)
    assert (first["batch_size"], first["rate"], first["total_time_ms"]) == (16, 6820.61, 2.34583)
    assert (second["rate"], second["frame"], len(second["summary"])) == (None, None, 4)
    assert onnxtop("show", "-", input=text).stdout == f"{FOOTER}\n{SUMMARY}"


def test_a_snapshot(tmp_path):
    frame = frames.gpu_frame()
    path = save_snapshot(frame, tmp_path)
    assert json.loads(onnxtop("show", path, "--json").stdout) == [json.loads(snapshot_json(frame))]
    assert onnxtop("show", path, "--detailed").stdout == write_report(frame, detailed=True)


def test_a_cut_figure_is_told():
    done = onnxtop("show", "-", input=FOOTER[:50])
    assert (done.returncode, done.stdout) == (0, "Batch size: 16\nRate: 6820.61 inferences/sec\n")
    done = onnxtop("show", "-", input=FOOTER[:60])
    assert "cut off or unreadable, and is left out: 'Total time: 2.34'" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.txt"], "cannot read absent.txt: No such file"),
        (["."], "Is a directory"),
        (["-", "--detailed"], "needs the shapes in a snapshot's JSON"),
    ],
)
def test_refusals(arguments, cause):
    done = onnxtop("show", *arguments, input=FOOTER)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_terminal_gets_the_panes(tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr(show, "has_terminal", lambda: True)
    monkeypatch.setattr(launch, "run_screen", lambda session, **_: shown.append(session) or 0)
    saved = save_snapshot(frames.gpu_frame(), tmp_path)
    assert main(["show", str(saved), "--snapshot-dir", str(tmp_path)]) == 0
    assert (shown[0].frames, shown[0].snapshot_dir) == ([frames.gpu_frame()], tmp_path)


def test_a_note_is_not_lost_behind_the_screen(tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr(show, "has_terminal", lambda: True)
    monkeypatch.setattr(launch, "run_screen", lambda _, news, **__: shown.append(news) or 0)
    (tmp_path / "a.txt").write_text(FOOTER.replace("size: 16", "size: 1k"))
    assert main(["show", str(tmp_path / "a.txt")]) == 0
    assert shown[0].endswith("is left out: 'Batch size: 1k'")


def test_text_needs_neither_the_screen_nor_a_runtime():
    done = onnxtop("show", "-", input=FOOTER, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "msgspec" in imported
    assert not imported & {"textual", "onnx", "onnxruntime", "numpy"}
