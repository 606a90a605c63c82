import pytest
from msgspec.structs import replace

from onnxtop.profiler.formats.report.writing import write_report
from onnxtop.profiler.frame import UTILISATION
from tests.support import frames


def busy_gpu(sm=89, tensor=13, bandwidth=45, product_ms=4.5, processes=1, **work):
    """Kernels run for 9.9 ms of 10. The defaults are those of ResNet-50 at batch 64."""
    nodes = [
        frames.node("c", "Conv", kernels=[frames.kernel("xmma", product_ms)], **work),
        frames.node("p", "MaxPool", 9.9 - product_ms),
    ]
    read = zip(UTILISATION, (sm, tensor, bandwidth), strict=True)
    sensors = frames.gpu_sensors(utilisation={k: v for k, v in read if v is not None})
    sensors = replace(sensors, latest=replace(sensors.latest, processes=processes))
    return frames.frame_of(nodes, 10.0, sensors=sensors)


@pytest.mark.parametrize(
    ("fields", "kind", "at_stake_ms", "trial"),
    [
        ({"bandwidth": 82}, "memory-bound", 8.2, "--fp16"),
        ({"sm": None, "tensor": None, "bandwidth": 82}, "memory-bound", 8.2, "--fp16"),
        ({"sm": 30}, "small-kernels", 6.9, "--batch 8"),
        ({"tensor": 0, "product_ms": 9}, "idle-tensor-cores", 9, "--fp16"),
    ],
)
def test_what_limits_a_busy_gpu(fields, kind, at_stake_ms, trial):
    (finding,) = busy_gpu(**fields).findings
    assert (finding.kind, finding.trial) == (kind, trial)
    assert finding.at_stake_ms == pytest.approx(at_stake_ms)
    assert finding.evidence.startswith("Kernels run for 99% of the time; ")


@pytest.mark.parametrize(
    "fields", [{}, {"tensor": 0, "product_ms": 2}, {"sm": None, "tensor": None}]
)
def test_what_is_usual_or_not_read_is_no_finding(fields):
    assert busy_gpu(**fields).findings == ()


@pytest.mark.parametrize(("flops", "kinds"), [(1e6, []), (1e8, ["idle-tensor-cores"])])
def test_tensor_cores_are_not_missed_in_a_product_that_waits_for_memory(flops, kinds):
    frame = busy_gpu(tensor=1, product_ms=9, flops=flops, bytes_moved=10**6)
    assert [each.kind for each in frame.findings] == kinds


def test_another_processs_work_is_not_the_models():
    assert [each.kind for each in busy_gpu(bandwidth=82, processes=2).findings] == ["shared-gpu"]


def test_the_report_has_each_figure_or_why_not():
    assert "\nUtilisation: SMs 89%, tensor cores 13%, memory 45%\n" in write_report(busy_gpu())
    frame = busy_gpu(sm=None, tensor=None)
    missing = dict.fromkeys(("sm_percent", "tensor_percent"), "no way")
    sensors = replace(frame.sensors, latest=replace(frame.sensors.latest, missing=missing))
    text = write_report(replace(frame, sensors=sensors))
    assert "\nUtilisation: memory 45%; SMs, tensor cores n/a (no way)\n" in text
    assert "Utilisation" not in write_report(frames.cpu_frame())
