import os

import pytest

from onnxtop.profiler.backends.amd.access import explain_no_gpu
from onnxtop.profiler.backends.registry import backend_of, gpu_backends
from onnxtop.profiler.workflows.doctor.machine import check_device_files
from tests.support.machines import machine

AMD_FILES = ("dev/kfd", "dev/dri/renderD128")


@pytest.mark.parametrize(
    ("names", "pci", "vendors"),
    [
        ((), [("0x1002", "0x120000")], ["amd"]),
        ((), [("0x10de", "0x030200")], ["nvidia"]),
        ((), [("0x1002", "0x040300"), ("0x1a03", "0x030000")], []),  # a sound device and a BMC
        (("dev/kfd", "dev/nvidiactl"), [], ["nvidia", "amd"]),
    ],
)
def test_gpus_are_found_on_the_bus_or_by_their_files(tmp_path, names, pci, vendors):
    assert [each.vendor for each in gpu_backends(machine(tmp_path, *names, pci=pci))] == vendors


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
    fault = backend_of(vendor).driver.fault(machine(tmp_path, *names))
    assert cause in fault.cause
    assert fix in fault.fix
    assert check_device_files(backend_of(vendor), tmp_path).fix == fault.fix


def test_one_open_render_node_is_enough_and_a_closed_kfd_is_not(tmp_path, monkeypatch):
    root = machine(tmp_path, *AMD_FILES, "dev/dri/renderD129")
    closed = {"renderD128"}
    monkeypatch.setattr(os, "access", lambda path, mode: path.name not in closed)
    assert check_device_files(backend_of("amd"), root).state == "ok"
    closed.add("kfd")
    check = check_device_files(backend_of("amd"), root)
    assert (check.state, check.detail) == ("FAIL", "no permission to open /dev/kfd")
    assert check.fix.startswith("sudo ")


def test_an_empty_list_of_gpus_is_explained_by_driver_and_variables(tmp_path, monkeypatch):
    for prefix in ("ROCR", "HIP", "CUDA"):
        monkeypatch.delenv(f"{prefix}_VISIBLE_DEVICES", raising=False)
    assert explain_no_gpu(tmp_path) == "the amdgpu driver is not loaded (fix: sudo modprobe amdgpu)"
    assert explain_no_gpu(machine(tmp_path, *AMD_FILES)) is None
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "2")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "2")
    assert "ROCR_VISIBLE_DEVICES=2 and HIP_VISIBLE_DEVICES=2 may hide" in explain_no_gpu(tmp_path)


def test_the_version_is_the_modules_own_or_none(tmp_path):
    driver = backend_of("amd").driver
    assert driver.version(machine(tmp_path, "sys/module/amdgpu/refcnt")) is None
    (tmp_path / "sys/module/amdgpu/version").write_text("6.12.12\n")
    assert driver.version(tmp_path) == "amdgpu 6.12.12"
