import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.analysis.compare import compare
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats import ci_table
from onnxtop.profiler.formats.opening import read_frames
from onnxtop.profiler.formats.report.writing import write_report
from onnxtop.profiler.formats.snapshot.reading import decode_snapshots
from onnxtop.profiler.formats.snapshot.writing import (
    check_can_save,
    save_snapshot,
    save_snapshot_as,
    snapshot_object,
    snapshot_paths,
)
from tests.saved_formats.documents import SMALL_SNAPSHOT, edited, places
from tests.support import frames


@pytest.mark.parametrize(
    "build",
    [
        frames.gpu_frame,
        frames.fused_frame,
        frames.cpu_frame,
        frames.untraced_frame,
        frames.failed_frame,
        frames.starting_frame,
    ],
)
def test_either_file_gives_the_whole_frame_back(tmp_path, build):
    path = save_snapshot(build(), tmp_path)
    assert path.read_text() == write_report(build())
    assert read_frames(path) == read_frames(path.with_suffix(".json")) == [build()]


def test_the_keys_that_scripts_read():
    fields = snapshot_object(frames.gpu_frame())
    assert (fields["format_version"], fields["batch_size"]) == (1, 64)
    assert (fields["rate"], fields["total_time_ms"]) == (64_000 / 11.07, 11.07)
    assert (fields["summary"][0]["name"], fields["summary"][0]["count"]) == ("Conv", 48)


def test_saves_at_one_moment_each_get_a_name(tmp_path):
    frame = frames.untraced_frame()
    with ThreadPoolExecutor(6) as pool:
        paths = set(pool.map(lambda _: save_snapshot(frame, tmp_path / "new"), range(6)))
    assert len(paths) == 6
    assert set((tmp_path / "new").iterdir()) == {p for path in paths for p in snapshot_paths(path)}


@pytest.mark.parametrize("name", ["../../x.onnx", "-rf", "\x1b[2J\udcff", "é" * 500, ""])
def test_any_model_name_gives_a_plain_file_name(tmp_path, name):
    frame = frames.untraced_frame(setup=frames.setup(model_name=name))
    path = save_snapshot(frame, tmp_path)
    assert (path.parent, path.name.isascii(), path.name[0].isalnum()) == (tmp_path, True, True)
    assert read_frames(path) == [frame]


@pytest.mark.parametrize(
    ("given_name", "names"),
    [
        ("a.txt", ["a.json", "a.txt"]),
        ("a.json", ["a.json", "a.txt"]),
        ("a.log", ["a.json", "a.log"]),
        ("v1.5", ["v1.5", "v1.5.json"]),
    ],
)
def test_names(tmp_path, given_name, names):
    check_can_save(tmp_path / given_name)
    path = save_snapshot_as(frames.untraced_frame(), tmp_path / given_name, units_in_labels=True)
    assert sorted(each.name for each in tmp_path.iterdir()) == names
    assert read_frames(path) == [frames.untraced_frame()]


def test_a_taken_json_name_refuses_the_snapshot(tmp_path):
    (tmp_path / "a.json").write_text("mine")
    with pytest.raises(InputError, match=r"a\.json: it exists"):
        check_can_save(tmp_path / "a.txt")
    with pytest.raises(InputError, match="it is not a folder"):
        save_snapshot(frames.untraced_frame(), tmp_path / "a.json")


def test_a_reading_that_is_not_a_number_does_not_cost_the_snapshot(tmp_path):
    frame = frames.gpu_frame(sensors=frames.gpu_sensors(mean_power_w=math.nan))
    (opened,) = read_frames(save_snapshot(frame, tmp_path))
    assert (opened.sensors.mean_power_w, opened.profile) == (None, frame.profile)


PROFILE = ("frame", "profile")


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (("format_version",), 2, "format version 2, .* upgrade onnxtop"),
        (("format_version",), True, "no valid format_version"),
        (("rate",), math.nan, r"`\$.rate` cannot be nan"),
        (("rate",), 5.0, "has been edited"),
        (("total_time_ms",), 0, "cannot be 0"),
        (("batch_size",), "2", r"Expected `int \| null`, got `str` - at `\$.batch_size`"),
        (("frame", "taken_at"), 1e18, "not a date"),
        ((*PROFILE, "kernel_ms"), math.inf, "kernel_ms` cannot be inf"),
        ((*PROFILE, "kernel_ms"), -1, "kernel_ms` cannot be -1"),
        ((*PROFILE, "timeline", 0, 3), 9, "instruction that is not there"),
        ((*PROFILE, "timeline", 0, 4), -1, "kernel that is not there"),
        ((*PROFILE, "instructions", 0, "samples_ms"), [1.0], "number of samples"),
        ((*PROFILE, "instructions", 0, "name"), "/Det", "same name"),
        (("extra",), json.loads("[" * 50 + "]" * 50), "nested more than 32"),
    ],
)
def test_edits_are_refused_with_the_cause(path, value, cause):
    with pytest.raises(InputError, match=cause):
        decode_snapshots(edited(path, value), "x.json", print)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[" * 200_000, "nested"),
        ('{"format_version": 1, "rate": ' + "9" * 9000 + "}", "thousands of digits"),
        ('{"format_version": 1, "ra', "broken at line 1"),
        ('{"format_version": 1}', "no figures"),
        ('{"traceEvents": []}', "onnxtop did not write it"),
    ],
    ids=range(5),
)
def test_other_json_is_refused_with_the_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        decode_snapshots(text, "x.json", print)


@given(st.data())
def test_any_edit_is_refused_or_harmless(data):
    (original,) = read_frames(SMALL_SNAPSHOT)
    path = data.draw(
        st.sampled_from([p for p, _ in places(json.loads(SMALL_SNAPSHOT.read_text()))])
    )
    for value in (None, True, 0, -1, 1e-30, 10**30, "", "\udc80[/]", [], {}):
        try:
            ((_, frame),) = decode_snapshots(edited(path, value), "x.json", print)
        except InputError:
            continue
        if frame:
            assert write_report(frame, detailed=True).replace("\n", "").isprintable()
            assert "| t |" in ci_table.markdown([compare("t", original, frame, threshold=0)])
