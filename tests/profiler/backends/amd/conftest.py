import json
import os
from pathlib import Path

import msgspec
import pytest

from onnxtop.profiler.frame import Frame
from tests.profiler.backends.amd import models, stand_ins
from tests.support import wheels
from tests.support.cli import onnxtop, result_of

_VARIABLES_OF_A_REAL_NODE = ("ROC", "HIP_", "HSA_", "MIGRAPHX_", "ORT_MIGRAPHX_", "CUDA_VISIBLE")


class Node:
    """A machine with ROCm's stand-ins under ROCM_PATH, where tests add and remove parts."""

    def __init__(self, folder, built):
        self.folder = folder
        self.rocm = folder / "rocm"
        self.log = folder / "calls.log"
        self._built = built
        self.env = {
            "ROCM_PATH": str(self.rocm),
            "DOUBLE_LOG": str(self.log),
            "XDG_CACHE_HOME": str(folder / "cache"),
        }
        (self.rocm / "lib").mkdir(parents=True)
        for library in built.glob("*.so.[0-9]"):
            (self.rocm / "lib" / library.name).hardlink_to(library)
        self.use_runtime(wheels.MIGRAPHX)
        self.use_amdsmi(wheels.AMDSMI_7)
        self.save_model()

    def save_model(self, **keywords):
        models.save_model(self.folder / "model.onnx", **keywords)

    def use_runtime(self, requirement):
        self.env["PYTHONPATH"] = str(wheels.unpacked(requirement))

    def use_amdsmi(self, requirement):
        """As ROCm's own copy."""
        package = self.rocm / "share" / "amd_smi" / "amdsmi"
        package.parent.mkdir(parents=True, exist_ok=True)
        package.unlink(missing_ok=True)
        package.symlink_to(wheels.unpacked(requirement) / "amdsmi")
        (self.rocm / ".info").mkdir(exist_ok=True)
        (self.rocm / ".info" / "version").write_text(requirement.partition("==")[2])
        self.remove("libamd_smi.so")
        (self.rocm / "lib" / "libamd_smi.so").hardlink_to(
            self._built / requirement / "libamd_smi.so"
        )

    def remove(self, *patterns):
        for pattern in patterns:
            for library in (self.rocm / "lib").glob(pattern):
                library.unlink()

    def script(self, first_input, program, launches, nanoseconds=10_000):
        """Set what MIGraphX saves for the model with this input, and the kernels that it runs.

        `x-64` is the input `x` at that first size alone. `nanoseconds` may list each kernel's.
        """
        self.env["DOUBLE_PROGRAMS"] = str(self.folder)
        (self.folder / f"{first_input}.mxr").write_bytes(program)
        times = nanoseconds if isinstance(nanoseconds, list) else [nanoseconds] * len(launches)
        lines = (f"{name} {ns}\n" for name, ns in zip(launches, times, strict=True))
        (self.folder / f"{first_input}.kernels").write_text("".join(lines))

    def set_faults(self, *faults):
        self.env["DOUBLE_FAULTS"] = " ".join(faults)

    def calls(self, *first_words):
        """What the stand-ins have logged, of the lines that start so."""
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [line for line in lines if line.startswith(first_words)]

    def onnxtop(self, *arguments):
        return onnxtop(*arguments, env=self.env, cwd=self.folder)

    def measure(self, *flags, length=("-n", 20), model="model.onnx"):
        """The frame of a short `perf`."""
        done = self.onnxtop("perf", model, *length, "--json", *flags)
        assert done.returncode == 0, done.stderr
        return msgspec.convert(json.loads(done.stdout)["frame"], Frame)

    def python(self, code):
        return result_of(code, env=self.env, cwd=self.folder)


@pytest.fixture(scope="session")
def built_libraries(tmp_path_factory):
    if Path("/opt/rocm").exists():
        pytest.skip("the real ROCm would stand in for whatever a test takes away")
    folder = tmp_path_factory.mktemp("stand-ins")
    stand_ins.build_gpu_libraries(folder)
    for requirement in (wheels.AMDSMI_6, wheels.AMDSMI_7):
        (folder / requirement).mkdir()
        stand_ins.build_amdsmi_library(
            folder / requirement, wheels.unpacked(requirement) / "amdsmi"
        )
    return folder


@pytest.fixture
def node(tmp_path, built_libraries, monkeypatch):
    for name in list(os.environ):
        if name.startswith(_VARIABLES_OF_A_REAL_NODE) or name == "LD_LIBRARY_PATH":
            monkeypatch.delenv(name)
    return Node(tmp_path, built_libraries)
