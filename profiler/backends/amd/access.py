"""What can keep a process from AMD's GPUs: the driver's files, and the variables that hide them."""

import os
from collections.abc import Mapping
from pathlib import Path

from onnxtop.profiler.backends.driver import ROOT, Driver, Fault

PCI_VENDOR = 0x1002
DRIVER = Driver(
    module="amdgpu",
    pci_vendor=hex(PCI_VENDOR),
    device_files=("kfd", "dri/renderD*"),
    container_flags="--device=/dev/kfd --device=/dev/dri",
    serves_integrated_gpus=True,
)
ROCR, HIP, CUDA = VISIBILITY_VARIABLES = (
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
)


def conflict_between(given: Mapping[str, str]) -> Fault | None:
    """How these values of the visibility variables, none of them empty, contradict each other."""
    if HIP in given and given.get(CUDA, given[HIP]) != given[HIP]:
        return Fault(f"they disagree, and {CUDA} is ignored", f"unset {CUDA}")
    inner = HIP if HIP in given else CUDA
    if ROCR in given and inner in given:
        left = len(given[ROCR].split(","))
        indexes = [word.strip() for word in given[inner].split(",")]
        if any(index.isdecimal() and float(index) >= left for index in indexes):
            cause = f"{inner} counts from 0 among the {left} that {ROCR} leaves"
            return Fault(cause, f"unset {inner}")
    return None


def explain_no_gpu(root: Path = ROOT) -> str | None:
    """The usual causes of an empty list of GPUs, each with its cure."""
    causes = []
    if fault := DRIVER.fault(root):
        causes.append(f"{fault.cause} (fix: {fault.fix})")
    if hiding := [
        f"{name}={os.environ[name]}" for name in VISIBILITY_VARIABLES if name in os.environ
    ]:
        causes.append(
            f"{' and '.join(hiding)} may hide every GPU. Use one such variable at most, "
            "or none and --device"
        )
    return ". Also, ".join(causes) or None
