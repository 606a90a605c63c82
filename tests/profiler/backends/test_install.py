import pytest

from onnxtop.profiler.backends.install import provider_to_install, reinstall_command
from onnxtop.profiler.backends.registry import backend_of, gpu_backends
from tests.support.machines import machine

RYZEN_GRAPHICS, MI300, GEFORCE = (
    ("0x1002", "0x030000"),
    ("0x1002", "0x120000"),
    ("0x10de", "0x030000"),
)
KFD, NVIDIACTL = "dev/kfd", "dev/nvidiactl"


@pytest.mark.parametrize(
    ("files", "pci", "provider", "package"),
    [
        ((KFD, NVIDIACTL), [RYZEN_GRAPHICS, GEFORCE], "cuda", "onnxruntime-gpu"),
        ((KFD, NVIDIACTL), [MI300, GEFORCE], "migraphx", "onnxruntime-migraphx"),
        ((KFD,), [RYZEN_GRAPHICS, GEFORCE], "migraphx", "onnxruntime-migraphx"),
        ((NVIDIACTL,), [MI300, GEFORCE], "cuda", "onnxruntime-gpu"),
        ((), [], "cpu", "onnxruntime"),
    ],
)
def test_a_first_install_and_the_doctor_agree(tmp_path, files, pci, provider, package):
    root = machine(tmp_path, *files, pci=pci)
    assert provider_to_install(root) == provider
    assert package in reinstall_command({}, gpu_backends(root))


def test_a_container_that_was_given_no_gpu_gets_the_small_build(tmp_path):
    assert provider_to_install(machine(tmp_path, pci=[GEFORCE])) == "cpu"


def test_the_reinstall_removes_every_flavour_and_fits_the_gpu():
    clashing = {"onnxruntime": "1.30.0", "onnxruntime-rocm": "1.22.2"}
    assert reinstall_command(clashing, [backend_of("amd")]) == (
        "pip uninstall -y onnxruntime onnxruntime-rocm && pip install onnxruntime-migraphx"
        "  # a third-party build; docs/amd.md lists AMD's own"
    )
    assert "pip install onnxruntime-rocm" in reinstall_command(clashing, [])
    assert reinstall_command({}, []) == "pip install onnxruntime"
