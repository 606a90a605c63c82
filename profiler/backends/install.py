"""Which build of ONNX Runtime fits this machine. Standard library only: `make` runs it too."""

import importlib.util
from pathlib import Path

_THIRD_PARTY = "  # a third-party build; docs/amd.md lists AMD's own"
_PACKAGES = {
    "cpu": "onnxruntime",
    "cuda": "'onnxruntime-gpu[cuda,cudnn]' nvidia-cuda-cupti",
    "migraphx": "onnxruntime-migraphx" + _THIRD_PARTY,
    "rocm": "onnxruntime-rocm" + _THIRD_PARTY,
}


def fitting_flavour() -> str:
    """The name of the extra that suits the GPU in this machine."""
    if Path("/dev/kfd").exists():
        return "migraphx"
    if Path("/dev/nvidiactl").exists():
        return "cuda"
    return "cpu"


def install_command(flavour: str | None = None) -> str:
    return f"pip install {_PACKAGES[flavour or fitting_flavour()]}"


if __name__ == "__main__":
    print("" if importlib.util.find_spec("onnxruntime") else fitting_flavour())
