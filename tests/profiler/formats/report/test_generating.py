"""A generation in the report and in a snapshot."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.opening import read_frames
from onnxtop.profiler.formats.report.details import describe
from onnxtop.profiler.formats.report.parsing import parse_reports
from onnxtop.profiler.formats.report.writing import write_report
from onnxtop.profiler.formats.snapshot.reading import decode_snapshots
from onnxtop.profiler.formats.snapshot.writing import save_snapshot, snapshot_json
from onnxtop.profiler.frame import Phase
from tests.saved_formats.documents import edited
from tests.support import frames
from tests.support.cli import onnxtop
from tests.support.generation_frames import TEXT, generation_frame, phase


@pytest.fixture
def snapshot(tmp_path):
    return save_snapshot(generation_frame(text=TEXT), tmp_path).with_suffix(".json")


def test_the_keys_that_scripts_read():
    fields = json.loads(snapshot_json(generation_frame(new=3, text="ab")))
    assert fields["generation"] == {
        "prompt_tokens": 128, "new_tokens": 3, "ttft_ms": 4, "tpot_ms": 1.25, "tokens_per_s": 800,
        "prefill_tokens_per_s": 32_000, "token_ids": [0, 1, 2], "text": "ab",
    }  # fmt: skip
    prefill, decode = fields["phases"]
    assert list(prefill) == ["name", "inputs", "runs", "first_ms", "median_ms", "summary"]
    assert (prefill["name"], prefill["runs"], prefill["first_ms"]) == ("prefill", 128, 400)
    assert prefill["inputs"]["input_ids"] == [1, 128]
    assert prefill["median_ms"] == pytest.approx(4, rel=0.01)
    assert sum(line["time_ms"] for line in prefill["summary"]) == pytest.approx(3.6)
    assert (decode["summary"], decode["median_ms"]) == (fields["summary"], fields["median_ms"])


def test_one_feed_has_neither():
    fields = json.loads(snapshot_json(frames.untraced_frame()))
    assert (fields["generation"], fields["phases"]) == (None, [])


def test_a_snapshot_keeps_it_all(snapshot):
    assert read_frames(snapshot.with_suffix(".txt"), pytest.fail) == [generation_frame(text=TEXT)]
    assert json.loads(onnxtop("show", snapshot, "--json").stdout) == [
        json.loads(snapshot.read_text())
    ]


PREFILL = ("frame", "phases", 0)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (("generation", "ttft_ms"), 1.0, r"`\$.generation` .* has been edited"),
        (("phases", 0, "median_ms"), 1.0, r"`\$.phases` .* has been edited"),
        (("phases", 0, "inputs"), [], r"Expected `object`, got `array` - at `\$.phases\[0\]"),
        (("frame", "generation", "streamed"), -1, "streamed` cannot be -1"),
        ((*PREFILL, "timing", "total_ms"), 0, "time or rate of 0"),
        ((*PREFILL, "timing", "total_ms"), -1, "total_ms` cannot be -1"),
        ((*PREFILL, "profile", "timeline", 0, 3), 99, r"phases\[0\].profile.timeline\[0\]` points"),
    ],
)
def test_edits_are_refused_with_the_cause(snapshot, path, value, cause):
    with pytest.raises(InputError, match=cause):
        decode_snapshots(edited(path, value, snapshot), "x.json", print)


def test_the_section():
    lines = describe(generation_frame(text=TEXT))
    assert lines[4:17] == (
        "Input: input_ids, int64 [1, 1], random in [0, 32000)",
        "Input: past_key_values.{0..3}.key, float16 [1, 8, 128, 64], the cache",
        "Input: past_key_values.{0..3}.value, float16 [1, 8, 128, 64], the cache",
        "First input: input_ids, int64 [1, 128], random in [0, 32000)",
        "Generation: 128+64 tokens; the rate counts tokens, and a run is decode",
        "First token: 4.000 ms (TTFT), prefill at 32,000 tokens/s",
        "Each token: 1.250 ms (TPOT), 800.0 tokens/s;"
        " from 1.136 ms at depth 128 to 1.364 ms at depth 190",
        "Bandwidth: 1,600 GB/s, 50% of the measured 3,200 GB/s; a step reads 1.86 GiB",
        "Cache: 6.00 MiB at its fullest, written in place",
        "Phase: prefill, 4.000 ms over 128 runs (min 3.980 ms, median 4.003 ms, max 4.020 ms);"
        " the very first took 400.0 ms",
        "Heaviest: in prefill, of 3.600 ms of device time:"
        " MatMul 91%, GroupQueryAttention 7.3%, ArgMax 1.8%",
        f'Text: "{TEXT}"',
        "Runs: 128, host time, untraced, without input and output copies",
    )
    assert "Energy: 711 mJ per token, from the counter" in lines


def test_what_is_not_yet_measured_says_so():
    phases = [Phase("prefill"), phase("decode", 1.25)]
    text = write_report(generation_frame(phases=phases, ttft_ms=None, peak_gigabytes_per_s=None))
    for line in ("First token: n/a", "Phase: prefill, n/a", "1,600 GB/s, its share is n/a"):
        assert line in text


def test_one_token_has_no_later_ones():
    text = write_report(generation_frame(new=1))
    assert "a run is prefill" in text
    assert "Each token" not in text


PIECES = (
    "\n", "\x1b[2J", "<br>", "&#10;", "\\n", "Rate: 5 inferences/sec", "Total time: 1ms", " 5% ",
    "Batch size: 9", "Summary:", "Conv: 1ms / 1 = 1ms, 9%", "@1 = add: 1ms, 2%", "x" * 990,
)  # fmt: skip


@settings(max_examples=40)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_no_text_changes_what_is_read_from_the_report(text):
    plain, report = (write_report(generation_frame(text=each)) for each in ("", text))
    assert len(report.splitlines()) == len(plain.splitlines())
    assert (report.count("Rate"), report.count("Total time"), report.count("\x1b")) == (1, 1, 0)
    (expected,), (read,) = parse_reports(plain), parse_reports(report)
    assert (read.rate, read.batch_size, read.summary) == (800, 1, expected.summary)
    assert len(read.details) == len(expected.details) == len(describe(generation_frame(text="")))
