"""AMD GPUs through amdsmi, with sysfs for whatever it leaves out."""

import contextlib
import ctypes
import math
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from onnxtop.profiler.backends.amd.sensors.amdsmi_package import describe_error, load_amdsmi
from onnxtop.profiler.backends.amd.sensors.sysfs import (
    DRIVER_FOLDER,
    NEEDS_A_PROFILER,
    SysfsSensor,
    matching_address,
)
from onnxtop.profiler.backends.sensor import SensorUnavailableError
from onnxtop.profiler.frame import Device, Reading

_MIB = 2**20
_ALL_ONES = (2**16 - 1, 2**32 - 1, 2**64 - 1)  # how the firmware marks a missing value
_MAX_WATTS = 5000  # APUs put milliwatts where the others put watts
_MAX_MHZ = 10_000
_MAX_CELSIUS = 200
_PROCESS_LIST_PERIOD_S = 2.0  # calls must be a second apart
_MIN_PROCESS_BYTES = 16 * _MIB  # a process that has merely opened the GPU holds less

# MI300 and later count the time spent throttled.
_THROTTLE_COUNTERS = {
    "ppt_residency_acc": "power",
    "socket_thm_residency_acc": "temperature",
    "vr_thm_residency_acc": "temperature",
    "hbm_thm_residency_acc": "temperature",
    "prochot_residency_acc": "temperature",
}
# The others have a bit for each cause.
_THROTTLE_BITS = {"power": 0xFF, "current": 0xFF << 16, "temperature": 0xFFFF << 32}
_HOTSPOT_BIT = 1 << 36
_HOTSPOT_THROTTLES_FROM_C = 100


class EnergyCheck:
    """Tells whether an energy counter follows the power.

    On some cards, such as MI100, the counter stalls or jumps. One such step rules it out.
    """

    _MIN_INTERVAL_S = 0.25  # the firmware's table is cached for less
    _MIN_SHARE = 0.1  # of the power at both ends: the load may have dipped in between

    def __init__(self) -> None:
        self._passes = True
        self._last: tuple[float, float, float] | None = None

    def passes(self, joules: float, now_s: float, watts: float | None) -> bool:
        if self._last:
            last_joules, last_s, last_watts = self._last
            if now_s - last_s < self._MIN_INTERVAL_S:
                return self._passes
            counted_watts = (joules - last_joules) / (now_s - last_s)
            least_watts = self._MIN_SHARE * min(watts or 0, last_watts)
            self._passes &= least_watts < counted_watts <= _MAX_WATTS
        self._last = (joules, now_s, watts or 0)
        return self._passes


class _ProcessCounts:
    """The processes on each card, for all sensors together: a card must not be asked often."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[int, tuple[float, int | None]] = {}

    def of(self, smi: Any, handle: Any) -> int | None:
        with self._lock:
            listed_at, count = self._latest.get(handle.value, (-math.inf, None))
            if (now := time.monotonic()) - listed_at >= _PROCESS_LIST_PERIOD_S:
                self._latest[handle.value] = now, None  # a call that fails counts too
                processes = smi.amdsmi_get_gpu_process_list(handle)
                held = [process["memory_usage"]["vram_mem"] for process in processes]
                count = sum(size >= _MIN_PROCESS_BYTES for size in held)
                self._latest[handle.value] = now, count
            return count


_process_counts = _ProcessCounts()


class AmdsmiSensor:
    name = "amdsmi"

    def __init__(self, device: Device, driver: Path = DRIVER_FOLDER) -> None:
        self._smi = load_amdsmi()
        self._handle = self._find(device)
        self._sysfs: SysfsSensor | None = None
        with contextlib.suppress(SensorUnavailableError):
            self._sysfs = SysfsSensor(device, driver)
        self._table: Any = None
        self._previous_table: Any = None
        with contextlib.suppress(self._smi.AmdSmiException, AttributeError):
            self._metrics()  # throttling is a difference between two tables
        self._energy_check = EnergyCheck()
        self._readers: dict[str, Callable[[], object]] = {
            "power_w": self._power,
            "power_cap_w": self._power_cap,
            "energy_j": self._energy,
            "busy_percent": lambda: self._metric("average_gfx_activity", low=0, high=100),
            "memory_used_bytes": lambda: self._memory("vram_used", low=0),
            "memory_total_bytes": lambda: self._memory("vram_total", low=1),
            "clock_mhz": self._clock,
            "memory_clock_mhz": lambda: self._metric("current_uclk", high=_MAX_MHZ),
            "temperature_c": self._temperature,
            "throttling": self._throttling,
            "throttled_percent": self._throttled_percent,
            "bandwidth_percent": lambda: self._metric("average_umc_activity", low=0, high=100),
            "processes": lambda: _process_counts.of(self._smi, self._handle),
        }

    def read(self) -> Reading:
        self._previous_table, self._table = self._table, None
        values: dict[str, Any] = {}
        missing = {}
        for field, reader in self._readers.items():
            value, reason = None, "this GPU does not report it"
            try:
                value = reader()
            except Exception as error:  # calls, keys and errors differ between versions
                reason = f"amdsmi: {describe_error(error)}"
            if value is None and self._sysfs:
                value = self._sysfs.read_field(field)
            if value is None:
                missing[field] = reason
            values[field] = value
        return Reading(**values, missing=missing | NEEDS_A_PROFILER)

    def close(self) -> None:
        pass

    def _find(self, device: Device) -> Any:
        """The handle at the device's PCI address.

        amdsmi has an order of its own, and ignores the visibility variables.
        """
        try:
            listed = self._smi.amdsmi_get_processor_handles()
        except self._smi.AmdSmiException as error:
            raise SensorUnavailableError(f"amdsmi lists no GPU: {describe_error(error)}") from None
        handles: dict[str, Any] = {}
        for handle in listed:
            with contextlib.suppress(self._smi.AmdSmiException):
                handles.setdefault(self._smi.amdsmi_get_gpu_device_bdf(handle).lower(), handle)
        return handles[matching_address(device, list(handles))]

    def _metrics(self) -> Any:
        """The firmware's table, once a poll, from C: Python's form loses the throttle bits."""
        if self._table is None:
            wrapper = self._smi.amdsmi_wrapper
            table = wrapper.amdsmi_gpu_metrics_t()
            if status := wrapper.amdsmi_get_gpu_metrics_info(self._handle, ctypes.byref(table)):
                raise self._smi.AmdSmiLibraryException(status)
            self._table = table
        return self._table

    def _metric(self, *names: str, low: int = 1, high: float = math.inf) -> float | None:
        return _first_valid([getattr(self._metrics(), name, None) for name in names], low, high)

    def _power(self) -> float | None:
        # MI300 and later have the first, and the others the second. Half an MI250 has neither.
        return self._metric("current_socket_power", "average_socket_power", high=_MAX_WATTS)

    def _power_cap(self) -> float | None:
        cap = _first_valid([self._smi.amdsmi_get_power_cap_info(self._handle)["power_cap"]])
        return cap / 1e6 if cap and cap > _MAX_WATTS else cap  # microwatts, but watts in ROCm 6.0

    def _energy(self) -> float | None:
        energy = self._smi.amdsmi_get_energy_count(self._handle)
        count = _first_valid([energy.get("energy_accumulator"), energy.get("power")])
        microjoules = _first_valid([energy["counter_resolution"]])
        if not (count and microjoules):
            return None
        joules = count * microjoules / 1e6
        if not self._energy_check.passes(joules, time.monotonic(), self._power()):
            raise ValueError("the energy counter does not follow the power")
        return joules

    def _memory(self, key: str, low: int) -> int | None:
        mebibytes = self._smi.amdsmi_get_gpu_vram_usage(self._handle)[key]
        return None if mebibytes < low or mebibytes == 2**32 - 1 else int(mebibytes) * _MIB

    def _clock(self) -> float | None:
        """The core clock: the mean over the chiplets, where each has its own."""
        chiplets = [each for each in self._metrics().current_gfxclks if 0 < each <= _MAX_MHZ]
        if chiplets:
            return float(sum(chiplets) / len(chiplets))
        return self._metric("current_gfxclk", "average_gfxclk_frequency", high=_MAX_MHZ)

    def _temperature(self) -> float | None:
        return self._metric("temperature_hotspot", "temperature_edge", high=_MAX_CELSIUS)

    def _rise(self, counter: str) -> int:
        return int(getattr(self._table, counter) - getattr(self._previous_table, counter))

    def _throttled_percent(self) -> float | None:
        """Causes can overlap, so it is that of the commonest."""
        if not self._metric("accumulation_counter") or self._previous_table is None:
            return None
        if (ticks := self._rise("accumulation_counter")) <= 0:  # the table is still the same
            return None
        return min(100 * max(0, *map(self._rise, _THROTTLE_COUNTERS)) / ticks, 100.0)

    def _throttling(self) -> tuple[str, ...] | None:
        if self._metric("accumulation_counter"):
            if self._previous_table is None:
                return None
            causes = [cause for name, cause in _THROTTLE_COUNTERS.items() if self._rise(name) > 0]
            return tuple(dict.fromkeys(causes))
        bits = self._table.indep_throttle_status
        if bits in _ALL_ONES[1:]:
            return None
        if (self._temperature() or 0) < _HOTSPOT_THROTTLES_FROM_C:
            bits &= ~_HOTSPOT_BIT  # Radeon's firmware sets it even at idle
        return tuple(cause for cause, mask in _THROTTLE_BITS.items() if bits & mask)


def _first_valid(values: list[Any], low: int = 1, high: float = math.inf) -> float | None:
    for value in values:
        if isinstance(value, int | float) and value not in _ALL_ONES and low <= value <= high:
            return float(value)
    return None
