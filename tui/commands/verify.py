"""`onnxtop verify`: a provider's outputs against the CPU's."""

import argparse
import math

import msgspec

from onnxtop.profiler.errors import EXIT_CHECK_FAILED, EXIT_OK
from onnxtop.profiler.formats.flags import add_run_options, run_settings
from onnxtop.profiler.text import printable
from onnxtop.tui.console.output import Progress, note, result

_LISTED_OUTPUTS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_tolerance_option(parser)
    parser.add_argument("--json", action="store_true", help="print every output's result as JSON")
    add_run_options(parser)


def add_tolerance_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tolerance",
        type=_tolerance,
        metavar="ERROR",
        help="the relative error that passes, such as 1e-3 (default: by precision)",
    )


def run(args: argparse.Namespace) -> int:
    from onnxtop.profiler.workflows.verify import Verifier

    settings = run_settings(args)
    with Progress() as progress:
        verdict = Verifier(args.tolerance).verify(settings, progress.show)
    for text in verdict.notes:
        note(text)

    if args.json:
        result(msgspec.json.format(msgspec.json.encode(verdict)).decode())
    else:
        worst, *others = verdict.outputs
        remarks = [check for check in others if not check.passed or check.blank]
        basis = f"for {verdict.precision}" if args.tolerance is None else "as given"
        lines = [
            verdict.line,
            f"Worst output: {worst.summary}",
            *(f"Output {check.summary}" for check in remarks[:_LISTED_OUTPUTS]),
            f"Outputs within tolerance: {sum(check.passed for check in verdict.outputs)} of "
            f"{len(verdict.outputs)} (tolerance {verdict.tolerance:g}, {basis})",
        ]
        result("\n".join(map(printable, lines)))
    return EXIT_OK if verdict.status == "passed" else EXIT_CHECK_FAILED


def _tolerance(word: str) -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    # An output of zeros has an error of 1, so from there on nothing could fail.
    if not 0 <= value < 1:
        raise argparse.ArgumentTypeError(f"{word!r} is not a number from 0 to below 1")
    return value
