"""`doctor` on a node of stand-ins, and the replay of its bundle on a machine with none of them."""

import os

import pytest

from onnxtop.profiler.workflows.doctor.bundle import read_bundle
from tests.profiler.backends.amd.program import mnist
from tests.support import wheels
from tests.support.cli import onnxtop

pytestmark = pytest.mark.amd


def examine(node, *flags):
    """The lines of `doctor`, which its replay must repeat, and the trial in its bundle."""
    node.env["HOME"] = str(node.folder)
    ran = node.onnxtop("doctor", "--bundle", "bundle.json", *flags)
    replayed = onnxtop("doctor", "--replay", node.folder / "bundle.json")
    assert (replayed.stdout, replayed.returncode) == (ran.stdout, ran.returncode)
    text = (node.folder / "bundle.json").read_text()
    assert str(node.folder) not in text
    assert f'"{os.uname().nodename}"' not in text
    lines = [" ".join(line.split()) for line in ran.stdout.splitlines()]
    return lines, read_bundle(node.folder / "bundle.json").trials[0]


def failed(lines):
    return [line for line in lines if line.startswith("FAIL")]


def test_a_sound_node_passes_and_leaves_all_the_evidence(node):
    node.use_runtime(wheels.OLDER_MIGRAPHX)
    lines, trial = examine(node)
    runs = sum(len(burst.windows) for burst in trial.bursts)
    assert f"ok records roctracer: {runs} runs, all whole" in lines
    assert f"ok program the saved program agrees with {runs} runs" in lines
    assert (failed(lines), lines[-1]) == ([], "Models can be profiled on MIGraphX.")
    assert {"libamdhip64.so.7", "libmigraphx_c.so.3", "libroctracer64.so.4"} <= {*trial.libraries}
    assert [a.end_ns - a.start_ns for a in trial.bursts[0].activities[:2]] == [120_000, 80_000]
    assert {(each.source, each.reading.power_w) for each in trial.readings} == {("amdsmi", 569)}


def test_a_trace_that_differs_from_the_program_fails_and_no_weight_is_kept(node):
    saved = mnist.saved()
    saved.literal([4], data=b"a secret")
    launches = [name for name in saved.launches() if name != "pooling_kernel"]
    node.script("input", saved.encoded(), launches)
    lines, trial = examine(node)
    (line,) = failed(lines)
    assert line.startswith("FAIL program the trace differs from the saved program: @")
    assert line.endswith("pooling_kernel is missing from the trace")
    assert b"a secret" in next(node.folder.glob("cache/**/*.mxr")).read_bytes()
    assert (b"a secret" in trial.programs[0], b"pooling" in trial.programs[0]) == (False, True)


def test_a_program_in_a_later_format_fails_and_is_kept_for_whoever_adds_that(node):
    node.script("input", mnist.saved().encoded(version=9), mnist.saved().launches())
    lines, trial = examine(node)
    (line,) = failed(lines)
    assert line.startswith("FAIL program the saved program is in version 9 of MIGraphX's format")
    assert (b"weights" in trial.programs[0], b"pooling" in trial.programs[0]) == (False, True)


def test_a_tracer_that_loses_records_fails_though_the_next_one_serves(node):
    node.set_faults("roctracer-loses-many")
    lines, _ = examine(node)
    (line,) = failed(lines)
    assert line.startswith("FAIL records roctracer: ")
    assert any(line.startswith("ok records rocprofiler-sdk: ") for line in lines)
    assert any(line.startswith("ok program ") for line in lines)


def test_a_crash_keeps_what_came_before_it(node):
    node.set_faults("killed-while-saving")
    lines, trial = examine(node, "--provider", "migraphx")
    assert failed(lines)[0].startswith("FAIL sample on migraphx: ")
    assert lines[-1] == "Models cannot be profiled here. 1 check failed."
    assert "libmigraphx_c.so.3" in trial.libraries


def test_a_provider_that_runs_node_by_node_has_records_and_no_program(node):
    """As CUDA does. The stand-ins have no MIOpen, so the model is not `doctor`'s own sample."""
    node.use_runtime(wheels.ROCM)
    node.python("""
        from pathlib import Path
        from onnxtop.profiler.settings import RunSettings
        from onnxtop.profiler.workflows.doctor import bundle, examination
        settings = RunSettings(model="model.onnx", provider="rocm")
        doctor = examination.Doctor(settings, lambda frame: None)
        result = list(doctor.examine())
        bundle.save_bundle(doctor.bundle, Path("bundle.json"))
    """)
    saved = read_bundle(node.folder / "bundle.json")
    states = {check.subject: check.state for check in saved.replay()}
    assert (states["records"], "program" in states) == ("ok", False)
    assert all(activity.launched_ns for activity in saved.trials[0].bursts[0].activities)
