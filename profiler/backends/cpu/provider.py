"""The CPU provider, which every build of ONNX Runtime has."""

import contextlib
import os
import platform
from pathlib import Path
from typing import Any

from onnxtop.profiler.backends.cpu import memory
from onnxtop.profiler.backends.other_provider import OtherProvider
from onnxtop.profiler.backends.provider import (
    CPU_PROVIDER,
    FP16_TWEAK,
    SHAPES_TWEAK,
    Provider,
    SessionModel,
    Tweak,
)
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.frame import Device
from onnxtop.profiler.ort.runtime import OrtObject

# ONNX Runtime casts to fp32 wherever it has no fp16 kernel, and then optimises again.
_UNSAFE_FOR_FP16 = (
    "MatmulTransposeFusion",  # leaves a Transpose half made, on which the next pass crashes
    # Gives a cubic Resize channels last, which its kernel refuses. In fp32 it is folded away first.
    "TransposeOptimizer_CPUExecutionProvider",
)
_DISABLED = "optimization.disable_specified_optimizers"


class CpuProvider(Provider):
    name = "cpu"
    label = "CPU"
    runtime_name = CPU_PROVIDER
    vendor = "cpu"
    on_gpu = False
    features = frozenset({"fp16"})

    def refuse_ignored_settings(self) -> None:
        super().refuse_ignored_settings()
        if self.settings.provider_options:
            raise InputError("the CPU provider takes no --provider-option")

    def load(self) -> tuple[Device, ...]:
        return (Device("cpu", _processor_name()),)

    def options(self, model: SessionModel | None) -> dict[str, str]:
        return {}

    def attach(self, session_options: OrtObject, options: dict[str, str]) -> list[Any]:
        if self.settings.fp16:
            names = [*_UNSAFE_FOR_FP16, self.settings.session_options.get(_DISABLED, "")]
            session_options.add_session_config_entry(_DISABLED, ";".join(filter(None, names)))
        return [CPU_PROVIDER]

    def bind_output(self, binding: OrtObject, name: str) -> None:
        binding.bind_output(name)

    def free_bytes(self) -> int:
        return memory.free_bytes()

    def tweaks(self) -> tuple[Tweak, ...]:
        cores = len(os.sched_getaffinity(0))
        counts = sorted({cores, cores // 2, cores // 4, 1} - {0}, reverse=True)
        threads = (Tweak("threads", f"threads {count}", {"threads": count}) for count in counts)
        return (*threads, SHAPES_TWEAK, FP16_TWEAK)


class OtherHostProvider(OtherProvider):
    """Any provider that no vendor adopts. Whatever it runs on, it is measured from the host."""

    vendor = "cpu"
    on_gpu = False

    def load(self) -> tuple[Device, ...]:
        hardware = [each.device for each in self._plugin_devices()]
        names = [
            _processor_name() if each.type.name == "CPU" else f"{each.vendor} {each.type.name}"
            for each in hardware
        ]
        return tuple(Device("cpu", name, n) for n, name in enumerate(names or [_processor_name()]))

    def free_bytes(self) -> int:
        return memory.free_bytes()

    def notes(self) -> tuple[str, ...]:
        return (
            f"{self.label} is measured from the host: whatever it compiles is one node, times "
            "include any copies to its device, and the sensors are the host's",
        )


def _processor_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return " ".join(line.partition(":")[2].split())
    return platform.machine()
