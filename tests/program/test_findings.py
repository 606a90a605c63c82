"""Each finding that only a program shows, both ways."""

import pytest
from msgspec.structs import replace

from onnxtop.profiler.activity import DEVICE_TO_HOST, HOST_TO_DEVICE
from onnxtop.profiler.analysis.compare import compare
from onnxtop.profiler.analysis.findings import find
from onnxtop.profiler.formats.report.writing import write_report
from onnxtop.profiler.frame import Program
from tests.support import frames

HEALTHY = Program(1000, 2, 0.9, call_ms=10_000, sessions=2, build_ms=900, shapes=1, traced_share=1)


def kinds(frame=None, **fields):
    frame = replace(frame or frames.gpu_frame(), program=replace(HEALTHY, **fields))
    return {each.kind for each in find(frame)}


@pytest.mark.parametrize(
    ("kind", "found", "not_found"),
    [
        ("cpu-fallback", {"wanted_provider": "CUDA"}, [{}]),
        (
            "session-rebuilt",
            {"replaced_sessions": 500, "build_ms": 9000},
            [{"replaced_sessions": 500}, {"replaced_sessions": 2, "build_ms": 9000}],
        ),
        (
            "shape-switching",
            {"shapes": 2, "switches": 100, "switching_ms": 4000},
            [{"shapes": 2, "switches": 900}, {"shapes": 2, "switching_ms": 9, "call_ms": 10}],
        ),
        ("shape-switching", {"shapes": 40, "switches": 900}, [{"shapes": 40, "switches": 40}]),
        (
            "python-bound",
            {"gpu_idle_share": 0.7, "cores": 1.0},
            [{"gpu_idle_share": 0.7, "cores": 0.3}, {"gpu_idle_share": 0.2, "cores": 1.0}],
        ),
    ],
)
def test_a_finding_needs_all_of_its_signs(kind, found, not_found):
    assert kind in kinds(**found)
    assert not any(kind in kinds(**each) for each in not_found)


@pytest.mark.parametrize(
    ("op_type", "copy_ms", "is_found"),
    [("", 1.5, True), ("", 0.5, False), ("MemcpyToHost", 1.5, False)],
)
def test_copies_count_unless_they_serve_a_node_on_the_cpu(op_type, copy_ms, is_found):
    copies = [
        frames.kernel(name, copy_ms, kind="copy") for name in (HOST_TO_DEVICE, DEVICE_TO_HOST)
    ]
    work = [frames.node("copies", op_type, kernels=copies), *frames.resnet(6.0)]
    assert ("copies" in kinds(frames.frame_of(work, 10.0))) is is_found


def test_kernels_of_a_few_shapes_are_not_set_against_the_mean_call():
    assert "launch-bound" in kinds(frames.launch_bound_frame())
    assert "launch-bound" not in kinds(frames.launch_bound_frame(), traced_share=0.3)


def test_the_programs_own_workers_are_no_strangers_on_the_gpu():
    frame = frames.gpu_frame()
    latest = replace(frame.sensors.latest, processes=2)
    frame = replace(frame, sensors=replace(frame.sensors, latest=latest))
    assert "shared-gpu" not in kinds(frame)
    assert "shared-gpu" in kinds(frame, processes=1)
    both, one = (replace(frame, program=replace(HEALTHY, processes=n)) for n in (2, 1))
    assert [each for each in compare("t", both, one).warnings if "GPU" in each] == [
        "the new run shared its GPU with another process"
    ]


def test_the_report_says_why_a_programs_model_has_no_energy():
    frame = frames.gpu_frame()
    sensors = replace(frame.sensors, energy_per_inference_j=None)
    report = write_report(replace(frame, sensors=sensors, program=HEALTHY))
    assert "\nEnergy: n/a (a program's models share the power)\n" in report
