"""Run options as flags: on the command line, in a suite, and in the options dialog."""

import argparse
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NoReturn

from onnxtop.profiler.backends.registry import PROVIDER_GROUPS, PROVIDER_NAMES, TRACER_NAMES
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.driver_flags import add_driver_flags
from onnxtop.profiler.settings import OPTIONS, RunSettings
from onnxtop.profiler.text import unknown_name

USUAL_PROVIDERS = (*PROVIDER_GROUPS, *PROVIDER_NAMES)
"""Only a runner knows which others are on offer, so it is the one to refuse a name."""

CHOICES = {"tracer": ("auto", *TRACER_NAMES, "none")}
"""The values of the options that name a part of a backend.

They are listed here because `settings` lies below the backends, and cannot import them.
"""


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """Add MODEL, every run option under its heading, and the other flags of `migraphx-driver`."""
    parser.add_argument(
        "model",
        nargs="?",
        metavar="MODEL",
        help="a file or folder, sample:NAME or hf://OWNER/REPO[/FILE]",
    )
    for section, fields in groupby(OPTIONS, key=lambda field: OPTIONS[field].section):
        group = parser.add_argument_group(section)
        for field in fields:
            add_run_option(group, field)
    add_driver_flags(parser)


def add_run_option(parser: argparse._ActionsContainer, field: str, summary: str = "") -> None:
    """Add one run option. A command in which it means something narrower gives its own help."""
    option = OPTIONS[field]
    keywords = {"choices": CHOICES[field]} if field in CHOICES else option.syntax.argparse_keywords
    parser.add_argument(
        option.flag, dest=field, default=None, help=summary or option.summary, **keywords
    )


def run_fields(args: argparse.Namespace) -> dict[str, Any]:
    """The `RunSettings` fields that were set by flags. Raises `InputError`."""
    return {
        field: option.syntax.read(option.flag, parsed)
        for field, option in OPTIONS.items()
        if (parsed := getattr(args, field, None)) is not None
    }


def run_settings(args: argparse.Namespace) -> RunSettings:
    """The settings on a command line, which must name a model. Raises `InputError`."""
    if args.model is None:
        hint = "a path, sample:resnet50 or hf://OWNER/REPO/FILE"
        given = (option for field, option in OPTIONS.items() if getattr(args, field))
        if greedy := [option.flag for option in given if option.syntax.takes_the_rest]:
            hint = f"put it before {greedy[0]}, which takes every word that follows"
        raise InputError(f"name a model: {hint}")
    return RunSettings.checked(model=args.model, **run_fields(args))


def read_flags(words: Sequence[str]) -> dict[str, Any]:
    """The `RunSettings` fields that some flags set, with no model among them."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    add_run_options(parser)
    args = parser.parse_args(words)
    if args.model is not None:
        raise InputError(f"{args.model!r} is not a flag")
    return run_fields(args)


def refuse_unknown_choices(settings: RunSettings) -> None:
    """Check what a parser would have, for settings that did not come through one."""
    for field, choices in CHOICES.items():
        if (value := getattr(settings, field)) not in choices:
            raise InputError(f"{OPTIONS[field].flag}: {unknown_name(field, value, choices)}")


class _Parser(argparse.ArgumentParser):
    """A parser that raises `InputError` in place of exiting."""

    def error(self, message: str) -> NoReturn:
        raise InputError(message)
