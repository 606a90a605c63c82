import codecs
import io
import json
import shutil

import pytest
from msgspec.structs import replace

from onnxtop.profiler.analysis.grouping import group
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats import opening
from onnxtop.profiler.formats.opening import read_frames, read_reports, read_stream
from onnxtop.profiler.formats.report.frames import UNLISTED
from onnxtop.profiler.formats.report.writing import build_report
from onnxtop.profiler.formats.snapshot.writing import save_snapshot_as
from onnxtop.profiler.frame import Tensor
from tests.support import frames
from tests.support.reports import (
    CURRENT,
    DETAILED_SUMMARY,
    FOOTER,
    SUMMARY,
    WITH_CHATTER,
    only_report,
)


def opened(data):
    (only,) = read_stream(io.BytesIO(data.encode() if isinstance(data, str) else data), "input")
    return only


def operator_times(frame):
    return {row.name: row.time_ms for row in group(frame.profile, "operator")}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_encodings(encoding, ending):
    text = CURRENT.replace("\n", ending).replace("Rate: ", "Rate:\xa0")
    assert opened(text.encode(encoding)).report == only_report(CURRENT)


def test_utf16_with_no_mark_opens_after_a_prompt_that_is_not_latin():
    assert opened(f"➜ ./perf\n{CURRENT}".encode("utf-16-le")).report == only_report(CURRENT)


def test_a_dash_that_cannot_be_decoded_never_turns_an_overhead_positive():
    notes, data = [], FOOTER.replace("-", "\u2013").encode("cp1252")
    ((report, *_),) = read_stream(io.BytesIO(data), "input", notes.append)
    assert only_report(FOOTER).overhead_ms < 0
    assert report == replace(only_report(FOOTER), overhead_ms=None, overhead_percent=None)
    assert "is left out" in notes[0]


@pytest.mark.parametrize("quoted", [json.dumps, lambda text: repr(text.encode())])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_report_that_was_printed_as_a_string(quoted, ending):
    assert opened(quoted(CURRENT.replace("\n", ending))).report == only_report(CURRENT)


@pytest.mark.parametrize(
    "copied",
    [
        lambda line: line.ljust(300),
        lambda line: f"{line:300}| the next pane",
        lambda line: f"{line}^M",
        lambda line: line.replace("Summary:", "Summary: (fp16)"),
    ],
)
def test_what_follows_a_line_on_the_screen_costs_nothing(copied):
    text = "".join(f"{copied(line)}\n" for line in CURRENT.splitlines())
    assert opened(text).report == only_report(CURRENT)


def test_files_joined_with_their_marks():
    data = (codecs.BOM_UTF8 + FOOTER.encode()) * 2
    assert [each.frame.batch for each in read_stream(io.BytesIO(data), "input")] == [16, 16]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "is empty"),
        (bytes(range(256)) * 20, "not a text file"),
        (b"[INFO] hello\n", "holds no report: it has no timed instruction"),
        (b"[]", "holds no report"),
        (b'```json\n{"format_version": 1}\n```', "with other text before it"),
        (b"Rate: 12", "no whole rate"),
        (
            WITH_CHATTER.partition(CURRENT)[0].encode() + b"  what():  out of memory\nAborted\n",
            "the driver stopped after 'Running performance report' with: out of memory",
        ),
    ],
    ids=range(7),
)
def test_what_is_no_report_is_refused_with_the_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        opened(data)


def test_limits(monkeypatch):
    monkeypatch.setattr(opening, "MAX_TEXT_BYTES", opening.MIB)
    monkeypatch.setattr(opening, "MAX_JSON_BYTES", 2 * opening.MIB)
    padded = '{"format_version": 1, "rate": 5}' + " " * opening.MIB
    assert opened(padded).report.rate == 5
    with pytest.raises(InputError, match="limit of 2 MiB for JSON"):
        opened(padded + " " * opening.MIB)
    with pytest.raises(InputError, match="limit of 1 MiB for a report"):
        opened(FOOTER + " " * opening.MIB)
    with pytest.raises(InputError, match="limit of 500,000 lines"):
        opened(FOOTER + "\n" * opening.MAX_LINES)


def test_a_driver_report_as_a_frame():
    frame = opened(CURRENT).frame
    assert (frame.batch, frame.timing.total_ms, frame.timing.p99_ms) == (16, 2.34583, 2.62018)
    assert (frame.profile.clock, frame.setup, frame.findings) == ("host", None, ())
    assert operator_times(frame) == pytest.approx(operator_times(opened(SUMMARY).frame))
    assert operator_times(frame)["mlir_dot_add"] == 0.68706
    convolution = frame.profile.instructions[3].node
    assert convolution.attributes == {"padding": "{1, 1, 1, 1}", "stride": "{1, 1}", "group": "1"}
    assert convolution.outputs == (Tensor("float16", (16, 8, 14, 14)),)


@pytest.mark.parametrize("text", [CURRENT, SUMMARY + FOOTER])
def test_saving_such_a_frame_keeps_its_summary(text):
    report, frame, *_ = opened(text)
    saved = build_report(frame)
    assert [(line.name, line.count) for line in saved.summary] == [
        (line.name, line.count) for line in report.summary
    ]


def test_detailed_groups_fold_into_their_operators():
    assert list(operator_times(opened(DETAILED_SUMMARY).frame)) == [
        "gpu::convolution",
        "mlir_dot_add",
        "@param",
    ]


def test_time_that_a_shortened_summary_leaves_out_is_shown_as_such():
    shortened = SUMMARY[: SUMMARY.index("gpu::code_object")] + "...\n" + FOOTER
    times = operator_times(opened(shortened).frame)
    assert times == pytest.approx({"gpu::convolution": 1.81234, UNLISTED: 0.68766})


@pytest.mark.parametrize("build", [frames.cpu_nodes_frame, frames.fused_frame, frames.cpu_frame])
def test_a_snapshots_text_opens_without_its_json(tmp_path, build):
    path = save_snapshot_as(build(), tmp_path / "a.txt")
    path.with_suffix(".json").unlink()
    (frame,) = read_frames(path)
    assert frame.profile.clock == build().profile.clock
    assert operator_times(frame) == pytest.approx(operator_times(build()), rel=1e-5)


@pytest.mark.parametrize(
    ("other", "cause"), [("b.json", "it differs from"), ("b.txt", "no report")]
)
def test_json_that_is_not_the_texts_own_is_passed_over_with_a_note(tmp_path, other, cause):
    path = save_snapshot_as(frames.gpu_frame(), tmp_path / "a.txt")
    save_snapshot_as(frames.gpu_frame(20.0), tmp_path / "b.txt").write_text("broken")
    shutil.copy(tmp_path / other, tmp_path / "a.json")
    notes = []
    (only,) = read_reports(path, notes.append)
    assert (only.is_snapshot, only.report.total_time_ms) == (False, 11.07)
    assert cause in notes[0]
