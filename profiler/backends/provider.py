"""What onnxtop needs to know about an execution provider.

The front process reads the class attributes. Methods that touch ONNX Runtime or a GPU library
run in the runner alone, so they import it when called.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import NDArray

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.frame import Device, Input, Vendor
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime
from onnxtop.profiler.settings import RunSettings, TracerName, flag_for

CPU_PROVIDER = "CPUExecutionProvider"

_PROVIDER_FEATURES = ("fp16", "bf16", "fp8", "int8", "calibration_table", "exhaustive_tune", "gemm")


class ProviderUnavailableError(Exception):
    """The provider cannot run here. The message names the cause, such as a missing library."""


@dataclass(frozen=True)
class SessionModel:
    """The model that a session is built for: what a cache of compiled models is keyed by."""

    files: tuple[Path, ...]
    """The model file and its external weights."""
    inputs: tuple[Input, ...]
    input_files: tuple[Path, ...]


@dataclass(frozen=True)
class Tweak:
    """A setting that `tune` may try. Tweaks of one `axis` exclude each other."""

    axis: str
    label: str
    fields: Mapping[str, Any]
    """`RunSettings` fields. `provider_options` adds to those already set."""
    lowers_precision: bool = False


class Provider(ABC):
    name: ClassVar[str]
    """As `--provider` takes it."""
    label: ClassVar[str]
    runtime_name: ClassVar[str]
    vendor: ClassVar[Vendor]
    tracers: ClassVar[tuple[TracerName, ...]]
    """In order of preference."""
    features: ClassVar[frozenset[str]]
    """Which of the provider-specific `RunSettings` fields it honours."""
    fuses_graph: ClassVar[bool] = False
    """It compiles the graph, and lowers precision itself. Others get a converted model."""
    graph_capture_option: ClassVar[str | None] = None

    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings

    def refuse_ignored_settings(self) -> None:
        """Raise `InputError` for a request that this provider would not honour."""
        for field in _PROVIDER_FEATURES:
            if getattr(self.settings, field) and field not in self.features:
                raise InputError(f"the {self.label} provider has no {flag_for(field)}")

    def is_installed(self) -> bool:
        """Whether this build of ONNX Runtime has the provider. Loads no GPU library."""
        return self.runtime_name in load_runtime().get_available_providers()

    @abstractmethod
    def load(self) -> tuple[Device, ...]:
        """Load its libraries and list the devices, or raise `ProviderUnavailableError`."""

    @abstractmethod
    def options(self, workload: SessionModel | None) -> dict[str, str]:
        """Its provider options, the user's own included. Helper models have no workload."""

    def attach(self, session_options: OrtObject, options: dict[str, str]) -> list[Any] | None:
        """The `providers` argument for a session, or None if `session_options` now says it."""
        return [(self.runtime_name, options), CPU_PROVIDER]

    @abstractmethod
    def to_device(self, array: NDArray[Any]) -> OrtObject:
        """An `OrtValue` on the device with a copy of `array`."""

    @abstractmethod
    def bind_output(self, binding: OrtObject, name: str) -> None:
        """Have ONNX Runtime allocate this output on the device, at whatever shape it takes."""

    def notes(self) -> tuple[str, ...]:
        """What the user should know about how it was set up. Complete after `options`."""
        return ()

    def uses_tf32(self) -> bool:
        return False

    def captures_graph(self) -> bool:
        setting = self.settings.provider_options.get(self.graph_capture_option or "", "")
        return setting.lower() in ("1", "true")

    def tweaks(self) -> tuple[Tweak, ...]:
        """What `tune` may try, the most promising first. Loads nothing."""
        return ()
