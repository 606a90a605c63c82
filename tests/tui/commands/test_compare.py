import csv
import json
import sys

import pytest

from onnxtop.profiler.formats.snapshot.writing import save_snapshot_as
from onnxtop.tui.cli import main
from tests.support import frames
from tests.support.cli import onnxtop
from tests.support.reports import footer


@pytest.fixture
def folders(tmp_path):
    for side in ("old", "new"):
        (tmp_path / side).mkdir()
    return tmp_path / "old", tmp_path / "new"


def add(folders, name, *texts):
    for folder, text in zip(folders, texts, strict=True):
        if text is not None:
            (folder / name).write_text(text)


def marks(*arguments):
    done = onnxtop("compare", *arguments, "--json")
    return done.returncode, {row["test"]: row["mark"] for row in json.loads(done.stdout)["tests"]}


def test_the_marks_of_a_real_ci_table(folders, public_data):
    rows = list(csv.DictReader((public_data / "ci-table-2671.csv").read_text().splitlines()))
    for row in rows:
        texts = (footer(float(row[side]), int(row["batch"])) for side in ("rate_old", "rate_new"))
        add(folders, f"{row['test']}.txt", *texts)
    assert marks(*folders) == (1, {row["test"]: row["mark"] for row in rows})


def test_two_files_give_markdown_when_piped(folders):
    add(folders, "net.txt", footer(100), footer(110))
    done = onnxtop("compare", *(folder / "net.txt" for folder in folders))
    assert done.returncode == 0
    assert "| net | 1 | 110.00 | 100.00 | 10.00% | :high_brightness: |" in done.stdout


def test_folders_pair_by_name(folders):
    old, new = folders
    save_snapshot_as(frames.gpu_frame(), old / "v1.5.txt")
    save_snapshot_as(frames.gpu_frame(), new / "v1.5.txt").unlink()
    add(folders, "crashed.log", footer(100), "Running performance report ...\nAborted\n")
    add(folders, "added.txt", None, footer(100))
    add(folders, "two.out", footer(100) + footer(50), footer(100))
    add(folders, "README.md", "notes", "notes")
    add(folders, ".hidden.txt", "x", None)
    (new / "superseded").mkdir()
    assert marks(old, new) == (
        1,
        {
            "added": "missing",
            "crashed": "missing",
            "two (1)": "ok",
            "two (2)": "missing",
            "v1.5": "ok",
        },
    )


def test_thresholds_overall_and_for_one_test(folders):
    for name in ("a=b.txt", "c.txt"):
        add(folders, name, footer(100), footer(96))
    assert marks(*folders, "--threshold", "5%") == (0, {"a=b": "ok", "c": "ok"})
    per_test = ["--threshold", "a=b=1", "--threshold", "5"]
    assert marks(*folders, *per_test) == (1, {"a=b": "slower", "c": "ok"})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["old", "new", "--threshold", "nan"], "not a percentage"),
        (["old", "new", "--threshold", "nett=5"], "no test is named 'nett'; choose from 'net'"),
        (["old", "new/net.txt"], "two files or two folders"),
        (["old", "absent"], "cannot read absent"),
        ([".", "."], "holds a report"),
    ],
)
def test_refusals(folders, tmp_path, arguments, cause):
    add(folders, "net.txt", footer(100), footer(100))
    done = onnxtop("compare", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_terminal_gets_colours_and_words(folders, capsys, monkeypatch):
    for folder, total_ms in zip(folders, (11.07, 12.5), strict=True):
        save_snapshot_as(frames.gpu_frame(total_ms), folder / "[red]:x:\x1b.txt")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert main(["compare", *map(str, folders)]) == 1
    text = capsys.readouterr().out
    assert all(part in text for part in ("[red]:x:\\x1b", "\x1b[1;31mslower", "+962 µs"))
    main(["compare", *map(str, folders), "--markdown"])
    assert capsys.readouterr().out.startswith("| Test |")
