"""The checks of `doctor` that need no runner: packages, device files and variables."""

import contextlib
import grp
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from onnxtop.profiler.frame import Vendor
from onnxtop.profiler.runtime.flavours import install_command

VENDOR_NAMES: dict[Vendor, str] = {"amd": "AMD", "nvidia": "NVIDIA"}

_PACKAGE_SUFFIXES = ("", "-gpu", "-migraphx", "-rocm", "-openvino", "-qnn", "-training", "-webgpu")
_FLAVOUR_SIGNS = {
    "nvidia": "cuda",  # first, since such a card often sits beside AMD's integrated graphics
    "amd": "migraphx",
    "onnxruntime-gpu": "cuda",
    "onnxruntime-migraphx": "migraphx",
    "onnxruntime-rocm": "rocm",
}
_PCI_VENDORS: dict[str, Vendor] = {"0x1002": "amd", "0x10de": "nvidia"}
_PCI_GPU_CLASSES = ("0x03", "0x12")  # display controllers, and accelerators such as the MI300
_DRIVERS = {"amd": "amdgpu", "nvidia": "nvidia"}
# The first is the driver's own file. Of each pattern, one file must be open to the user.
_DEVICE_FILES = {"amd": ("kfd", "dri/renderD*"), "nvidia": ("nvidiactl", "nvidia[0-9]*")}
_CONTAINER_FLAGS = {"amd": "--device=/dev/kfd --device=/dev/dri", "nvidia": "--gpus all"}
_ROCR, _HIP, _CUDA = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"


@dataclass(frozen=True)
class Check:
    """One line of `doctor`. `n/a` is for what this machine has no use for."""

    state: Literal["ok", "FAIL", "n/a"]
    subject: str
    detail: str
    fix: str = ""


def installed_runtimes() -> dict[str, str]:
    """The version of each flavour of ONNX Runtime in the folder that it is imported from."""
    spec = importlib.util.find_spec("onnxruntime")
    folders = [str(Path(spec.origin).parents[1])] if spec and spec.origin else sys.path
    return {
        name: package.version
        for name in (f"onnxruntime{suffix}" for suffix in _PACKAGE_SUFFIXES)
        for package in importlib.metadata.distributions(name=name, path=folders)
    }


def check_packages(runtimes: Mapping[str, str], reinstall: str) -> Iterator[Check]:
    listed = ", ".join(f"{name} {version}" for name, version in runtimes.items())
    if len(runtimes) > 1:
        detail = f"{listed} share one folder, so the last one installed overwrote the others"
        yield Check("FAIL", "packages", detail, reinstall)
    elif runtimes:
        yield Check("ok", "packages", listed)


def reinstall_command(runtimes: Mapping[str, str], vendors: Sequence[Vendor]) -> str:
    removal = f"pip uninstall -y {' '.join(runtimes)} && " if runtimes else ""
    # On a login node there is no GPU, and the packages tell which one the other nodes have.
    signs = {*vendors, *runtimes}
    flavour = next((flavour for sign, flavour in _FLAVOUR_SIGNS.items() if sign in signs), "cpu")
    return removal + install_command(flavour)


def gpu_vendors(root: Path) -> list[Vendor]:
    """Whose GPUs are in this machine, whether or not they can be used."""
    on_bus = set()
    for device in root.glob("sys/bus/pci/devices/*"):
        with contextlib.suppress(OSError):
            if (device / "class").read_text().startswith(_PCI_GPU_CLASSES):
                on_bus.add(_PCI_VENDORS.get((device / "vendor").read_text().strip()))
    return [vendor for vendor in VENDOR_NAMES if vendor in on_bus or _has_driver_file(vendor, root)]


def _has_driver_file(vendor: Vendor, root: Path) -> bool:
    return (root / "dev" / _DEVICE_FILES[vendor][0]).exists()


def check_device_files(vendor: Vendor, root: Path) -> Check:
    subject = f"{VENDOR_NAMES[vendor]} driver"
    usable = []
    for pattern in _DEVICE_FILES[vendor]:
        files = sorted(root.glob(f"dev/{pattern}"))
        if not files:
            return Check("FAIL", subject, *_why_absent(vendor, f"/dev/{pattern}", root))
        allowed = [file for file in files if os.access(file, os.R_OK | os.W_OK)]
        if not allowed:
            detail = f"no permission to open /{files[0].relative_to(root)}"
            return Check("FAIL", subject, detail, _access_command(files[0]))
        usable.append(f"/{allowed[0].relative_to(root)}")
    return Check("ok", subject, f"{' and '.join(usable)} are open to this user")


def _why_absent(vendor: Vendor, file: str, root: Path) -> tuple[str, str]:
    driver = _DRIVERS[vendor]
    if (root / "sys/module" / driver).exists() or _has_driver_file(vendor, root):
        return (
            f"the {driver} driver is loaded, but {file} is missing",
            f"in a container, start it with: {_CONTAINER_FLAGS[vendor]}",
        )
    return f"there is a GPU, but the {driver} driver is not loaded", f"sudo modprobe {driver}"


def _access_command(file: Path) -> str:
    gid = file.stat().st_gid
    try:
        group = grp.getgrgid(gid).gr_name
    except KeyError:  # the host's group has no name inside a container
        return f"start the container with: --group-add {gid}"
    if gid == 0:
        return f"sudo setfacl -m u:$USER:rw {file}"
    return f"sudo usermod -aG {group} $USER, then log in again"


def check_visibility(vendor: Vendor, environment: Mapping[str, str]) -> Iterator[Check]:
    """The variables that hide GPUs, if any is set."""
    names = (_ROCR, _HIP, _CUDA) if vendor == "amd" else (_CUDA,)
    given = {name: environment[name].strip() for name in names if name in environment}
    if given:
        listed = " ".join(f"{name}={value}" for name, value in given.items())
        if fault := _visibility_fault(vendor, given):
            culprit, effect = fault
            yield Check("FAIL", "visibility", f"{listed}: {effect}", f"unset {culprit}")
        else:
            yield Check("ok", "visibility", listed)


def _visibility_fault(vendor: Vendor, given: Mapping[str, str]) -> tuple[str, str] | None:
    for name, value in given.items():
        # HIP takes an empty variable of its own as unset.
        if value.startswith("-") or (not value and (vendor == "nvidia" or name == _ROCR)):
            return name, f"{name} hides every GPU"
    if given.get(_HIP) and given.get(_CUDA) and given[_HIP] != given[_CUDA]:
        return _CUDA, f"they disagree, and {_CUDA} is ignored"
    inner = _HIP if given.get(_HIP) else _CUDA
    if given.get(_ROCR) and given.get(inner):
        left = len(given[_ROCR].split(","))
        indexes = [word.strip() for word in given[inner].split(",")]
        if any(index.isdecimal() and float(index) >= left for index in indexes):
            return inner, f"{inner} counts from 0 among the {left} that {_ROCR} leaves"
    return None
