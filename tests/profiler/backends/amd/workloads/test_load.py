"""Load and mixes on AMD's real builds. In the stand-ins, each thread has a stream."""

import json

import pytest

from tests.support import wheels

pytestmark = pytest.mark.amd


@pytest.mark.parametrize("tracer", ["rocprofiler-sdk", "roctracer"])
def test_under_migraphx_each_worker_has_a_session_and_a_lane(node, tracer):
    frame = node.measure("--concurrency", 3, "--tracer", tracer, "--trace", "trace.json")

    assert (frame.load.sessions, frame.timing.runs) == (3, 20)
    assert node.calls("compile", "load") == ["compile", "load", "load"]
    profile = frame.profile
    assert (profile.runs_at_once, len(profile.timeline), profile.launches) == (3, 15, 5)
    assert profile.kernel_ms == pytest.approx(0.385)
    assert 0.385 <= round(profile.busy_ms, 6) <= min(3 * 0.385, profile.traced_run_ms)
    events = json.loads((node.folder / "trace.json").read_text())["traceEvents"]
    tracks = {each["args"]["name"] for each in events if each["name"] == "thread_name"}
    assert {f"Kernels, stream {number}" for number in (1, 2, 3)} <= tracks


def test_kernels_of_the_rocm_provider_keep_their_nodes_when_runs_overlap(node):
    node.use_runtime(wheels.ROCM)
    alone, crowded = node.measure().profile, node.measure("--concurrency", 3).profile
    assert (alone.runs_at_once, crowded.runs_at_once, crowded.unattributed_ms) == (1, 3, 0)
    assert {each.name: each.time_ms for each in crowded.instructions} == pytest.approx(
        {each.name: each.time_ms for each in alone.instructions}
    )


def test_migraphx_compiles_once_for_each_shape_of_a_mix(node):
    frame = node.measure("--mix", "batch=1,2,4", length=("-n", 48))
    assert node.calls("compile", "load") == ["compile"] * 3
    assert [each.timing.runs for each in frame.phases] == [16] * 3
    assert frame.profile.kernel_ms == pytest.approx(0.385)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--concurrency 4 --sessions 2", "threads cannot safely share a session of MIGraphX"),
        ("--concurrency 65", "at most 64 requests in flight"),
        ("--mix batch=1,2,3,4,5,6,7,8,9", "takes at most 8 shapes, not 9"),
    ],
)
def test_what_would_race_or_compile_for_ever_is_refused_first(node, flags, cause):
    done = node.onnxtop("perf", "model.onnx", *flags.split())
    assert (done.returncode, cause in done.stderr, node.calls("compile")) == (2, True, []), done
