"""What onnxtop needs to know about an execution provider.

The front process reads the class attributes. Methods that touch ONNX Runtime or a GPU library
run in the runner alone, so they load it when called.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from numpy.typing import NDArray

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.frame import Device
from onnxtop.profiler.options import Trait
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime
from onnxtop.profiler.settings import OPTIONS, RunSettings, options_with

if TYPE_CHECKING:
    from onnxtop.profiler.model.graph.model_file import Model
    from onnxtop.profiler.model.inputs.making import Inputs

CPU_PROVIDER = "CPUExecutionProvider"


class ProviderUnavailableError(Exception):
    """The provider cannot run here. The message names the cause, such as a missing library."""


@dataclass(frozen=True)
class SessionModel:
    """The user's model and its inputs, for a provider that keeps what it has compiled."""

    files: tuple[Path, ...]
    """The model file and its external weights."""
    inputs: "Inputs"
    declared_shapes: Mapping[str, tuple[int | str | None, ...]]
    """Those known before a run. A free size is its name, or None if it has none."""

    @property
    def declares_ranks(self) -> bool:
        return len(self.declared_shapes) == len(self.inputs.specs)


@dataclass(frozen=True)
class Tweak:
    """A setting that `tune` may try. Tweaks of one `axis` exclude each other."""

    axis: str
    label: str
    fields: Mapping[str, Any]
    """`RunSettings` fields. `provider_options` adds to those already set."""
    lowers_precision: bool = False


FP16_TWEAK = Tweak("precision", "fp16", {"fp16": True}, lowers_precision=True)
SHAPES_TWEAK = Tweak("shapes", "fixed shapes", {"fixed_shapes": True})


@dataclass(frozen=True)
class Remedies:
    """What findings may advise under a provider. None where it has no such thing."""

    graph_capture: str | None = None
    """The provider option that replays a run as one graph."""
    channels_last: str | None = None
    """The provider option that keeps tensors in that layout."""
    fused_bias: str | None = None
    """The provider option that has a convolution's own kernel add its bias."""
    fusing_provider: str | None = None
    """Another provider for the same device, which fuses elementwise operators."""


class Provider(ABC):
    """An execution provider, set up for one run's settings."""

    name: str
    """As `--provider` takes it."""
    label: str
    runtime_name: str
    """As ONNX Runtime calls it."""
    vendor: ClassVar[str]
    on_gpu: ClassVar[bool] = True
    features: ClassVar[frozenset[str]]
    """Which of the options that only some providers have it honours."""
    compiles: ClassVar[bool] = False
    """Building a session compiles the graph, so the graph as executed cannot be saved."""
    compiles_each_shape: ClassVar[bool] = False
    """Inputs of another shape make it compile again."""
    converts_precision: ClassVar[bool] = False
    """It lowers the precision itself. Others are given a converted model."""
    hides_nodes: ClassVar[bool] = False
    """It does not tell which nodes a kernel came from."""
    starts_slowly: ClassVar[bool] = False
    """Its first run compiles, or searches for algorithms, and so says nothing of the next."""
    graph_capture_option: ClassVar[str | None] = None
    remedies: ClassVar[Remedies] = Remedies()

    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings

    @classmethod
    def settings_for(cls, options: Mapping[str, str]) -> dict[str, Any]:
        """The fields of `RunSettings` that set it up as these options do, but for the device."""
        kept = {key: value for key, value in options.items() if key != "device_id"}
        return {"provider_options": kept}

    def refuse_ignored_settings(self) -> None:
        """Raise `InputError` for a request that this provider would not honour."""
        for field in self.settings.given(*options_with(Trait.PROVIDER_FEATURE)):
            if field not in self.features:
                raise InputError(f"the {self.label} provider has no {OPTIONS[field].flag}")

    @property
    def may_leave_nodes(self) -> bool:
        """Whether nodes that it does not take go to the CPU provider."""
        return self.runtime_name != CPU_PROVIDER

    def is_installed(self) -> bool:
        """Whether this build of ONNX Runtime has the provider. Loads no GPU library."""
        return self.runtime_name in load_runtime().get_available_providers()

    @abstractmethod
    def load(self) -> tuple[Device, ...]:
        """Load its libraries and list the devices, or raise `ProviderUnavailableError`."""

    @abstractmethod
    def options(self, model: SessionModel | None) -> dict[str, str]:
        """Its provider options, the user's own included. A helper model comes as None."""

    def attach(self, session_options: OrtObject, options: dict[str, str]) -> list[Any] | None:
        """The `providers` argument for a session, or None if `session_options` now says it."""
        return [(self.runtime_name, options), CPU_PROVIDER]

    def to_device(self, array: NDArray[Any]) -> OrtObject:
        """An `OrtValue` of `array` to bind. Binding copies one that is still on the host."""
        return load_runtime().OrtValue.ortvalue_from_numpy(array)

    @abstractmethod
    def bind_output(self, binding: OrtObject, name: str) -> None:
        """Have ONNX Runtime allocate this output on the device, at whatever shape it takes."""

    def notes(self) -> tuple[str, ...]:
        """What the user should know about how it was set up. Complete after `options`."""
        return ()

    @abstractmethod
    def free_bytes(self) -> int:
        """How much of the device's memory is free. Known once it has run something."""

    def saved_programs(self, model: SessionModel) -> Sequence[Path]:
        """The files that it compiled a model to. Complete after a first run."""
        return ()

    def why_it_takes_nothing(self, model: "Model", open_session: Callable[[], object]) -> str:
        """Why it left a whole model to the CPU. To find out, it may open another session."""
        return "It has no kernel for these operators in these types"

    def driver_version(self) -> str | None:
        """The versions of the GPU's driver and of the vendor's runtime. Known after `load`."""
        return None

    def uses_tf32(self) -> bool:
        return False

    def captures_graph(self) -> bool:
        setting = self.settings.provider_options.get(self.graph_capture_option or "", "")
        return setting.lower() in ("1", "true")

    def tweaks(self) -> tuple[Tweak, ...]:
        """What `tune` may try, the most promising first. Loads nothing."""
        return ()
