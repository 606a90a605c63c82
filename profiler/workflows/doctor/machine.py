"""The checks of `doctor` that need no runner: packages, device files and variables."""

import importlib.metadata
import importlib.util
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from onnxtop.profiler.backends.driver import driver_fault
from onnxtop.profiler.backends.install import install_command
from onnxtop.profiler.frame import Vendor

VENDOR_NAMES: dict[Vendor, str] = {"amd": "AMD", "nvidia": "NVIDIA"}

_PACKAGE_SUFFIXES = ("", "-gpu", "-migraphx", "-rocm", "-openvino", "-qnn", "-training", "-webgpu")
_FLAVOUR_SIGNS = {
    "nvidia": "cuda",  # first, since such a card often sits beside AMD's integrated graphics
    "amd": "migraphx",
    "onnxruntime-gpu": "cuda",
    "onnxruntime-migraphx": "migraphx",
    "onnxruntime-rocm": "rocm",
}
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


def import_problem() -> str | None:
    """Why ONNX Runtime cannot be imported, tried in a process of its own. None if it can."""
    done = subprocess.run(
        [sys.executable, "-P", "-c", "import onnxruntime"],
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if not done.returncode:
        return None
    return done.stderr.strip().rpartition("\n")[2] or f"it crashed with status {done.returncode}"


def check_device_files(vendor: Vendor, root: Path) -> Check:
    subject = f"{VENDOR_NAMES[vendor]} driver"
    if fault := driver_fault(vendor, root):
        return Check("FAIL", subject, fault.cause, fault.fix)
    return Check("ok", subject, "its device files are open to this user")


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
