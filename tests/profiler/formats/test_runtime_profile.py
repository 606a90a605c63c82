import contextlib
import json

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.analysis.compare import compare
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.json_files import decode_json
from onnxtop.profiler.formats.opening import read_reports
from onnxtop.profiler.formats.report.dialect import report_text
from onnxtop.profiler.formats.snapshot.writing import object_json, report_object
from onnxtop.profiler.frame import Tensor
from tests.support.graphs import session, write


def events(*runs, provider="CPUExecutionProvider"):
    """Each run gives its nodes' microseconds by operator, and takes 100 more itself."""
    found, now = [], 0
    for run in runs:
        began = now
        for op, duration in run.items():
            shapes = [{"float": [1, 8]}]
            arguments = {"op_name": op, "provider": provider, "output_type_shape": shapes}
            name = f"/block/{op}_kernel_time"
            found.append(
                {"cat": "Node", "name": name, "ts": now, "dur": duration, "args": arguments}
            )
            now += duration
        now += 100
        found.append({"cat": "Session", "name": "model_run", "ts": began, "dur": now - began})
    return found


def opened(found):
    notes = []
    ((report, frame),) = decode_json(json.dumps(found, indent=1), "p.json", notes.append)
    return report, frame, notes


def rows(report):
    return [(line.name, line.count, pytest.approx(line.time_ms)) for line in report.summary]


def test_the_cold_run_and_outliers_do_not_count():
    usual, slow = {"Gemm": 300, "Relu": 100}, {"Gemm": 90_000, "Relu": 100}
    report, frame, (note,) = opened(events(slow, usual, slow, usual, usual))
    assert rows(report) == [("Gemm", 1, 0.3), ("Relu", 1, 0.1)]
    assert (report.total_time_ms, report.batch_size) == (0.5, None)
    assert report.instructions[0].text == "Gemm -> float_type, {1, 8}, {8, 1} # /block/Gemm"
    assert frame.profile.instructions[0].node.module == "/block"
    assert "4 runs after the first, slowed by profiling" in note
    assert "GPU" not in note


def test_a_node_that_some_runs_skip_has_its_share_of_the_mean_run():
    report, frame, _ = opened(events({}, {"Sin": 400}, {"Cos": 100}, {"Cos": 100}, {"Cos": 100}))
    assert rows(report) == [("Sin", 0.25, 0.1), ("Cos", 0.75, 0.075)]
    assert frame.profile.varies


def test_launch_times_are_not_passed_off_as_a_gpus():
    _, frame, (note,) = opened(events({"Conv": 9}, provider="CUDAExecutionProvider"))
    assert frame.profile.clock == "host"
    assert "one cold run" in note
    assert "the time of its launch" in note


def test_two_profiles_compare_with_causes():
    old, new = (opened(events({"Gemm": us, "Relu": 100}))[1] for us in (300, 800))
    comparison = compare("test", old, new)
    assert (comparison.mark, comparison.diff) == ("slower", pytest.approx(-0.5))
    assert [(each.name, each.change_ms) for each in comparison.causes] == [("Gemm", 0.5)]


def test_its_json_opens_again():
    report, frame, _ = opened(events({"Gemm": 300}, {"Gemm": 200}))
    assert decode_json(object_json(report_object(report, frame)), "", print) == [(report, frame)]


def test_a_profile_without_a_run_is_refused():
    with pytest.raises(InputError, match="no whole run can be read"):
        opened(events({"Gemm": 300})[:1])


def test_the_runtimes_own_file_opens_whole_or_cut_off(tmp_path):
    text = """(float[2, 4] x) => (float[2, 4] y) { [loop] y = Loop(n, , x) <body =
        b (int64 i, bool c, float[2, 4] a) => (bool c, float[2, 4] e) { [sine] e = Sin(a) }> }"""
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    running = session(write(tmp_path, text, n=5), options)
    for _ in range(4):
        running.run(None, {"x": np.ones((2, 4), np.float32)})
    path = tmp_path / running.end_profiling()

    for kept, runs in ((None, 3), (-500, 2)):
        path.write_bytes(path.read_bytes()[:kept])
        notes = []
        profile = read_reports(path, notes.append)[0].frame.profile
        assert [(each.name, each.calls) for each in profile.instructions] == [
            ("loop", 1),
            ("sine", 5),
        ]
        assert profile.instructions[1].node.outputs == (Tensor("float32", (2, 4)),)
        assert (profile.traced_runs, "cut off" in notes[0]) == (runs, bool(kept))


@given(
    st.integers(0, 3),
    st.sampled_from(["name", "ts", "dur", "args", "op_name", "output_type_shape"]),
    st.sampled_from([None, 0, -1, 10**400, 1.5, "", "\udc80", [], {}, [{"float": [-1]}]]),
)
def test_any_edit_is_refused_or_harmless(index, key, value):
    found = events({"Gemm": 300}, {"Gemm": 200})
    event = found[index]
    (event if key in event else event.setdefault("args", {}))[key] = value
    with contextlib.suppress(InputError):
        assert "Total time" in report_text(opened(found)[0])
