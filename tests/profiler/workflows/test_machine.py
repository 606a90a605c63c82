import pytest

from onnxtop.profiler.workflows.doctor import machine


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
