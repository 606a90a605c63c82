"""The run options, which are the same in every command, in `migraphx-driver`'s spellings."""

import argparse
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.settings import (
    GEMM_LIBRARIES,
    PROVIDER_NAMES,
    TRACER_NAMES,
    RunSettings,
    flag_for,
)

MAX_COUNT = 10**9
MAX_SECONDS = 10**6

_LIST_FIELDS = ("input_dims", "dim_params", "load_args", "fill0", "fill1")


def count(word: str) -> int:
    """An argparse type: a whole number from 1."""
    if not (word.isdecimal() and 1 <= int(word) <= MAX_COUNT):
        raise argparse.ArgumentTypeError(f"{word!r} is not a whole number from 1 to {MAX_COUNT}")
    return int(word)


def seconds(word: str) -> float:
    """An argparse type: a time above 0."""
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not 0 < value <= MAX_SECONDS:
        raise argparse.ArgumentTypeError(f"{word!r} is not a time from 0 to {MAX_SECONDS} seconds")
    return value


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """Add MODEL and a flag for each field of `RunSettings`."""
    parser.add_argument(
        "model", nargs="?", metavar="MODEL", help="a path, sample:NAME or hf://OWNER/REPO/FILE"
    )
    words: dict[str, Any] = {"nargs": "+", "action": "extend"}

    add = _group(parser, "where it runs")
    add("provider", "auto takes the best one that loads", choices=PROVIDER_NAMES)
    add("device", "the GPU to use (default: 0)", type=int, metavar="N")
    add("threads", "CPU threads for one operator", type=int, metavar="N")
    add("provider_options", "passed to the provider", action="append", metavar="KEY=VALUE")
    add("custom_op_libraries", "load custom operators", action="append", metavar="FILE")
    add("offload_copy", "time the copies of inputs and outputs too", action="store_true")
    add("fixed_shapes", "let the runtime optimise for the chosen sizes", action="store_true")
    add("tracer", "the source of kernel times", choices=TRACER_NAMES)

    add = _group(parser, "inputs")
    add("batch", "size of the batch axis", type=int, metavar="N")
    add("input_dims", "whole shapes: @x 1 3 224 224", metavar=("@NAME", "SIZE"), **words)
    add("dim_params", "sizes of named dims: @seq 384", metavar=("@NAME", "SIZE"), **words)
    add("fill0", "inputs to fill with zeros", metavar="NAME", **words)
    add("fill1", "inputs to fill with ones", metavar="NAME", **words)
    add("inputs", "real data: an .npz file or a test_data_set folder", metavar="PATH")
    add("load_args", "real data for one input: @x x.npy", metavar=("@NAME", "FILE"), **words)
    add("seed", "seed of the generated inputs (default: 0)", type=int, metavar="N")

    add = _group(parser, "precision and tuning")
    add("fp16", "compute in fp16", action="store_true")
    add("bf16", "compute in bf16 (MIGraphX)", action="store_true")
    add("fp8", "quantise to fp8 (MIGraphX)", action="store_true")
    add("int8", "quantise to int8 (MIGraphX)", action="store_true")
    add("calibration_table", "the table for --int8 or --fp8", metavar="FILE")
    add("exhaustive_tune", "search for the fastest kernels (AMD)", action="store_true")
    add("gemm", "the library for matrix products (AMD)", choices=GEMM_LIBRARIES)


def run_fields(args: argparse.Namespace) -> dict[str, Any]:
    """The `RunSettings` fields that the command line sets, apart from the model."""
    fields = {
        field: value
        for field in RunSettings.__struct_fields__
        if field != "model" and (value := getattr(args, field)) is not None
    }
    readers: dict[str, Callable[[Sequence[str]], object]] = {
        "provider_options": _provider_options,
        "input_dims": parse_input_dims,
        "dim_params": parse_dim_params,
        "load_args": _load_args,
    }
    return {field: readers[field](v) if field in readers else v for field, v in fields.items()}


def run_settings(args: argparse.Namespace) -> RunSettings:
    """The settings on the command line, which must name a model."""
    if args.model is None:
        hint = "a path, sample:resnet50 or hf://OWNER/REPO/FILE"
        if lists := [flag_for(field) for field in _LIST_FIELDS if getattr(args, field)]:
            hint = f"put it before {lists[0]}, which takes every word that follows"
        raise InputError(f"name a model: {hint}")
    return RunSettings.checked(model=args.model, **run_fields(args))


def parse_input_dims(words: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Read `@x 1 3 224 224 @y 1 8`."""
    return {
        name: tuple(_size("--input-dim", word) for word in sizes)
        for name, sizes in _named_lists("--input-dim", words)
    }


def parse_dim_params(words: Sequence[str]) -> dict[str, int]:
    """Read `@seq 384 @heads 12`."""
    return {name: _size("--dim-param", word) for name, word in _named("--dim-param", words)}


def _group(parser: argparse.ArgumentParser, title: str) -> Callable[..., object]:
    group = parser.add_argument_group(title)

    def add(field: str, summary: str, **keywords: Any) -> None:
        group.add_argument(flag_for(field), dest=field, default=None, help=summary, **keywords)

    return add


def _provider_options(pairs: Sequence[str]) -> dict[str, str]:
    options = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise InputError(f"--provider-option takes KEY=VALUE, not {pair!r}")
        options[key] = value
    return options


def _load_args(words: Sequence[str]) -> dict[str, str]:
    return dict(_named("--load-arg", words))


def _named(flag: str, words: Sequence[str]) -> Iterator[tuple[str, str]]:
    for name, values in _named_lists(flag, words):
        if len(values) != 1:
            raise InputError(f"{flag} @{name} takes one value, not {len(values)}")
        yield name, values[0]


def _named_lists(flag: str, words: Sequence[str]) -> list[tuple[str, list[str]]]:
    lists: list[tuple[str, list[str]]] = []
    for word in words:
        if word.startswith("@"):
            lists.append((word[1:], []))
        elif lists:
            lists[-1][1].append(word)
        else:
            raise InputError(f"{flag} starts with @NAME, not {word!r}")
    return lists


def _size(flag: str, word: str) -> int:
    if not word.isdecimal() or len(word) > len(str(MAX_COUNT)):
        raise InputError(f"{flag}: {word!r} is not a size")
    return int(word)
