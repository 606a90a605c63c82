import json
from itertools import pairwise

import pytest
from msgspec.structs import replace

from onnxtop.profiler.errors import RunError
from onnxtop.profiler.formats.trace import trace_json
from onnxtop.profiler.frame import EarlierRun, Span
from tests.support import frames


def tracks(frame):
    events = json.loads(trace_json(frame))["traceEvents"]
    names = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    return {
        name: [each for each in events if each["ph"] == "X" and each["tid"] == thread]
        for thread, name in names.items()
    }


def test_nodes_kernels_and_copies_in_microseconds():
    found = tracks(frames.cpu_nodes_frame())
    assert {name: len(slices) for name, slices in found.items()} == {
        "Run": 1,
        "Nodes": 115,
        "Kernels": 161,
        "Copies": 2,
    }
    assert sum(each["dur"] for each in found["Kernels"]) == pytest.approx(10_600, abs=0.2)
    assert [each["dur"] for each in found["Copies"]] == pytest.approx([200, 100], abs=0.002)
    node, first, second = found["Nodes"][0], *found["Kernels"][:2]
    assert (node["name"], node["ts"]) == ("Conv", first["ts"])
    assert node["ts"] + node["dur"] == pytest.approx(second["ts"] + second["dur"])
    assert first["args"]["library"] == "cuDNN"


def test_a_track_is_there_only_for_what_is_known():
    assert list(tracks(frames.cpu_frame())) == ["Run", "Nodes"]
    assert list(tracks(frames.fused_frame())) == ["Run", "Kernels", "Copies"]


def test_concurrent_kernels_get_lanes_and_none_starts_before_zero():
    frame = frames.fused_frame()
    spans = tuple(Span(start, 1.0, "kernel", 0, 0) for start in (0.5, -0.25, 0.75))
    found = tracks(replace(frame, profile=replace(frame.profile, timeline=spans)))
    assert [each["ts"] for each in found["Kernels"]] == [0, 1000]
    assert [each["ts"] for each in found["Kernels 2"]] == [750]
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(found["Kernels"]))


def test_the_runs_of_a_burst_follow_one_another():
    frame, spans = frames.fused_frame(), (Span(0.5, 1.0, "kernel", 0, 0),)
    burst = {"timeline": spans, "traced_run_ms": 2, "earlier_runs": (EarlierRun(-3, 2, spans),)}
    found = tracks(replace(frame, profile=replace(frame.profile, **burst)))
    assert [each["ts"] for each in found["Run"]] == [0, 3000]
    assert [each["ts"] for each in found["Kernels"]] == [500, 3500]


def test_no_trace_says_why():
    with pytest.raises(RunError, match="tracing is off"):
        trace_json(frames.untraced_frame())
