"""What AMD's two providers share."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from onnxtop.profiler.backends.amd.access import DRIVER
from onnxtop.profiler.backends.amd.elf import read_needs
from onnxtop.profiler.backends.amd.hip import Gpu, Hip, HipError
from onnxtop.profiler.backends.amd.rocm_install import (
    HIP_LIBRARY,
    LibraryNotFoundError,
    how_to_add,
    load_needed,
    provider_library,
)
from onnxtop.profiler.backends.provider import Provider, ProviderUnavailableError, Tweak
from onnxtop.profiler.errors import InputError, RunError
from onnxtop.profiler.frame import Device
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime
from onnxtop.profiler.settings import OPTIONS, RunSettings

GEMM_TWEAKS = (
    Tweak("gemm", "rocBLAS", {"gemm": "rocblas"}),
    Tweak("gemm", "hipBLASLt", {"gemm": "hipblaslt"}),
)
TUNING_TWEAK = Tweak("tuning", "exhaustive tuning", {"exhaustive_tune": True})

# There, a request for hipBLASLt is ignored without a word.
_WITHOUT_HIPBLASLT = ("gfx900", "gfx906", "gfx908", "gfx10")


class AmdProvider(Provider):
    """A provider that runs on HIP.

    MIGraphX's inputs are left for the session to copy. In AMD's wheels that hold both providers,
    any other way to the device loads the ROCm provider, with libraries that the node may lack.
    """

    vendor = "amd"
    starts_slowly = True

    flag_options: ClassVar[Mapping[str, str]] = {"device_id": "--device"}
    """Provider options that the report would not know of, and the flags that stand for them."""

    def __init__(self, settings: RunSettings) -> None:
        super().__init__(settings)
        self._gpus: list[Gpu] = []
        self._rocm_version = (0, 0)
        self._notes: list[str] = []

    @classmethod
    def settings_for(cls, options: Mapping[str, str]) -> dict[str, Any]:
        flags = {key: cls.flag_options.get(key.removeprefix("migraphx_")) for key in options}
        switched_on = {
            flags[key] for key, value in options.items() if value.lower() in ("1", "true")
        }
        switches = {field: True for field in cls.features if OPTIONS[field].flag in switched_on}
        return super().settings_for({k: v for k, v in options.items() if not flags[k]}) | switches

    def refuse_ignored_settings(self) -> None:
        super().refuse_ignored_settings()
        for key in self.settings.provider_options:
            if flag := self.flag_options.get(key.removeprefix("migraphx_")):
                raise InputError(f"use {flag} in place of --provider-option {key}")

    def load(self) -> tuple[Device, ...]:
        self._load_needs_of(self._library())
        try:
            hip = Hip()
            self._rocm_version = hip.rocm_version()
            self._gpus = hip.gpus()
        except HipError as error:
            raise ProviderUnavailableError(str(error)) from None
        return tuple(
            Device(self.vendor, gpu.name, ordinal, gpu.pci_address)
            for ordinal, gpu in enumerate(self._gpus)
        )

    def bind_output(self, binding: OrtObject, name: str) -> None:
        binding.bind_output(name, device_type(), self.settings.device)

    def free_bytes(self) -> int:
        try:
            return Hip().free_bytes(self.settings.device)
        except HipError as error:
            raise RunError(str(error)) from None

    def notes(self) -> tuple[str, ...]:
        return tuple(self._notes)

    def driver_version(self) -> str:
        rocm = "ROCm {}.{}".format(*self._rocm_version)
        return ", ".join(filter(None, [DRIVER.version(), rocm]))

    @property
    def _gpu(self) -> Gpu:
        return self._gpus[self.settings.device]

    def _library(self) -> Path:
        if library := provider_library(self.name):
            return library
        raise ProviderUnavailableError(
            f"ONNX Runtime lists the {self.label} provider, but its library is missing. "
            "Uninstall every onnxruntime package, then install one"
        )

    def _load_needs_of(self, library: Path) -> None:
        """Load all that the provider links, or name all that is missing.

        ONNX Runtime would fall back to the CPU, and name one missing library at most.
        """
        needs = read_needs(library)
        missing = []
        for name in sorted(needs.libraries, key=lambda name: not name.startswith(HIP_LIBRARY)):
            if name.startswith("libonnxruntime"):
                continue
            try:
                load_needed(name, needs)
            except LibraryNotFoundError:
                missing.append(name)
            except OSError as error:
                raise ProviderUnavailableError(f"{name} cannot be loaded: {error}") from None
        if missing:
            raise ProviderUnavailableError(_explain_missing(missing))

    def _require_rocm(self, version: tuple[int, int], flag: str) -> None:
        if self._rocm_version < version:
            wanted, found = (".".join(map(str, each)) for each in (version, self._rocm_version))
            raise InputError(f"{flag} needs ROCm {wanted} or later, and this is ROCm {found}")

    def _choose_gemm_library(self) -> None:
        if self.settings.gemm == "hipblaslt":
            self._require_rocm((6, 3), "--gemm hipblaslt")
            if self._gpu.architecture.startswith(_WITHOUT_HIPBLASLT):
                raise InputError(f"--gemm hipblaslt is not offered on {self._gpu.architecture}")
        if self.settings.gemm:
            # Left to itself, rocBLAS hands some products to hipBLASLt.
            os.environ["ROCBLAS_USE_HIPBLASLT"] = str(int(self.settings.gemm == "hipblaslt"))

    def _drop_variable(self, name: str, flag: str) -> None:
        """Unset a variable, with a note. It would beat the options, and so falsify the report."""
        if os.environ.pop(name, ""):
            self._note(f"{name} is ignored: use {flag}")

    def _note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.append(text)


def device_type() -> str:
    """The name of AMD's GPUs in ONNX Runtime's Python, which up to 1.22 is `cuda`."""
    version = tuple(int(part) for part in load_runtime().__version__.split(".")[:2])
    return "cuda" if version < (1, 23) else "gpu"


def _explain_missing(names: list[str]) -> str:
    problem = f"{', '.join(names)} {'was' if len(names) == 1 else 'were'} not found"
    if hip := next((name for name in names if name.startswith(f"{HIP_LIBRARY}.so.")), None):
        return (
            f"{problem}. This ONNX Runtime is built for ROCm {hip.rpartition('.')[2]}: "
            "install that, point to it with `export ROCM_PATH=/path/to/rocm`, "
            "or install AMD's wheel for the ROCm that you have"
        )
    return f"{problem}. {how_to_add('migraphx' if 'migraphx' in names[0] else 'rocm-ml-libraries')}"
