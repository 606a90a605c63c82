import csv
import os
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.record_file import COLUMNS, RecordFile
from tests.support.entries import after, entry_of
from tests.support.frames import cpu_frame
from tests.support.generation_frames import generation_frame

ENTRY = entry_of(after(10), name="gpu01:0")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.csv"


def record(path, *entries):
    with closing(RecordFile(path)) as file:
        file.add(1_790_000_000.0, entries)
        with path.open(encoding="utf-8-sig", newline="") as written:  # before it is closed
            return list(csv.DictReader(written))


def test_a_row_for_each_run_and_phase(path):
    rows = record(path, ENTRY, entry_of(generation_frame(), name="gpu01:1"))
    assert [(row["source"], row["phase"]) for row in rows] == [
        ("gpu01:0", ""),
        ("gpu01:1", "prefill"),
        ("gpu01:1", "decode"),
    ]
    expected = {
        "time": "2026-09-21T14:13:20.000+00:00",
        "inferences_total": "640",
        "power_w": "569.0",
        "throttled": "0",
        "events": "start",
        "device": "NVIDIA H100 80GB HBM3 #0",
        "batch": "64",
    }
    assert rows[0].items() >= expected.items()


def test_what_was_not_measured_is_an_empty_cell(path):
    (row,) = record(path, entry_of(cpu_frame()))
    assert (row["power_w"], row["throttled"], row["busy_percent"]) == ("", "", "87.0")


@pytest.mark.parametrize("name", ["=1+1", "+x", "-x", "@seq=16", "007", "1e5", "3-4", " =x"])
def test_a_name_stays_text_in_a_spreadsheet(path, name):
    entry = ENTRY._replace(source=name, facts={"model": name}, phases={name: {}})
    (row,) = record(path, entry)
    assert row["source"] == row["phase"] == row["model"] == f"'{name}"


@given(name=st.text(st.characters()))
def test_any_name_keeps_to_its_cell_and_line(path, name):
    path.unlink(missing_ok=True)
    (row,) = record(path, ENTRY._replace(source=name))
    assert (list(row), row["batch"]) == (list(COLUMNS), "64")
    assert len(path.read_text(encoding="utf-8").splitlines()) == 2


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: data,
        lambda data: data[:-20],
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"time,source", b'"time","source"'),
    ],
    ids=["whole", "cut short", "by a spreadsheet", "quoted"],
)
def test_a_later_run_appends(path, resave):
    (first,) = record(path, ENTRY)
    path.write_bytes(before := resave(path.read_bytes()))
    assert record(path, ENTRY)[1:] == [first]
    assert path.read_bytes().startswith(before)


def test_it_keeps_to_the_columns_that_the_file_has(path):
    path.write_text("source,remark,time,phase,power_w\n")
    (row,) = record(path, ENTRY)
    assert (row["source"], row["remark"], row["power_w"]) == ("gpu01:0", "", "569.0")


@pytest.mark.parametrize(
    "content", [b"a,b\n1,2\n", b"\x08\x09\x12\0", "time,source,phase\n".encode("utf-16")]
)
def test_another_file_is_left_alone(path, content):
    path.write_bytes(content)
    with pytest.raises(InputError, match="something other than a record"):
        RecordFile(path)
    assert path.read_bytes() == content


def test_a_place_that_cannot_take_rows_is_named(path):
    with pytest.raises(InputError, match="No such file or directory"):
        RecordFile(path / "inside.csv")
    os.mkfifo(path)
    with pytest.raises(InputError, match="not a regular file"):
        RecordFile(path)
