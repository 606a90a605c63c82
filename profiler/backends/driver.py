"""Whose GPUs are in this machine, and what keeps this user from their driver."""

import contextlib
import grp
import os
from pathlib import Path
from typing import NamedTuple

from onnxtop.profiler.frame import Vendor

_PCI_VENDORS: dict[str, Vendor] = {"0x1002": "amd", "0x10de": "nvidia"}
_PCI_GPU_CLASSES = ("0x03", "0x12")  # display controllers, and accelerators such as the MI300
_DRIVERS: dict[Vendor, str] = {"amd": "amdgpu", "nvidia": "nvidia"}
# The first is the driver's own file. Of each pattern, one file must be open to the user.
_DEVICE_FILES = {"amd": ("kfd", "dri/renderD*"), "nvidia": ("nvidiactl", "nvidia[0-9]*")}
_CONTAINER_FLAGS = {"amd": "--device=/dev/kfd --device=/dev/dri", "nvidia": "--gpus all"}


class Fault(NamedTuple):
    cause: str
    fix: str


def gpu_vendors(root: Path) -> list[Vendor]:
    """Whose GPUs are in this machine, whether or not they can be used."""
    on_bus = set()
    for device in root.glob("sys/bus/pci/devices/*"):
        with contextlib.suppress(OSError):
            if (device / "class").read_text().startswith(_PCI_GPU_CLASSES):
                on_bus.add(_PCI_VENDORS.get((device / "vendor").read_text().strip()))
    return [vendor for vendor in _DRIVERS if vendor in on_bus or _has_driver_file(vendor, root)]


def driver_fault(vendor: Vendor, root: Path) -> Fault | None:
    """None if the driver's device files are there, and open to this user."""
    for pattern in _DEVICE_FILES[vendor]:
        files = sorted(root.glob(f"dev/{pattern}"))
        if not files:
            return _why_absent(vendor, f"/dev/{pattern}", root)
        if not any(os.access(file, os.R_OK | os.W_OK) for file in files):
            cause = f"no permission to open /{files[0].relative_to(root)}"
            return Fault(cause, _access_command(files[0]))
    return None


def _has_driver_file(vendor: Vendor, root: Path) -> bool:
    return (root / "dev" / _DEVICE_FILES[vendor][0]).exists()


def _why_absent(vendor: Vendor, file: str, root: Path) -> Fault:
    driver = _DRIVERS[vendor]
    if (root / "sys/module" / driver).exists() or _has_driver_file(vendor, root):
        return Fault(
            f"the {driver} driver is loaded, but {file} is missing",
            f"in a container, start it with: {_CONTAINER_FLAGS[vendor]}",
        )
    return Fault(f"the {driver} driver is not loaded", f"sudo modprobe {driver}")


def _access_command(file: Path) -> str:
    gid = file.stat().st_gid
    try:
        group = grp.getgrgid(gid).gr_name
    except KeyError:  # the host's group has no name inside a container
        return f"start the container with: --group-add {gid}"
    if gid == 0:
        return f"sudo setfacl -m u:$USER:rw {file}"
    return f"sudo usermod -aG {group} $USER, then log in again"
