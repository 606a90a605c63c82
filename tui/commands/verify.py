"""`onnxtop verify`: a provider's outputs against the CPU's, or against another model's."""

import argparse
import shutil
from collections.abc import Iterator
from functools import partial

import msgspec

from onnxtop.profiler.accuracy.verdict import MOST_DECIBELS, Verdict
from onnxtop.profiler.errors import EXIT_CHECK_FAILED, EXIT_OK
from onnxtop.profiler.formats.flags import add_run_options, run_settings
from onnxtop.profiler.text import printable
from onnxtop.tui.console.numbers import number
from onnxtop.tui.console.output import Progress, note, result
from onnxtop.tui.console.remote_options import add_host_options, read_host

_LISTED_OUTPUTS = 10
_BAR_CELLS, _DECIBELS_PER_CELL = 20, 4
_FIGURES_WIDTH = 42
_ARITHMETIC_ONLY = (
    "only the provider's arithmetic was checked, against the same model on the CPU; "
    "--against FILE judges the model itself, by its original"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_tolerance_option(parser)
    parser.add_argument(
        "--against",
        type=_reference,
        metavar="FILE",
        help="the reference, such as a quantised model's original",
    )
    parser.add_argument("--layers", action="store_true", help="show where the error enters")
    parser.add_argument("--json", action="store_true", help="print every output's result as JSON")
    add_run_options(parser)
    add_host_options(parser)


def add_tolerance_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tolerance",
        type=_tolerance,
        metavar="ERROR",
        help="the relative error that passes, such as 1e-3 (default: by precision)",
    )


def run(args: argparse.Namespace) -> int:
    from onnxtop.profiler.monitor.jobs import verify
    from onnxtop.profiler.monitor.remote.source import verify_on
    from onnxtop.profiler.protocol.verdicts import Verify

    request = Verify(run_settings(args), args.tolerance, args.against, args.layers)
    judge = partial(verify_on, launcher) if (launcher := read_host(args)) else verify
    with Progress() as progress:
        verdict = judge(request, progress.show)
    if not verdict.against:
        verdict = msgspec.structs.replace(verdict, notes=(*verdict.notes, _ARITHMETIC_ONLY))
    for text in verdict.notes:
        note(text)

    if args.json:
        result(msgspec.json.format(msgspec.json.encode(verdict)).decode())
    else:
        basis = f"for {verdict.precision}" if args.tolerance is None else "as given"
        lines = [*(_layer_lines(verdict) if args.layers else ()), *_verdict_lines(verdict, basis)]
        result("\n".join(map(printable, lines)))
    return EXIT_OK if verdict.status == "passed" else EXIT_CHECK_FAILED


def _verdict_lines(verdict: Verdict, basis: str) -> Iterator[str]:
    worst, *others = verdict.outputs
    remarks = [check for check in others if not check.passed or check.blank]
    yield verdict.line
    yield f"Worst output: {worst.summary}"
    yield from (f"Output {check.summary}" for check in remarks[:_LISTED_OUTPUTS])
    yield (
        f"Outputs within tolerance: {sum(check.passed for check in verdict.outputs)} of "
        f"{len(verdict.outputs)} (tolerance {verdict.tolerance:g}, {basis})"
    )


def _layer_lines(verdict: Verdict) -> Iterator[str]:
    """A bar for each layer. They come first, so that the verdict stays in view."""
    if not verdict.layers:
        yield from ("No tensor has the same name and shape on both sides.", "")
        return
    room = max(shutil.get_terminal_size((200, 0)).columns - _FIGURES_WIDTH, _BAR_CELLS)
    yield f"{'SQNR':>9}  {'':{_BAR_CELLS}}  {'Cosine':>7}  Node"
    for layer in verdict.layers:
        name = layer.node if len(layer.node) <= room else f"...{layer.node[3 - room :]}"
        mark = ">" if layer.node == verdict.worst_layer else " "
        cosine = "n/a" if layer.cosine is None else f"{layer.cosine:.4f}"
        cells = min(round((layer.sqnr_db or 0) / _DECIBELS_PER_CELL), _BAR_CELLS)
        yield f"{_sqnr(layer.sqnr_db):>9}  {'#' * cells:.<{_BAR_CELLS}}  {cosine:>7} {mark}{name}"
    yield ""
    yield f"Worst layer: {verdict.worst_layer or 'none, as all are equal'}"
    if verdict.first_nan:
        yield f"First NaN or infinity: {verdict.first_nan}"


def _sqnr(decibels: float | None) -> str:
    if decibels is None:
        return "NaN"
    return "equal" if decibels >= MOST_DECIBELS else f"{decibels:.1f} dB"


def _reference(word: str) -> str:
    if not word:  # a script's unset variable must not leave the model to judge itself
        raise argparse.ArgumentTypeError("the name is empty")
    return word


def _tolerance(word: str) -> float:
    # An output of zeros has an error of 1, so from there on nothing could fail.
    if not 0 <= (value := number(word)) < 1:
        raise argparse.ArgumentTypeError(f"{word!r} is not a number from 0 to below 1")
    return value
