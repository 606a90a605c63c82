"""What to run and how: the one description shared by flags, suites, snapshots and the runner."""

import shlex
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self, get_args

import msgspec

from onnxtop.profiler.errors import InputError

ProviderName = Literal["auto", "migraphx", "rocm", "cuda", "cpu"]
TracerName = Literal["auto", "roctracer", "rocprofiler-sdk", "cupti", "nodes", "none"]
GemmLibrary = Literal["rocblas", "hipblaslt"]

PROVIDER_NAMES: tuple[ProviderName, ...] = get_args(ProviderName)
TRACER_NAMES: tuple[TracerName, ...] = get_args(TracerName)
GEMM_LIBRARIES: tuple[GemmLibrary, ...] = get_args(GemmLibrary)
PRECISIONS = ("fp16", "bf16", "fp8", "int8")

MAX_SIZE = 2**31 - 1
MAX_THREADS = 4096

_Size = Annotated[int, msgspec.Meta(ge=0, le=MAX_SIZE)]
_FLAGS = {
    "custom_op_libraries": "--custom-op-library",
    "dim_params": "--dim-param",
    "input_dims": "--input-dim",
    "load_args": "--load-arg",
    "offload_copy": "--enable-offload-copy",
    "provider_options": "--provider-option",
}


def flag_for(field: str) -> str:
    """The command-line spelling of a `RunSettings` field."""
    return _FLAGS.get(field, "--" + field.replace("_", "-"))


class RunSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Everything needed to repeat a run. Each field but `model` is a flag: see `flag_for`."""

    model: str

    provider: ProviderName = "auto"
    device: _Size = 0
    threads: Annotated[int, msgspec.Meta(ge=1, le=MAX_THREADS)] | None = None
    provider_options: dict[str, str] = {}
    custom_op_libraries: tuple[str, ...] = ()
    offload_copy: bool = False
    fixed_shapes: bool = False
    tracer: TracerName = "auto"

    batch: Annotated[int, msgspec.Meta(ge=1, le=MAX_SIZE)] | None = None
    input_dims: dict[str, tuple[_Size, ...]] = {}
    dim_params: dict[str, _Size] = {}
    fill0: tuple[str, ...] = ()
    fill1: tuple[str, ...] = ()
    inputs: str | None = None
    load_args: dict[str, str] = {}
    seed: _Size = 0

    fp16: bool = False
    bf16: bool = False
    fp8: bool = False
    int8: bool = False
    calibration_table: str | None = None
    exhaustive_tune: bool = False
    gemm: GemmLibrary | None = None

    @classmethod
    def checked(cls, **fields: Any) -> Self:
        """Build settings from values that a user gave, or raise `InputError`."""
        try:
            settings = msgspec.convert(fields, cls)
        except msgspec.ValidationError as error:
            problem, _, place = str(error).partition(" - at `$.")
            problem = _plain_bounds(problem)
            field = place.rstrip("`").partition("[")[0]
            raise InputError(f"{flag_for(field)}: {problem}" if field else problem) from None
        settings._refuse_contradictions()
        return settings

    def changed(self, **fields: Any) -> Self:
        """A checked copy with some fields replaced."""
        return self.checked(**(msgspec.structs.asdict(self) | fields))

    @property
    def precisions(self) -> tuple[str, ...]:
        """The lower precisions that were asked for."""
        return tuple(name for name in PRECISIONS if getattr(self, name))

    def arguments(self) -> list[str]:
        """The model and the flags that give these settings."""
        model = f"./{self.model}" if self.model.startswith("-") else self.model
        return [model, *self.flags(*self.__struct_fields__)]

    def flags(self, *fields: str) -> list[str]:
        """The flags for those of these fields that are not at their default."""
        defaults = RunSettings(model=self.model)
        words: list[str] = []
        for field in fields:
            if (value := getattr(self, field)) != getattr(defaults, field):
                words += _words(field, value)
        return words

    def command_line(self, command: str = "") -> str:
        """A line for a shell that repeats this run with the given sub-command."""
        return shlex.join(["onnxtop", *command.split(), *self.arguments()])

    def _refuse_contradictions(self) -> None:
        if both := set(self.fill0) & set(self.fill1):
            raise InputError(f"{min(both)!r} is named by both --fill0 and --fill1")
        for first, second in (("fp16", "bf16"), ("int8", "fp8")):
            if getattr(self, first) and getattr(self, second):
                raise InputError(f"--{first} and --{second} exclude each other: choose one")
        if self.calibration_table and not (self.int8 or self.fp8):
            raise InputError("--calibration-table does nothing without --int8 or --fp8")


_MAIN_FIELDS = ("model", "batch", "dim_params", "provider", "device", *PRECISIONS)
OTHER_FIELDS = tuple(field for field in RunSettings.__struct_fields__ if field not in _MAIN_FIELDS)
"""The settings that the screen shows as flags, having no words of its own for them."""


def _plain_bounds(problem: str) -> str:
    for sign, words in ((">=", "least"), ("<=", "most")):
        problem = problem.replace(f"Expected `int` {sign}", f"must be at {words}")
    return problem


def _words(field: str, value: Any) -> Iterator[str]:
    flag = flag_for(field)
    if value is True:
        yield flag
    elif field == "provider_options":
        for key, setting in value.items():
            yield from (flag, f"{key}={setting}")
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from (flag, f"@{name}", *map(str, item if isinstance(item, tuple) else [item]))
    elif isinstance(value, tuple):
        for item in value:
            yield from (flag, item)
    else:
        yield from (flag, str(value))
