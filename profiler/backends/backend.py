"""A backend: all that onnxtop knows of one vendor.

Its facts need only the standard library, since `scripts/install` reads them before anything is
installed, and `--help` must be quick. So the methods that hand out parts import them when called.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from onnxtop.profiler.backends.driver import Driver, Fault

if TYPE_CHECKING:
    from pathlib import Path

    from onnxtop.profiler.backends.compiled import CompiledModel, SavedProgram
    from onnxtop.profiler.backends.provider import Provider
    from onnxtop.profiler.backends.sensor import Sensor
    from onnxtop.profiler.backends.tracer import DeviceTracer
    from onnxtop.profiler.frame import Device
    from onnxtop.profiler.model.graph.model_file import Model
    from onnxtop.profiler.model.inputs.making import Inputs
    from onnxtop.profiler.settings import RunSettings


class Build(NamedTuple):
    """The package of ONNX Runtime that has a provider."""

    package: str
    requirements: str = ""
    """What to tell pip, where the package alone is not enough."""
    caveat: str = ""


class Backend:
    """The base of each vendor's own. As it stands, it describes a vendor that is not known."""

    vendor: ClassVar[str] = ""
    """As `Device.vendor` has it."""
    label: ClassVar[str] = ""
    brand: ClassVar[str] = ""
    """The start of its devices' names, which a short name leaves out."""
    builds: ClassVar[Mapping[str, Build]] = {}
    """By the name of each provider, the best first. That is also the name of onnxtop's extra."""
    adopts: ClassVar[str | None] = None
    """A pattern for the names of other providers that are measured with its tracers and sensors."""
    tracer_names: ClassVar[Sequence[str]] = ()
    """As `--tracer` takes them, the best first."""
    driver: ClassVar[Driver | None] = None
    visibility_variables: ClassVar[Sequence[str]] = ()
    """Those that hide its GPUs from a process."""
    profiler_variables: ClassVar[Sequence[str]] = ()
    """Those by which another profiler is loaded into a process."""
    program_suffix: ClassVar[str | None] = None
    """That of the programs which its compiler saves. With one, it has the methods for them."""

    # What its libraries say and what its kernels are called, as regular expressions.
    library_errors: ClassVar[Sequence[str]] = ()
    """An error of ONNX Runtime that comes from the vendor's libraries, and not from the model."""
    fixes: ClassVar[Mapping[str, str]] = {}
    """For each cause that a library words itself, the cure. Our own messages come with theirs."""
    kernel_libraries: ClassVar[Mapping[str, str]] = {}
    """The kernels of each library. The first match wins, so one precedes what it is built on."""
    kernel_launchers: ClassVar[Sequence[str]] = ()
    """Templates whose first argument is the kernel that people know."""
    elementwise_kernels: ClassVar[Sequence[str]] = ()
    """Passes over a tensor that its libraries launch beside an operator's real work."""
    fused_kernels: ClassVar[Sequence[str]] = ()
    """Kernels that compute, although their names may list a transpose that is fused into them."""

    def providers(self) -> "Sequence[type[Provider]]":
        """Its providers: one for each of `builds`, in that order."""
        return ()

    def other_provider(self) -> "type[Provider]":
        """What stands for each provider that it `adopts`."""
        raise NotImplementedError

    def device_tracers(self) -> "Mapping[str, type[DeviceTracer]]":
        """Its tracers by name. A name with none stands for ONNX Runtime's profile of the nodes."""
        return {}

    def ranked_tracers(self) -> Sequence[str]:
        """`tracer_names` in the order in which to try them on this machine."""
        return self.tracer_names

    def sensors(self) -> "Sequence[Callable[[Device], Sensor]]":
        """The ways to read one of its devices, the best first."""
        return ()

    def list_gpus(self) -> "Sequence[Device]":
        """All of its GPUs in the node, whether or not the visibility variables hide them."""
        return ()

    def gpu_in_use(self, ordinal: int) -> tuple[str, str] | None:
        """The name and PCI address of a GPU that this process has a session on, if they are told.

        It needs only the standard library, as a tracer does.
        """
        return None

    def read_program(self, file: "Path") -> "SavedProgram":
        """Read a file with its `program_suffix`, or raise `InputError` with the cause."""
        raise NotImplementedError

    def strip_program(self, file: "Path") -> bytes:
        """Such a file less its weights and GPU code, which reads as the same program."""
        raise NotImplementedError

    def compiled_model(
        self, files: "Sequence[Path]", model: "Model", inputs: "Inputs", settings: "RunSettings"
    ) -> "CompiledModel":
        """Read a provider's `saved_programs`. Raises `InputError` if they are of no use."""
        raise NotImplementedError

    def visibility_fault(self, given: Mapping[str, str]) -> Fault | None:
        """What is wrong with these values of its `visibility_variables`, if anything."""
        for name, value in given.items():
            if not value or value.startswith("-"):
                return Fault(f"{name} hides every GPU", f"unset {name}")
        return None
