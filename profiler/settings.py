"""What to run and how: the one description shared by flags, suites, snapshots and the runner.

Each run option is declared here, once. The parser, the dialog, suites, `sweep`, `compare` and the
key of a compiled model all derive from these declarations.
"""

import re
import shlex
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, get_args

import msgspec

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.mix import read_mix
from onnxtop.profiler.options import (
    Assignments,
    Named,
    NamedShapes,
    NamedSizes,
    Option,
    Repeated,
    Switch,
    Syntax,
    Trait,
    Words,
)

GemmLibrary = Literal["rocblas", "hipblaslt"]
OptimizationLevel = Literal["none", "basic", "extended", "all"]

MAX_SIZE = 2**31 - 1
MAX_THREADS = 4096
MAX_BUDGET_MS = 10**9
MAX_CONCURRENCY = 256
MAX_SESSIONS = 64
LEAST_RATE, MAX_RATE = 0.001, 10**6

_Size = Annotated[int, msgspec.Meta(ge=0, le=MAX_SIZE)]
_Count = Annotated[int, msgspec.Meta(ge=1, le=MAX_SIZE)]
_Threads = Annotated[int, msgspec.Meta(ge=1, le=MAX_THREADS)]
_Budget = Annotated[float, msgspec.Meta(gt=0, le=MAX_BUDGET_MS)]
_Concurrency = Annotated[int, msgspec.Meta(ge=1, le=MAX_CONCURRENCY)]
_Sessions = Annotated[int, msgspec.Meta(ge=1, le=MAX_SESSIONS)]
_Rate = Annotated[float, msgspec.Meta(ge=LEAST_RATE, le=MAX_RATE)]

_WHERE, _INPUTS, _LOAD, _TUNING = "where it runs", "inputs", "load", "precision and tuning"
_GENERATION = "token generation (each of these implies the first)"
_NUMBER = Syntax(type=int, metavar="N")
_GENERATES = Trait.GENERATES | Trait.OF_MODEL | Trait.HEADLINE
_COMPILER_FEATURE = Trait.PROVIDER_FEATURE | Trait.CHANGES_PROGRAM
_PRECISION = Trait.PRECISION | Trait.HEADLINE | _COMPILER_FEATURE


class RunSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Everything needed to repeat a run: the model, and the run options."""

    model: str

    # fmt: off
    provider: Annotated[str, Option(
        _WHERE, "--provider", Syntax(metavar="NAME"),
        "auto, gpu, migraphx, rocm, cuda, cpu, or any other that doctor lists",
        Trait.HEADLINE,
    )] = "auto"
    device: Annotated[_Size, Option(
        _WHERE, "--device", _NUMBER, "the GPU to use (default: 0)",
        Trait.HEADLINE,
    )] = 0
    threads: Annotated[_Threads | None, Option(
        _WHERE, "--threads", _NUMBER, "CPU threads for one operator",
        Trait.TUNES_DEVICE | Trait.HEADLINE, compared_as="thread count",
    )] = None
    provider_options: Annotated[dict[str, str], Option(
        _WHERE, "--provider-option", Assignments(), "passed to the provider",
        Trait.CHANGES_PROGRAM | Trait.TUNES_DEVICE,
    )] = {}
    session_options: Annotated[dict[str, str], Option(
        _WHERE, "--session-option", Assignments(), "a config entry or attribute of the session",
        Trait.CHANGES_PROGRAM | Trait.TUNES_DEVICE,
    )] = {}
    optimization: Annotated[OptimizationLevel | None, Option(
        _WHERE, "--optimization", Syntax(choices=get_args(OptimizationLevel)),
        "how far ONNX Runtime optimises the graph (default: all)",
        Trait.CHANGES_PROGRAM,
    )] = None
    custom_op_libraries: Annotated[tuple[str, ...], Option(
        _WHERE, "--custom-op-library", Repeated("FILE"), "load custom operators",
        Trait.PATH | Trait.CHANGES_PROGRAM,
    )] = ()
    offload_copy: Annotated[bool, Option(
        _WHERE, "--enable-offload-copy", Switch(), "time the copies of inputs and outputs too",
        Trait.NONE, compared_as="offload copy",
    )] = False
    fixed_shapes: Annotated[bool, Option(
        _WHERE, "--fixed-shapes", Switch(), "let the runtime optimise for the chosen sizes",
        Trait.CHANGES_PROGRAM,
    )] = False
    tracer: Annotated[str, Option(
        _WHERE, "--tracer", Syntax(), "the source of kernel times",
        Trait.NONE,
    )] = "auto"

    batch: Annotated[_Count | None, Option(
        _INPUTS, "--batch", _NUMBER, "size of the batch axis",
        Trait.HEADLINE,
    )] = None
    input_dims: Annotated[dict[str, tuple[_Size, ...]], Option(
        _INPUTS, "--input-dim", NamedShapes("SIZE"), "whole shapes: @x 1 3 224 224",
        Trait.OF_MODEL,
    )] = {}
    dim_params: Annotated[dict[str, _Size], Option(
        _INPUTS, "--dim-param", NamedSizes("SIZE"), "sizes of named dims: @seq 384",
        Trait.OF_MODEL | Trait.HEADLINE,
    )] = {}
    fill0: Annotated[tuple[str, ...], Option(
        _INPUTS, "--fill0", Words("NAME"), "inputs to fill with zeros",
        Trait.OF_MODEL,
    )] = ()
    fill1: Annotated[tuple[str, ...], Option(
        _INPUTS, "--fill1", Words("NAME"), "inputs to fill with ones",
        Trait.OF_MODEL,
    )] = ()
    inputs: Annotated[str | None, Option(
        _INPUTS, "--inputs", Syntax(metavar="PATH"),
        "real data: an .npz file or a test_data_set folder",
        Trait.OF_MODEL | Trait.PATH,
    )] = None
    load_args: Annotated[dict[str, str], Option(
        _INPUTS, "--load-arg", Named("FILE"), "real data for one input: @x x.npy",
        Trait.OF_MODEL | Trait.PATH,
    )] = {}
    seed: Annotated[_Size, Option(
        _INPUTS, "--seed", _NUMBER, "seed of the generated inputs (default: 0)",
        Trait.NONE,
    )] = 0

    generate: Annotated[bool, Option(
        _GENERATION, "--generate", Switch(), "run a decoder as it is used: prefill, then decode",
        _GENERATES,
    )] = False
    prompt: Annotated[str | None, Option(
        _GENERATION, "--prompt", Syntax(metavar="TEXT"), "the text to go on from",
        _GENERATES,
    )] = None
    prompt_tokens: Annotated[_Count | None, Option(
        _GENERATION, "--prompt-tokens", _NUMBER, "length of a random prompt (default: 128)",
        _GENERATES,
    )] = None
    new_tokens: Annotated[_Count | None, Option(
        _GENERATION, "--new-tokens", _NUMBER, "tokens to generate (default: 128)",
        _GENERATES,
    )] = None

    concurrency: Annotated[_Concurrency | None, Option(
        _LOAD, "--concurrency", _NUMBER, "requests in flight at once (default: one a session)",
        Trait.SERVES, compared_as="concurrency",
    )] = None
    sessions: Annotated[_Sessions | None, Option(
        _LOAD, "--sessions", _NUMBER, "sessions that they are spread over (default: 1)",
        Trait.SERVES, compared_as="number of sessions",
    )] = None
    request_rate: Annotated[_Rate | None, Option(
        _LOAD, "--request-rate", Syntax(type=float, metavar="R"),
        "send R requests a second, at random moments",
        Trait.SERVES | Trait.OF_MODEL, compared_as="request rate",
    )] = None
    mix: Annotated[tuple[str, ...], Option(
        _LOAD, "--mix", Repeated("WHAT"), "vary the requests: batch=1,8 or @seq=16,64 or inputs",
        Trait.SERVES | Trait.OF_MODEL, compared_as="mix",
    )] = ()
    latency_budget: Annotated[_Budget | None, Option(
        _LOAD, "--latency-budget", Syntax(type=float, metavar="MS"),
        "count the runs, requests or tokens that take at most this long",
        Trait.OF_MODEL,
    )] = None

    fp16: Annotated[bool, Option(
        _TUNING, "--fp16", Switch(), "compute in fp16", _PRECISION,
    )] = False
    bf16: Annotated[bool, Option(
        _TUNING, "--bf16", Switch(), "compute in bf16 (MIGraphX)", _PRECISION,
    )] = False
    fp8: Annotated[bool, Option(
        _TUNING, "--fp8", Switch(), "quantise to fp8 (MIGraphX)", _PRECISION,
    )] = False
    int8: Annotated[bool, Option(
        _TUNING, "--int8", Switch(), "quantise to int8 (MIGraphX)", _PRECISION,
    )] = False
    calibration_table: Annotated[str | None, Option(
        _TUNING, "--calibration-table", Syntax(metavar="FILE"),
        "not read: --int8 and --fp8 calibrate on the inputs",
        Trait.PROVIDER_FEATURE | Trait.OF_MODEL | Trait.PATH,
    )] = None
    exhaustive_tune: Annotated[bool, Option(
        _TUNING, "--exhaustive-tune", Switch(), "search for the fastest kernels (AMD)",
        _COMPILER_FEATURE | Trait.TUNES_DEVICE,
    )] = False
    gemm: Annotated[GemmLibrary | None, Option(
        _TUNING, "--gemm", Syntax(choices=get_args(GemmLibrary)),
        "the library for matrix products (AMD)",
        _COMPILER_FEATURE | Trait.TUNES_DEVICE,
    )] = None
    # fmt: on

    @classmethod
    def checked(cls, **fields: Any) -> Self:
        """Build settings from values that a user gave, or raise `InputError`."""
        try:
            settings = msgspec.convert(fields, cls)
        except msgspec.ValidationError as error:
            problem, _, place = str(error).partition(" - at `$.")
            problem = _plain_bounds(problem)
            field = place.rstrip("`").partition("[")[0]
            culprit = OPTIONS[field].flag if field in OPTIONS else field
            raise InputError(f"{culprit}: {problem}" if culprit else problem) from None
        settings._refuse_contradictions()
        return settings

    def changed(self, **fields: Any) -> Self:
        """A checked copy with some fields replaced."""
        return self.checked(**(msgspec.structs.asdict(self) | fields))

    def extended(self, **fields: Any) -> Self:
        """A checked copy as if flags for these were added: an option with keys keeps its others."""
        merged = {f: getattr(self, f) | v for f, v in fields.items() if isinstance(v, dict)}
        return self.changed(**fields | merged)

    def given(self, *fields: str) -> dict[str, Any]:
        """The values of those of these options that are not at their default."""
        values = {field: getattr(self, field) for field in fields}
        return {field: v for field, v in values.items() if v != getattr(_DEFAULTS, field)}

    def without(self, *fields: str) -> Self:
        """A checked copy with these options back at their defaults."""
        return self.changed(**{field: getattr(_DEFAULTS, field) for field in fields})

    @property
    def precisions(self) -> tuple[str, ...]:
        """The lower precisions that were asked for."""
        return tuple(self.given(*PRECISIONS))

    @property
    def generates(self) -> bool:
        """Whether generation was asked for. A folder that holds a decoder generates unasked."""
        return bool(self.given(*options_with(Trait.GENERATES)))

    @property
    def serves(self) -> bool:
        """Whether load or a mix was asked for."""
        return bool(self.given(*options_with(Trait.SERVES)))

    @property
    def workers(self) -> int:
        """How many requests may be in flight at once."""
        return self.concurrency or self.sessions or 1

    def refuse_load_on_generation(self) -> None:
        if flags := [OPTIONS[field].flag for field in self.given(*options_with(Trait.SERVES))]:
            raise InputError(
                f"generation takes no {flags[0]}: to generate several sequences, give --batch"
            )

    def paths(self, *fields: str) -> list[str]:
        """The paths in these options, or else in all."""
        found: list[str] = []
        for value in self.given(*(f for f in _PATHS if f in (fields or _PATHS))).values():
            _each_path(value, found.append)
        return [path for path in found if path]

    def with_paths(self, change: Callable[[str], str]) -> Self:
        """A checked copy with each path in its options passed through `change`."""
        given = self.given(*_PATHS)
        return self.changed(
            **{f: value and _each_path(value, change) for f, value in given.items()}
        )

    def arguments(self) -> list[str]:
        """The model and the flags that give these settings."""
        model = f"./{self.model}" if self.model.startswith("-") else self.model
        return [model, *self.flags(*OPTIONS)]

    def flags(self, *fields: str) -> list[str]:
        """The flags for those of these options that are not at their default."""
        words: list[str] = []
        for field, value in self.given(*fields).items():
            words += OPTIONS[field].syntax.write(OPTIONS[field].flag, value)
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
        if self.prompt is not None and self.prompt_tokens:
            raise InputError("--prompt and --prompt-tokens exclude each other: choose one")
        if self.calibration_table and not (self.int8 or self.fp8):
            raise InputError("--calibration-table does nothing without --int8 or --fp8")
        if self.generates:
            self.refuse_load_on_generation()
        mix = read_mix(self.mix)
        if mix.of_inputs and self.inputs is None:
            raise InputError("--mix inputs needs --inputs FOLDER")
        if mix.batches and self.batch:
            raise InputError("--batch and --mix batch exclude each other: choose one")
        if both := mix.dims.keys() & self.dim_params:
            raise InputError(f"{min(both)!r} is sized by both --dim-param and --mix")


OPTIONS: dict[str, Option] = {
    field: annotation.__metadata__[-1]
    for field, annotation in RunSettings.__annotations__.items()
    if field != "model"
}
"""Every run option, by the name of its field, in the order of `--help`."""


def options_with(traits: Trait) -> tuple[str, ...]:
    """The names of the options that have any of these traits."""
    return tuple(field for field, option in OPTIONS.items() if option.traits & traits)


def options_without(traits: Trait) -> tuple[str, ...]:
    """The names of the options that have none of these traits."""
    return tuple(field for field in OPTIONS if field not in options_with(traits))


PRECISIONS = options_with(Trait.PRECISION)

_PATHS = options_with(Trait.PATH)
_DEFAULTS = RunSettings(model="")


def _each_path(value: Any, change: Callable[[str], object]) -> object:
    """The value of an option that holds one path or several, with each of them changed."""
    if isinstance(value, dict):
        return {name: change(path) for name, path in value.items()}
    return tuple(map(change, value)) if isinstance(value, tuple) else change(value)


def _plain_bounds(problem: str) -> str:
    for sign, words in ((">=", "at least"), ("<=", "at most"), (">", "above")):
        problem = re.sub(f"Expected `(int|float)` {sign}", f"must be {words}", problem)
    return problem.removesuffix(".0")
