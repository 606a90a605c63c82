import os

import pytest

from onnxtop.profiler.backends.amd.hip import explain_no_gpu
from onnxtop.profiler.backends.driver import driver_fault, gpu_vendors
from onnxtop.profiler.workflows.doctor.machine import check_device_files

AMD_FILES = ("dev/kfd", "dev/dri/renderD128")


def make(root, *names, pci=()):
    files = dict.fromkeys(names, "")
    for slot, (vendor, kind) in enumerate(pci):
        device = f"sys/bus/pci/devices/0000:0{slot}:00.0"
        files |= {f"{device}/vendor": f"{vendor}\n", f"{device}/class": f"{kind}\n"}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("names", "pci", "vendors"),
    [
        ((), [("0x1002", "0x120000")], ["amd"]),
        ((), [("0x10de", "0x030200")], ["nvidia"]),
        ((), [("0x1002", "0x040300"), ("0x1a03", "0x030000")], []),  # a sound device and a BMC
        (("dev/kfd", "dev/nvidiactl"), [], ["amd", "nvidia"]),
    ],
)
def test_gpus_are_found_on_the_bus_or_by_their_files(tmp_path, names, pci, vendors):
    assert gpu_vendors(make(tmp_path, *names, pci=pci)) == vendors


@pytest.mark.parametrize(
    ("vendor", "names", "cause", "fix"),
    [
        ("amd", (), "amdgpu driver is not loaded", "sudo modprobe amdgpu"),
        ("amd", ("sys/module/amdgpu/x",), "/dev/kfd is missing", "--device=/dev/kfd"),
        ("amd", ("sys/module/amdgpu/x", "dev/kfd"), "/dev/dri/renderD* is", "--device=/dev/dri"),
        ("amd", ("dev/kfd",), "/dev/dri/renderD* is missing", "--device=/dev/dri"),
        ("nvidia", ("sys/module/nvidia/x",), "/dev/nvidiactl is missing", "--gpus all"),
    ],
)
def test_a_missing_device_file_has_its_cause_and_fix(tmp_path, vendor, names, cause, fix):
    fault = driver_fault(vendor, make(tmp_path, *names))
    assert cause in fault.cause
    assert fix in fault.fix
    assert check_device_files(vendor, tmp_path).fix == fault.fix


def test_one_open_render_node_is_enough_and_a_closed_kfd_is_not(tmp_path, monkeypatch):
    root = make(tmp_path, *AMD_FILES, "dev/dri/renderD129")
    closed = {"renderD128"}
    monkeypatch.setattr(os, "access", lambda path, mode: path.name not in closed)
    assert check_device_files("amd", root).state == "ok"
    closed.add("kfd")
    check = check_device_files("amd", root)
    assert (check.state, check.detail) == ("FAIL", "no permission to open /dev/kfd")
    assert check.fix.startswith("sudo ")


def test_an_empty_list_of_gpus_is_explained_by_driver_and_variables(tmp_path, monkeypatch):
    for prefix in ("ROCR", "HIP", "CUDA"):
        monkeypatch.delenv(f"{prefix}_VISIBLE_DEVICES", raising=False)
    assert explain_no_gpu(tmp_path) == "the amdgpu driver is not loaded (fix: sudo modprobe amdgpu)"
    assert explain_no_gpu(make(tmp_path, *AMD_FILES)) is None
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "2")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "2")
    assert "ROCR_VISIBLE_DEVICES=2 and HIP_VISIBLE_DEVICES=2 may hide" in explain_no_gpu(tmp_path)
