"""The host's load and memory, for a run on the CPU."""

import contextlib
from typing import Any

import psutil

from onnxtop.profiler.frame import UTILISATION, Device, Reading

_GPU_ONLY = (
    "power_w", "power_cap_w", "energy_j", "memory_clock_mhz", "throttling", "processes",
    *UTILISATION,
)  # fmt: skip
_CPU_CHIPS = ("coretemp", "k10temp", "cpu_thermal")


class HostSensor:
    name = "psutil"

    def __init__(self, device: Device) -> None:
        self._has_polled = False

    def read(self) -> Reading:
        percents = psutil.cpu_percent(percpu=True)  # since the last call
        if not self._has_polled:
            percents, self._has_polled = [], True
        memory = psutil.virtual_memory()
        optional: dict[str, Any] = {
            "busy_percent": sum(percents) / len(percents) if percents else None,
            "clock_mhz": _clock_mhz(),
            "temperature_c": _temperature_c(),
        }
        return Reading(
            **optional,
            memory_used_bytes=memory.total - memory.available,
            memory_total_bytes=memory.total,
            missing=dict.fromkeys(_GPU_ONLY, "read on GPUs only")
            | {field: "the host does not say" for field, v in optional.items() if v is None},
            core_percents=tuple(map(round, percents)),
        )

    def close(self) -> None:
        pass


def _clock_mhz() -> float | None:
    with contextlib.suppress(OSError, NotImplementedError, ValueError):
        if frequency := psutil.cpu_freq():
            return frequency.current or None
    return None


def _temperature_c() -> float | None:
    with contextlib.suppress(OSError, ValueError):
        chips = psutil.sensors_temperatures()
        return max((s.current for chip in _CPU_CHIPS for s in chips.get(chip, [])), default=None)
    return None
