"""What the CUDA provider learns from the driver, over a stand-in compiled against cuda.h."""

import pytest

pytestmark = pytest.mark.nvidia

LOAD = """
import onnxruntime
from onnxtop.profiler.backends.nvidia.provider import CudaProvider
from onnxtop.profiler.backends.provider import ProviderUnavailableError
from onnxtop.profiler.settings import RunSettings

onnxruntime.preload_dlls = lambda: None
provider = CudaProvider(RunSettings(model="m", {settings}))
try:
    devices = [(each.name, each.ordinal, each.pci_address) for each in provider.load()]
    result = dict(devices=devices, tf32=provider.uses_tf32(), driver=provider.driver_version())
except ProviderUnavailableError as error:
    result = str(error)
"""


@pytest.fixture
def load(on_driver, monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "NVIDIA_TF32_OVERRIDE"):
        monkeypatch.delenv(name, raising=False)
    return lambda settings="", **variables: on_driver(LOAD.format(settings=settings), **variables)


def test_the_devices_and_the_version(load):
    loaded = load()
    assert loaded["devices"] == [
        ["NVIDIA H200", 0, "0000:18:00.0"],
        ["Tesla T4", 1, "0000:c1:00.0"],
    ]
    assert loaded["driver"].endswith("CUDA 12.8")


@pytest.mark.parametrize(
    ("settings", "variables", "tf32"),
    [
        ("", {}, True),
        ("device=1", {}, False),
        ("provider_options=dict(use_tf32='0')", {}, False),
        ("", {"NVIDIA_TF32_OVERRIDE": "0"}, False),
    ],
)
def test_tf32_is_claimed_only_where_it_is_used(load, settings, variables, tf32):
    assert load(settings, **variables)["tf32"] is tf32


def test_the_drivers_own_words_say_why_there_is_no_gpu(load):
    assert load(CUDA_VISIBLE_DEVICES="") == "the NVIDIA driver says: no device is detected"


TENSORRT = """
import onnxruntime
from onnxtop.profiler.backends.registry import backend_of, provider_named
from onnxtop.profiler.settings import RunSettings

onnxruntime.preload_dlls = lambda: None
onnxruntime.get_available_providers = lambda: [f"{{name}}ExecutionProvider" for name in {built}]
settings = RunSettings(model="m", provider="TensorRT", device=1, fp16=True)
provider = provider_named(settings.provider)(settings)
device, backend = provider.load()[1], backend_of(provider.vendor)
result = (
    provider.attach(None, provider.options(None)),
    [device.pci_address, *backend.tracer_names, backend.sensors()[0].name],
    len(provider.notes()),
)
"""


def test_tensorrt_keeps_the_gpus_tracer_and_sensor_and_leaves_nodes_to_cuda(on_driver):
    own = ["TensorrtExecutionProvider", {"trt_fp16_enable": "True", "device_id": "1"}]
    cuda, cpu = ["CUDAExecutionProvider", {"device_id": "1"}], "CPUExecutionProvider"
    parts = ["0000:c1:00.0", "cupti", "NVML"]
    assert on_driver(TENSORRT.format(built=("Tensorrt", "CUDA"))) == [[own, cuda, cpu], parts, 0]
    assert on_driver(TENSORRT.format(built=("Tensorrt",))) == [[own, cpu], parts, 1]
