"""The sensor through the real nvidia-ml-py, over a stand-in that is compiled against nvml.h."""

import pytest

from onnxtop.profiler.frame import UTILISATION

pytestmark = pytest.mark.nvidia

PRELUDE = """
import time
import pynvml
from onnxtop.profiler.frame import Device
from onnxtop.profiler.monitor.sensors import DeviceSensors, list_gpus

def read(address="0000:18:00.0"):
    sensors = DeviceSensors(Device("nvidia", "GPU", 0, address))
    sensors.poll()
    time.sleep(0.12)
    return sensors.poll().reading
"""
READING = {
    "power_w": 569,
    "power_cap_w": 700,
    "energy_j": 81234.5,
    "busy_percent": 98,
    "memory_used_bytes": 3 << 30,
    "memory_total_bytes": 140 << 30,
    "clock_mhz": 1980,
    "memory_clock_mhz": 3201,
    "temperature_c": 71,
    "throttling": [],
    "processes": 2,
    "sm_percent": 89,
    "tensor_percent": 13,
    "bandwidth_percent": 45,
    "throttled_percent": None,
    "missing": {},
    "core_percents": [],
}


@pytest.fixture
def nvml(on_driver):
    return lambda code="result = read()", **keywords: on_driver(PRELUDE + code, **keywords)


@pytest.mark.parametrize("release", [535, 580])
def test_every_figure_is_read_in_its_unit(nvml, release):
    assert nvml(release=release) == READING


def test_the_calls_that_cuda_14_removes_are_not_needed(nvml):
    removal = (
        "del pynvml.nvmlDeviceGetTemperature, pynvml.nvmlDeviceGetCurrentClocksThrottleReasons"
    )
    assert nvml(f"{removal}; result = read()") == READING


def test_a_call_that_a_later_package_lacks_costs_its_figure_alone(nvml):
    reading = nvml("del pynvml.nvmlDeviceGetPowerUsage; result = read()")
    assert "nvmlDeviceGetPowerUsage" in reading["missing"].pop("power_w")
    assert reading == READING | {"power_w": None}


def test_a_figure_that_the_gpu_lacks_has_the_reason(nvml):
    lacking = {"energy_j": None, "missing": {"energy_j": "NVML: Not Supported"}}
    assert nvml(DOUBLE_FAULT="no-energy") == READING | lacking


def test_each_metric_of_gpm_has_its_own_status(nvml):
    lacking = {"tensor_percent": None, "missing": {"tensor_percent": "NVML: Not Supported"}}
    assert nvml(DOUBLE_FAULT="no-tensor") == READING | lacking


def test_an_older_gpu_has_no_utilisation_and_says_why(nvml):
    missing = nvml("result = read('0000:c1:00.0').missing")
    assert missing == dict.fromkeys(
        UTILISATION, "NVML: this GPU has no GPM, which came with Hopper"
    )


def test_gpm_is_never_sampled_too_soon_and_its_buffers_are_freed(nvml):
    code = """
import ctypes
sensors = DeviceSensors(Device("nvidia", "GPU", 0, "0000:18:00.0"))
seen, end = [], time.monotonic() + 0.4
while time.monotonic() < end or len(seen) < 3:
    reading = sensors.poll().reading
    seen.append(reading.sm_percent or reading.missing["sm_percent"])
    time.sleep(0.02)
allocated = ctypes.c_int.in_dll(ctypes.CDLL("libnvidia-ml.so.1"), "double_samples")
before = allocated.value
sensors.close()
result = list(dict.fromkeys(seen)), before, allocated.value
"""
    assert nvml(code) == [["NVML: it takes two polls", 89], 2, 0]


@pytest.mark.parametrize(
    ("reason", "causes"),
    [
        ("EventReasonGpuIdle", []),
        ("EventReasonApplicationsClocksSetting", []),
        ("EventReasonSwPowerCap", ["power"]),
        ("ThrottleReasonHwPowerBrakeSlowdown", ["power"]),
        ("EventReasonSwThermalSlowdown", ["temperature"]),
        ("ThrottleReasonHwThermalSlowdown", ["temperature"]),
        ("ThrottleReasonHwSlowdown", ["hardware slowdown"]),
    ],
)
def test_throttling(nvml, reason, causes):
    assert nvml(DOUBLE_REASONS=reason)["throttling"] == causes


def test_a_gpu_is_found_by_its_address_and_not_its_number(nvml):
    assert nvml("result = read('0000:c1:00.0').power_w") == 31.5
    assert nvml("result = read('0000:99:00.0').failure") == (
        "NVML has no GPU at 0000:99:00.0: Not Found"
    )


@pytest.mark.parametrize(
    ("fault", "cause"), [("no-driver", "NVML: Driver Not Loaded"), ("lost", "NVML: GPU is lost")]
)
def test_where_nothing_can_be_read_the_cause_is_given(nvml, fault, cause):
    assert nvml("result = read().failure", DOUBLE_FAULT=fault) == cause


def test_listing_the_gpus_leaves_an_open_sensor_working(nvml):
    code = """
sensors = DeviceSensors(Device("nvidia", "GPU", 0, "0000:18:00.0"))
sensors.poll()
gpus = [(gpu.name, gpu.ordinal, gpu.pci_address) for gpu in list_gpus() if gpu.vendor == "nvidia"]
time.sleep(0.12)
result = gpus, sensors.poll().reading
"""
    gpus = [["NVIDIA H200", 0, "0000:18:00.0"], ["NVIDIA L4", 1, "0000:c1:00.0"]]
    assert nvml(code) == [gpus, READING]
