"""Findings, comparisons and reports under load and for a mix."""

import pytest
from msgspec.structs import replace

from onnxtop.profiler.analysis.compare import compare_phases
from onnxtop.profiler.formats.report.conditions import caveats
from onnxtop.profiler.formats.report.writing import build_report, write_report
from onnxtop.profiler.workflows.rounds import Figures, Series
from tests.profiler.analysis.load_frames import loaded_frame, mix_frame
from tests.support.frames import as_text, changed, launch_bound_frame


def found(frame, kind):
    return next((each for each in frame.findings if each.kind == kind), None)


def overloaded():
    return loaded_frame(2.0, 900.0, 1, offered_rate=800.0, backlog=2400)


def test_overload_is_a_queue_that_can_only_grow():
    finding = overloaded().findings[0]
    assert (finding.kind, finding.trial) == ("overload", "--request-rate 400.0")
    assert "500.0 of 800.0" in finding.headline
    assert not found(loaded_frame(2.0, 900.0, 1, offered_rate=400.0, backlog=2400), "overload")
    assert not found(loaded_frame(), "overload")


@pytest.mark.parametrize(
    ("load", "says"),
    [
        ({"running_ms": 0.03, "sender_ms": 0.01}, "25% of the rate"),
        ({"running_ms": 2.0, "sender_ms": 0.01}, None),
        ({"running_ms": 0.3, "waiting_ms": 0.1, "sender_ms": 0.1, "offered_rate": 9.0}, "latency"),
        ({"running_ms": 0.3, "waiting_ms": 5.0, "sender_ms": 0.1, "offered_rate": 9.0}, None),
    ],
)  # fmt: skip
def test_our_own_sender_is_named_when_it_is_the_limit(load, says):
    finding = found(loaded_frame(**load), "sender-bound")
    assert says in finding.headline if says else not finding


def test_a_costly_change_of_shape_is_named_with_what_padding_would_take():
    frame = mix_frame(penalty_ms=438.0)
    finding = frame.findings[0]
    assert (finding.kind, finding.at_stake_ms) == ("shape-switching", pytest.approx(292))
    assert "now 294.4 ms; padded to 1 size 3.000 ms, 2 sizes 197.1 ms" in finding.evidence
    assert finding.advice.startswith("Pad requests to [8, 3, 224, 224].")
    assert not found(frame, "host-bound")
    assert not found(mix_frame(penalty_ms=0.3), "shape-switching")


def test_padding_is_not_advised_where_it_would_cost_more():
    finding = found(mix_frame({1: 1.0, 64: 50.0}, penalty_ms=30.0), "shape-switching")
    assert ("1 size 50.00 ms" in finding.evidence, "Pad" in finding.advice) == (True, False)


def test_waiting_for_a_turn_or_for_another_request_is_not_an_idle_gpu():
    assert not found(loaded_frame(1.2, 40.0, 1, offered_rate=800.0), "host-bound")
    assert not found(loaded_frame(2.9, concurrency=4), "launch-bound")
    assert found(loaded_frame(2.9, concurrency=1), "launch-bound")


def test_graph_capture_is_advised_only_where_it_would_be_accepted():
    frame = launch_bound_frame()
    mixed = changed(frame, settings=frame.settings.without("batch").changed(mix=("batch=1,2",)))
    assert ["graph" in found(f, "launch-bound").advice for f in (frame, mixed)] == [True, False]


def test_the_mean_request_weighs_times_and_work_by_the_shares():
    frame = mix_frame({1: 2.0, 3: 4.0})
    small, large, mean = (each.profile.instructions[0] for each in (*frame.phases, frame))
    assert frame.profile.total_ms == pytest.approx(0.9 * 3.0)
    assert mean.time_ms == pytest.approx((small.time_ms + large.time_ms) / 2)
    assert mean.node.flops == pytest.approx(2 * small.node.flops)


@pytest.mark.parametrize("form", [lambda frame: frame, as_text])
def test_counted_rates_are_compared_and_under_a_schedule_latencies(form):
    def row(old, new):
        (only,) = compare_phases("m", form(old), form(new))
        return only.mark, round(only.diff, 2), any("is compared" in each for each in only.warnings)

    assert row(loaded_frame(4.0), loaded_frame(4.0)) == ("ok", 0, False)
    assert row(loaded_frame(4.0), loaded_frame(4.0, concurrency=8)) == ("faster", 1, False)
    paced = [loaded_frame(ms, 0.0, offered_rate=100.0) for ms in (4.0, 5.0)]
    assert row(*paced) == ("slower", -0.2, True)
    assert row(overloaded(), overloaded()) == ("ok", 0, False)
    assert row(loaded_frame(1.0, 4.0, 1, offered_rate=800.0), overloaded())[0] == "slower"
    assert row(paced[0], loaded_frame(4.0)) == ("faster", 9, False)


def test_the_text_of_a_report_tells_its_load():
    for frame in (overloaded(), loaded_frame(0.25)):
        assert as_text(frame).load == replace(frame.load, sender_ms=None, curve=())


def test_compare_warns_when_the_loads_differ():
    old, new = loaded_frame(), loaded_frame(concurrency=8)
    assert compare_phases("m", old, old)[0].warnings == ()
    assert compare_phases("m", old, new)[0].warnings == ("concurrency differs: old 4, new 8",)
    assert list(caveats(build_report(old), build_report(new))) == [
        "load differs: old 4 in flight on 1 session, new 8 in flight on 1 session"
    ]


def test_mixes_are_compared_as_a_whole_and_by_the_shapes_that_they_share():
    rows = compare_phases("m", mix_frame({1: 2.0, 8: 3.0}), mix_frame({1: 2.0, 2: 9.0, 8: 4.0}))
    assert [(row.phase, row.mark) for row in rows] == [
        ("batch=1", "ok"), ("batch=8", "slower"), (None, "slower"),
    ]  # fmt: skip
    assert rows[-1].warnings == ("mix differs: old batch=1,8, new batch=1,2,8",)


def test_the_report_keeps_its_layout_and_adds_the_load():
    text = write_report(loaded_frame(2.0, 1.0, offered_rate=1500.0, backlog=3))
    assert (text.count("Rate"), text.count("Total time")) == (1, 1)
    assert "Rate: 1500 inferences/sec" in text
    assert "Requests: 1,500/s completed, backlog 3; on average 1.000 ms waiting and 2.000" in text
    assert "Overlap: 4 runs traced at once did 4.400 ms of work" in text
    assert "Percentiles" not in write_report(overloaded())
    assert "alone, steady 3.000 ms and after a switch 4.000 ms" in write_report(mix_frame(None, 1))


def test_overlapping_time_is_busy_once():
    profile = loaded_frame().profile
    first = replace(profile.timeline[0], start_ms=1.0, duration_ms=2.0)
    spans = (first, replace(first, start_ms=1.5, duration_ms=0.5), replace(first, start_ms=2.5))
    assert replace(profile, timeline=(*spans, replace(first, start_ms=9.0))).busy_ms == 5.5


def test_a_point_past_capacity_has_no_p99_and_cannot_be_the_best():
    within, past = (Series(rounds=[Figures.of(f)]) for f in (loaded_frame(), overloaded()))
    assert (within.meets_budget, bool(within.typical.p99_ms)) == (True, True)
    assert (past.meets_budget, past.typical.p99_ms) == (False, None)
