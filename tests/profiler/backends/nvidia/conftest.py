from pathlib import Path

import pytest

from tests.support import wheels
from tests.support.cli import result_of
from tests.support.compiling import gcc

DOUBLES = Path(__file__).parent / "doubles"


@pytest.fixture(scope="session")
def on_driver(tmp_path_factory):
    """Run code over the stand-ins for a release of NVIDIA's driver, and return its `result`."""
    folders = {release: tmp_path_factory.mktemp(f"driver-{release}") for release in (535, 580)}
    flags = ["-shared", "-fPIC", *wheels.nvidia_headers(wheels.NVML, *wheels.CUDA)]
    for release, folder in folders.items():
        gcc(folder / "libnvidia-ml.so.1", DOUBLES / "nvml.c", f"-DDRIVER={release}", *flags)
        gcc(folder / "libcuda.so.1", DOUBLES / "cuda.c", *flags)

    def run(code, release=580, **variables):
        return result_of(code, {"LD_LIBRARY_PATH": str(folders[release]), **variables})

    return run
