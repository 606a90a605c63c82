"""`onnxtop compare`: the CI table for two reports, or for two folders of them."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from onnxtop.profiler.errors import EXIT_CHECK_FAILED, EXIT_OK, InputError
from onnxtop.profiler.text import unknown_name
from onnxtop.tui.console.numbers import number
from onnxtop.tui.console.output import note, result

if TYPE_CHECKING:
    from onnxtop.profiler.analysis.compare import Comparison

_STYLES = {"ok": "green", "faster": "bold yellow", "slower": "bold red", "missing": "bold red"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD", help="a report or snapshot, or a folder")
    parser.add_argument("new", type=Path, metavar="NEW", help="likewise; folders pair by file name")
    parser.add_argument(
        "--threshold",
        type=_threshold,
        action="append",
        default=[],
        metavar="[TEST=]PERCENT",
        help="the change in rate that counts, overall (default: 3) or for one test",
    )
    add_noise_option(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--markdown", action="store_true", help="print Markdown even on a terminal")
    form.add_argument("--json", action="store_true", help="print JSON")


def add_noise_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--beyond-noise", action="store_true", help="mark a change only if it is beyond the noise"
    )


def run(args: argparse.Namespace) -> int:
    from onnxtop.profiler.analysis.compare import DEFAULT_THRESHOLD, compare_phases
    from onnxtop.profiler.formats.ci_table import comparison_object
    from onnxtop.profiler.formats.pairing import read_pairs

    thresholds: dict[str | None, float] = dict(args.threshold)
    overall = thresholds.pop(None, DEFAULT_THRESHOLD)
    comparisons = [
        row
        for pair in read_pairs(args.old, args.new, note)
        for row in compare_phases(
            pair.test,
            pair.old,
            pair.new,
            thresholds.get(pair.test, overall),
            pair.problems,
            beyond_noise=args.beyond_noise,
        )
    ]
    tests = dict.fromkeys(each.test for each in comparisons)
    for test in thresholds:
        if test is not None and test not in tests:
            raise InputError(f"--threshold: {unknown_name('test', test, tests)}")
    if args.json:
        result(json.dumps(comparison_object(comparisons), indent=2))
    else:
        print_comparisons(comparisons, markdown=args.markdown)
    return exit_status(comparisons)


def print_comparisons(comparisons: Sequence["Comparison"], *, markdown: bool = False) -> None:
    """Print the CI table: styled on a terminal, and as Markdown anywhere else."""
    from onnxtop.profiler.formats import ci_table

    styled = sys.stdout.isatty() and not markdown
    result(_styled(comparisons) if styled else ci_table.markdown(comparisons))


def exit_status(comparisons: Sequence["Comparison"]) -> int:
    from onnxtop.profiler.analysis.compare import verdict

    return EXIT_CHECK_FAILED if verdict(comparisons) == "not recommended" else EXIT_OK


def _styled(comparisons: Sequence["Comparison"]) -> str:
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Table

    from onnxtop.profiler.analysis.compare import verdict
    from onnxtop.profiler.formats import ci_table

    def table(columns: Sequence[str]) -> Table:
        grid = Table(box=None, pad_edge=False)
        for column in columns:
            if column in ("Test", "Name"):
                grid.add_column(column, overflow="fold")
            else:
                is_word = column in ("Part", "Compare")
                grid.add_column(column, justify="left" if is_word else "right", no_wrap=True)
        return grid

    console = Console(markup=False, emoji=False, highlight=False)
    with console.capture() as capture:
        rates = table(ci_table.COLUMNS)
        for each in comparisons:
            mark = console.render_str(each.mark, style=_STYLES[each.mark])
            rates.add_row(*ci_table.cells(each), mark)
        console.print(rates)
        for each in comparisons:
            if lines := ci_table.remarks(each):
                console.print(f"\n{ci_table.cells(each)[0]}", style=_STYLES[each.mark])
                console.print(Padding.indent("\n".join(lines), 2))
            if each.causes:
                causes = table(ci_table.CAUSE_COLUMNS)
                for cause in each.causes:
                    causes.add_row(*ci_table.cause_cells(cause))
                console.print(Padding.indent(causes, 2))
        if remark := ci_table.noise_remark(comparisons):
            console.print(f"\n{remark}")
        sentence, worst = ci_table.VERDICTS[verdict(comparisons)]
        console.print(f"\n{sentence}", style=_STYLES[worst])
    return capture.get()


def _threshold(word: str) -> tuple[str | None, float]:
    test, has_test, value = word.rpartition("=")
    if not 0 <= (percent := number(value.removesuffix("%"))) <= 100:
        raise argparse.ArgumentTypeError(f"{value!r} is not a percentage from 0 to 100")
    return test if has_test else None, percent / 100
