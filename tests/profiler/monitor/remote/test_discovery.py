import pytest

from onnxtop.profiler.frame import Device
from onnxtop.profiler.monitor.remote.discovery import runs_on_every_card
from onnxtop.profiler.protocol.messages import Probe, ProviderProbe
from onnxtop.profiler.settings import RunSettings
from tests.support.machines import machine

NVIDIA_CARD, AMD_GRAPHICS = ("0x10de", "0x030200"), ("0x1002", "0x030000")


@pytest.mark.parametrize(
    ("asked", "working", "pci", "gpus", "provider"),
    [
        ("auto", 2, [NVIDIA_CARD], 2, "gpu"),
        ("cuda", 2, [NVIDIA_CARD], 2, "cuda"),
        ("cpu", 2, [NVIDIA_CARD], 0, "cpu"),
        ("rocm", 2, [NVIDIA_CARD], 0, "rocm"),
        ("auto", 0, [], 0, "auto"),
        ("auto", 0, [AMD_GRAPHICS], 0, "auto"),
        pytest.param("auto", 0, [NVIDIA_CARD], 0, "gpu", id="a dead GPU is not hidden by the CPU"),
    ],
)
def test_each_gpu_gets_a_run(tmp_path, asked, working, pci, gpus, provider):
    devices = tuple(Device("nvidia", "H100", number) for number in range(working))
    cpu = ProviderProbe("cpu", "CPU", True, (Device("cpu", "EPYC"),))
    probe = Probe("1.0", (ProviderProbe("cuda", "CUDA", True, devices), cpu))
    settings = RunSettings(model="m.onnx", provider=asked)

    found, runs = runs_on_every_card(settings, lambda: probe, machine(tmp_path, pci=pci))

    assert found == gpus
    assert [(run.provider, run.device) for run in runs] == [(provider, n) for n in range(gpus or 1)]
