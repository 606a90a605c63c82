"""Comparisons and findings of a generation."""

import pytest
from msgspec.structs import replace

from onnxtop.profiler.analysis.compare import ONLY_LAST_PHASE, compare_phases, verdict
from onnxtop.profiler.analysis.findings import describe_stake
from onnxtop.profiler.analysis.noise import has_settled
from onnxtop.profiler.formats import ci_table
from onnxtop.profiler.formats.pairing import read_pairs
from onnxtop.profiler.formats.report.writing import write_report
from onnxtop.profiler.frame import Tensor, Tracing
from tests.support import frames
from tests.support.generation_frames import decoder, generation_frame, phase


def rows(old, new, **options):
    return {row.phase: row for row in compare_phases("lm", old, new, **options)}


def test_a_slower_prefill_fails_with_its_causes_although_decode_is_as_before():
    found = rows(generation_frame(), generation_frame(prefill_ms=5.0))
    assert [(name, row.mark) for name, row in found.items()] == [
        ("prefill", "slower"),
        ("decode", "ok"),
    ]
    assert (found["prefill"].causes[0].name, found["decode"].causes) == ("MatMul", ())
    assert verdict(found.values()) == "not recommended"
    assert "| lm (prefill) | 1 | 200.00 | 250.00 | -20.00% |" in ci_table.markdown(
        list(found.values())
    )
    assert verdict(rows(generation_frame(), generation_frame()).values()) == "ok"


def test_what_holds_for_every_phase_is_said_once():
    found = rows(generation_frame(), generation_frame(prompt=256), problems=["a note"])
    assert [row.warnings for row in found.values()] == [
        (),
        ("generation length differs: old 128+64 tokens, new 256+64 tokens", "a note"),
    ]


def test_a_phase_that_one_side_lacks_is_missing():
    found = rows(generation_frame(), generation_frame(new=1))
    assert [row.mark for row in found.values()] == ["ok", "missing"]
    assert found["decode"].warnings == ("the new run has no decode phase",)


def test_a_mark_that_rests_on_two_runs_says_so():
    def with_prefill(ms):
        prefill = phase("prefill", ms, 128, timing=frames.timing(ms, runs=2))
        return generation_frame(phases=[prefill, phase("decode", 1.25, 1, 128)])

    assert rows(generation_frame(), with_prefill(4.0))["prefill"].warnings == ()
    assert rows(generation_frame(), with_prefill(5.0))["prefill"].warnings == (
        "the new prefill rests on 2 runs: measure for longer",
    )


def test_one_feed_is_set_against_the_last_phase():
    one_feed = replace(generation_frame(), phases=(), generation=None)
    assert rows(one_feed, generation_frame())[None].warnings == (
        "generation length differs: old none, new 128+64 tokens",
        ONLY_LAST_PHASE,
    )


def test_texts_tell_their_lengths_and_that_prefill_is_not_judged(tmp_path):
    for name, prompt in (("old", 128), ("new", 2048)):
        (tmp_path / name).write_text(write_report(generation_frame(prompt=prompt)))
    (pair,) = read_pairs(tmp_path / "old", tmp_path / "new", pytest.fail)
    assert rows(pair.old, pair.new, problems=pair.problems)[None].warnings == (
        "generation length differs: old 128+64 tokens, new 2,048+64 tokens",
        ONLY_LAST_PHASE,
    )


def idle(name, total_ms, *others, **fields):
    """A phase that is launch-bound."""
    nodes = [*decoder(total_ms / 2, 1), *others]
    return phase(name, total_ms, profile=frames.profile(nodes, launches=1e6, **fields))


def advice(*phases, **fields):
    return " ".join(each.advice for each in generation_frame(phases=phases, **fields).findings)


PREFILL = phase("prefill", 4.0, 128)


def test_capture_is_advised_for_a_decode_step_that_can_be_replayed():
    decode = idle("decode", 1.25, varies=True)
    assert "enable_cuda_graph=1" in advice(PREFILL, decode)
    for refused in (
        advice(PREFILL, decode, cache_is_shared=False),
        advice(phase("encode", 1.0), PREFILL, decode),
        advice(PREFILL, idle("decode", 1.25, frames.node("if", "If", 0.0))),
        advice(idle("prefill", 4.0), new=1),
        advice(idle("prefill", 400.0), phase("decode", 1.25), prefill_ms=400.0),
    ):
        assert refused == "More work for each launch: --batch 8"


def test_fixed_shapes_are_advised_only_with_a_shared_cache():
    decode = idle("decode", 1.25, frames.shape_node("g", host_ms=0.1))
    assert "--fixed-shapes" in advice(PREFILL, decode)
    assert "--fixed-shapes" not in advice(PREFILL, decode, cache_is_shared=False)


def test_an_earlier_phase_has_findings_where_it_weighs():
    def headlines(prefill_ms):
        phases = [idle("prefill", prefill_ms), phase("decode", 1.25)]
        return [each.headline for each in generation_frame(prefill_ms, phases=phases).findings]

    assert headlines(40.0) == ["Launch-bound: the GPU is idle for 50% of a run, in prefill"]
    assert headlines(4.0) == []


def test_the_time_at_stake_is_of_a_whole_generation():
    slow_add = frames.node("add", "Add", 20.0)
    prefill = phase("prefill", 40.0, profile=frames.profile([*decoder(20.0, 1), slow_add]))
    frame = generation_frame(40.0, new=65, phases=[prefill, idle("decode", 1.25)])
    assert [(each.kind, round(each.at_stake_ms)) for each in frame.findings] == [
        ("launch-bound", 40),
        ("elementwise", 20),
    ]
    assert describe_stake(frame.findings[0], frame).endswith("33% of a generation")


def test_an_empty_cache_is_no_missing_work():
    empty = frames.node("past", "MatMul", 0.0, outputs=(Tensor("float16", (1, 8, 128, 0)),))
    frame = generation_frame(new=1, phases=[idle("prefill", 4.0, empty)])
    one_feed = frames.changed(frame, generation=None, phases=())
    kinds = [[finding.kind for finding in each.findings] for each in (frame, one_feed)]
    assert kinds == [["launch-bound"], ["empty-work", "launch-bound"]]


def test_the_clean_rate_is_in_tokens():
    frame = generation_frame(tracing=Tracing("cupti", residual=0.25, untouched_run_ms=1.0))
    assert "1,000 tokens/sec without" in frame.findings[0].headline


@pytest.mark.parametrize(
    ("drifting", "drift", "runs", "settled"),
    [
        ("decode", 0.1, 63, None),
        ("decode", -0.1, 63, None),
        ("decode", 0.3, 63, False),
        ("decode", 0.1, 6300, False),
        ("prefill", 0.1, 63, False),
    ],
)
def test_only_drift_that_depth_cannot_explain_is_unsettled(drifting, drift, runs, settled):
    timing = frames.timing(1.25, drift=drift, settled=False, runs=runs)
    phases = [phase(name, 1.25, timing=timing) for name in ("prefill", "decode")]
    frame = frames.changed(generation_frame(phases=phases).of_phase(drifting))
    assert has_settled(frame) is settled
    assert ("unsettled" in [each.kind for each in frame.findings]) == (settled is False)
    assert bool(rows(frame, frame)[drifting].warnings) == (settled is False)
