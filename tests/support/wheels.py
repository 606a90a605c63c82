"""The vendors' real packages, which tests run and compile against, fetched once into build/."""

import fnmatch
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from tests.support.project import ROOT

FOLDER = ROOT / "build" / "wheels"

MIGRAPHX = "onnxruntime-migraphx==1.27.1"
OLDER_MIGRAPHX = "onnxruntime-migraphx==1.23.2"
ROCM = "onnxruntime-rocm==1.22.2.post3"
OPENVINO = "onnxruntime-openvino==1.24.1"
OPENVINO_PLUGIN = "onnxruntime-ep-openvino==1.8.1"
AMDSMI_6 = "amdsmi==6.2.4"
AMDSMI_7 = "amdsmi==7.0.2"

CUDA = ("nvidia-cuda-runtime==13.0.96", "nvidia-cuda-crt==13.0.88")
NVML = "nvidia-nvml-dev==13.5.79"
CUPTIS = [
    ("nvidia-cuda-cupti-cu12==12.0.146", "nvidia-cuda-runtime-cu12==12.0.146", CUDA[1]),
    ("nvidia-cuda-cupti-cu12==12.9.79", "nvidia-cuda-runtime-cu12==12.9.79", CUDA[1]),
    ("nvidia-cuda-cupti==13.0.85", *CUDA),
    ("nvidia-cuda-cupti==13.5.76", "nvidia-cuda-runtime==13.5.76", CUDA[1]),
]
"""The first and the latest of each CUDA, with the headers that they include."""

_TRITON = "triton==3.9.0"
_HEADERS = "triton/backends/amd/include"


def unpacked(requirement, members="*"):
    """A folder for PYTHONPATH that holds this wheel."""
    folder = FOLDER / requirement.replace("==", "-")
    if not folder.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            download = [
                "download",
                "--quiet",
                "--no-deps",
                "--only-binary=:all:",
                "--dest",
                scratch,
            ]
            subprocess.run([sys.executable, "-m", "pip", *download, requirement], check=True)
            (wheel,) = Path(scratch).glob("*.whl")
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(f"{scratch}/files", fnmatch.filter(archive.namelist(), members))
            shutil.move(f"{scratch}/files", folder)  # whole or not at all
    return folder


def amd_headers():
    """HIP's, roctracer's and part of rocprofiler-sdk's, which the triton wheel ships."""
    return unpacked(_TRITON, f"{_HEADERS}/*") / _HEADERS


def nvidia_headers(*requirements):
    """The compiler's flags for the headers in these wheels."""
    folders = [unpacked(requirement, "*/include/*") for requirement in requirements]
    includes = [include for folder in folders for include in folder.glob("nvidia/*/include")]
    return [word for include in includes for word in ("-isystem", include)]
