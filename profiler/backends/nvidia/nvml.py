"""NVIDIA's sensors, through NVML."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from onnxtop.profiler.backends.nvidia.gpm import METRICS, Gpm
from onnxtop.profiler.backends.sensor import SensorUnavailableError
from onnxtop.profiler.frame import Device, Reading

# Bits of the reasons for lowered clocks. An idle GPU and a user's own limit are not throttling.
_THROTTLE_CAUSES = {"power": 0x4 | 0x80, "temperature": 0x20 | 0x40, "hardware slowdown": 0x8}


class NvmlSensor:
    name = "NVML"

    def __init__(self, device: Device) -> None:
        nvml = self._nvml = _start()
        try:
            gpu = nvml.nvmlDeviceGetHandleByPciBusId(device.pci_address)
        except nvml.NVMLError as error:
            _stop(nvml)
            raise SensorUnavailableError(
                f"NVML has no GPU at {device.pci_address}: {error}"
            ) from None

        def memory() -> Any:
            return nvml.nvmlDeviceGetMemoryInfo(gpu, nvml.nvmlMemory_v2)  # less the driver's share

        self._gpm = Gpm(nvml, gpu)
        self._metrics: dict[str, Callable[[], Any]] = {
            "power_w": lambda: nvml.nvmlDeviceGetPowerUsage(gpu) / 1000,
            "power_cap_w": lambda: nvml.nvmlDeviceGetEnforcedPowerLimit(gpu) / 1000,
            "busy_percent": lambda: float(nvml.nvmlDeviceGetUtilizationRates(gpu).gpu),
            "memory_used_bytes": lambda: memory().used,
            "memory_total_bytes": lambda: memory().total,
            "clock_mhz": lambda: float(nvml.nvmlDeviceGetClockInfo(gpu, nvml.NVML_CLOCK_SM)),
            "memory_clock_mhz": lambda: float(
                nvml.nvmlDeviceGetClockInfo(gpu, nvml.NVML_CLOCK_MEM)
            ),
            "temperature_c": lambda: float(_temperature(nvml, gpu)),
            "throttling": lambda: _causes(nvml.nvmlDeviceGetCurrentClocksEventReasons(gpu)),
            "processes": lambda: len(nvml.nvmlDeviceGetComputeRunningProcesses(gpu)),
            **{field: functools.partial(self._gpm.percent, field) for field in METRICS},
            # Last, so that it is nearest to the moment that the reading is stamped with.
            "energy_j": lambda: nvml.nvmlDeviceGetTotalEnergyConsumption(gpu) / 1000,
        }

    def read(self) -> Reading:
        values, missing = {}, {}
        self._gpm.sample()
        for field, metric in self._metrics.items():
            try:
                values[field] = metric()
            except Exception as error:  # a later package may lack a call altogether
                missing[field] = f"NVML: {error}"
        return Reading(**values, missing=missing)

    def close(self) -> None:
        self._gpm.close()
        _stop(self._nvml)


def list_devices() -> tuple[Device, ...]:
    nvml = _start()
    try:
        gpus = map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount()))
        return tuple(
            Device("nvidia", nvml.nvmlDeviceGetName(gpu), index, _address(nvml, gpu))
            for index, gpu in enumerate(gpus)
        )
    except nvml.NVMLError as error:
        raise SensorUnavailableError(f"NVML: {error}") from None
    finally:
        nvml.nvmlShutdown()


def _start() -> Any:
    try:
        import pynvml
    except ImportError:
        raise SensorUnavailableError("NVML needs: pip install nvidia-ml-py") from None
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        raise SensorUnavailableError(f"NVML: {error}") from None
    return pynvml


def _stop(nvml: Any) -> None:
    with contextlib.suppress(nvml.NVMLError):
        nvml.nvmlShutdown()  # counted, so other sensors stay open


def _temperature(nvml: Any, gpu: Any) -> Any:
    try:
        return nvml.nvmlDeviceGetTemperatureV(gpu, nvml.NVML_TEMPERATURE_GPU)
    except nvml.NVMLError_FunctionNotFound:  # an older driver has only the call that CUDA 14 drops
        return nvml.nvmlDeviceGetTemperature(gpu, nvml.NVML_TEMPERATURE_GPU)


def _address(nvml: Any, gpu: Any) -> str:
    pci = nvml.nvmlDeviceGetPciInfo(gpu)
    return f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0"


def _causes(reasons: int) -> tuple[str, ...]:
    return tuple(cause for cause, bits in _THROTTLE_CAUSES.items() if reasons & bits)
