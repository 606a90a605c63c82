"""AMD GPUs through the files of the amdgpu driver, which need neither ROCm nor root."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from onnxtop.profiler.backends.sensor import SensorUnavailableError
from onnxtop.profiler.frame import Device, Reading

DRIVER_FOLDER = Path("/sys/bus/pci/drivers/amdgpu")

_PCI_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")


class _Source(NamedTuple):
    files: tuple[str, ...]
    """The first that holds a value counts."""
    per_unit: int = 1
    lowest: int = 1
    """The driver writes 0 for much that it does not measure."""
    highest: int = 2**62


_SOURCES = {
    "power_w": _Source(("hwmon/*/power1_input", "hwmon/*/power1_average"), 10**6, 1, 10**10),
    "power_cap_w": _Source(("hwmon/*/power1_cap",), 10**6),
    "busy_percent": _Source(("gpu_busy_percent",), 1, 0, 100),
    "bandwidth_percent": _Source(("mem_busy_percent",), 1, 0, 100),
    "memory_used_bytes": _Source(("mem_info_vram_used",), 1, 0),
    "memory_total_bytes": _Source(("mem_info_vram_total",)),
    "clock_mhz": _Source(("hwmon/*/freq1_input",), 10**6, 0, 10**10),
    "memory_clock_mhz": _Source(("hwmon/*/freq2_input",), 10**6, 0, 10**10),
    # The junction, which is what throttles, and else the edge.
    "temperature_c": _Source(("hwmon/*/temp2_input", "hwmon/*/temp1_input"), 1000, 1, 200_000),
}
_NEEDS_AMDSMI = dict.fromkeys(("energy_j", "throttling", "processes"), "only amdsmi reports it")
NEEDS_A_PROFILER = dict.fromkeys(
    ("sm_percent", "tensor_percent"), "AMD tells it only to a profiler"
)


def list_devices(driver: Path = DRIVER_FOLDER) -> tuple[Device, ...]:
    """Every AMD GPU of the node, in order of PCI address."""
    cards = sorted(card for card in driver.glob("*") if _PCI_ADDRESS.fullmatch(card.name))
    return tuple(Device("amd", _name(card), index, card.name) for index, card in enumerate(cards))


def matching_address(device: Device, addresses: Sequence[str]) -> str:
    """Which of `addresses` is this device's, or raise `SensorUnavailableError`."""
    if device.pci_address is None:
        raise SensorUnavailableError(f"the PCI address of {device.name} is not known")
    # A partition of a GPU has a made-up function number, and shares the sensors of function 0.
    for address in (device.pci_address, device.pci_address[:-1] + "0"):
        if address in addresses:
            return address
    raise SensorUnavailableError(f"no AMD GPU is listed at {device.pci_address}")


class SysfsSensor:
    name = "sysfs"

    def __init__(self, device: Device, driver: Path = DRIVER_FOLDER) -> None:
        if not driver.is_dir():
            raise SensorUnavailableError(
                f"{driver} does not exist: the amdgpu driver is not loaded"
            )
        self._card = driver / matching_address(device, [card.name for card in driver.iterdir()])

    def read(self) -> Reading:
        values: dict[str, Any] = {field: self.read_field(field) for field in _SOURCES}
        missing = {
            field: "the driver reports none for this GPU"
            for field, value in values.items()
            if value is None
        }
        return Reading(**values, missing=missing | _NEEDS_AMDSMI | NEEDS_A_PROFILER)

    def read_field(self, field: str) -> float | None:
        """One field of a `Reading`."""
        source = _SOURCES.get(field, _Source(()))
        for pattern in source.files:
            text = _text(self._card, pattern)
            if text.isdecimal() and len(text) < 20 and source.lowest <= int(text) <= source.highest:
                return int(text) if source.per_unit == 1 else int(text) / source.per_unit
        return None

    def close(self) -> None:
        pass


def _name(card: Path) -> str:
    return _text(card, "product_name") or f"AMD GPU {_text(card, 'device')}".strip()


def _text(card: Path, pattern: str) -> str:
    """The text of a card's file.

    It is empty if the file is absent, or fails as it does while the GPU resets or sleeps.
    """
    try:
        return next(card.glob(pattern)).read_text(errors="replace").strip()
    except (OSError, StopIteration):
        return ""
