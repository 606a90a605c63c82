import os

import pytest

from onnxtop.profiler.analysis import machine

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
    assert machine.gpu_vendors(make(tmp_path, *names, pci=pci)) == vendors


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
    check = machine.check_device_files(vendor, make(tmp_path, *names))
    assert check.state == "FAIL"
    assert cause in check.detail
    assert fix in check.fix


def test_one_open_render_node_is_enough_and_a_closed_kfd_is_not(tmp_path, monkeypatch):
    root = make(tmp_path, *AMD_FILES, "dev/dri/renderD129")
    closed = {"renderD128"}
    monkeypatch.setattr(os, "access", lambda path, mode: path.name not in closed)
    assert machine.check_device_files("amd", root).detail == (
        "/dev/kfd and /dev/dri/renderD129 are open to this user"
    )
    closed.add("kfd")
    check = machine.check_device_files("amd", root)
    assert (check.state, check.detail) == ("FAIL", "no permission to open /dev/kfd")
    assert check.fix.startswith("sudo ")


@pytest.mark.parametrize(
    ("vendor", "variables", "culprit"),
    [
        ("amd", "HIP=2", None),
        ("amd", "HIP=", None),
        ("amd", "HIP=2 CUDA=2", None),
        ("amd", "ROCR=2,3 HIP=1", None),
        ("amd", "ROCR=2 HIP=2", "HIP"),
        ("amd", "ROCR=2,3 CUDA=2,3", "CUDA"),
        ("amd", "HIP=0 CUDA=1", "CUDA"),
        ("amd", "HIP=-1", "HIP"),
        ("amd", "ROCR=", "ROCR"),
        ("nvidia", "CUDA=GPU-8932f937 HIP=-1", None),
        ("nvidia", "CUDA=", "CUDA"),
    ],
)
def test_visibility_variables(vendor, variables, culprit):
    pairs = (word.split("=") for word in variables.split())
    environment = {f"{name}_VISIBLE_DEVICES": value for name, value in pairs}
    [check] = machine.check_visibility(vendor, environment | {"HF_TOKEN": "secret"})
    assert (check.state, check.fix) == (
        ("FAIL", f"unset {culprit}_VISIBLE_DEVICES") if culprit else ("ok", "")
    )
    assert "secret" not in check.detail


def test_the_reinstall_removes_every_flavour_and_fits_the_gpu():
    clashing = {"onnxruntime": "1.30.0", "onnxruntime-rocm": "1.22.2"}
    assert machine.reinstall_command(clashing, ["amd"]) == (
        "pip uninstall -y onnxruntime onnxruntime-rocm && pip install onnxruntime-migraphx"
        "  # a third-party build; docs/amd.md lists AMD's own"
    )
    assert "pip install onnxruntime-rocm" in machine.reinstall_command(clashing, [])
    assert machine.reinstall_command({}, []) == "pip install onnxruntime"
