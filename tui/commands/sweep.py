"""`onnxtop sweep`: every combination of some settings, as a table and a plot."""

import argparse
import csv
import io
import json
import shutil
from typing import TYPE_CHECKING, Any

from onnxtop.profiler.errors import EXIT_OK
from onnxtop.profiler.formats.flags import add_run_options, run_fields, run_settings
from onnxtop.profiler.text import printable
from onnxtop.tui.console.numbers import rounds, seconds
from onnxtop.tui.console.output import Progress, note, result
from onnxtop.tui.console.progress import show_progress

if TYPE_CHECKING:
    from onnxtop.profiler.workflows.sweep.points import Point, Sweep
    from onnxtop.profiler.workflows.sweep.verdicts import Verdicts

_FIGURES = (
    "rate", "latency_ms", "p99_ms", "ttft_ms", "goodput", "within_budget",
    "energy_per_inference_j", "memory_bytes", "runs",
)  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--over",
        action="append",
        required=True,
        metavar="NAME=A,B",
        help="the values of a run option, a @dim or the model: batch=1,8 (may be repeated)",
    )
    add("--rounds", type=rounds, default=3, metavar="N", help="runners for each point (default: 3)")
    add("--duration", type=seconds, default=1, metavar="S", help="seconds in each (default: 1)")
    form = parser.add_mutually_exclusive_group().add_argument
    form("--csv", action="store_true", help="print the points as CSV")
    form("--json", action="store_true", help="print the result as JSON")
    add_run_options(parser)


def run(args: argparse.Namespace) -> int:
    from onnxtop.profiler.workflows.sweep.axes import MODEL, read_axes
    from onnxtop.profiler.workflows.sweep.points import Sweep

    fields = run_fields(args)
    axes = read_axes(args.over, fields)
    if all(axis.name != MODEL for axis in axes):
        fields[MODEL] = run_settings(args).model
    sweep = Sweep(axes, fields)
    try:
        with Progress() as progress:
            sweep.run(
                args.rounds,
                args.duration,
                watch=lambda turn: show_progress(progress, turn, with_notes=False),
            )
    finally:  # an interrupt must not cost what is known
        _print(sweep, args)
    if sweep.measured:
        return EXIT_OK
    note("onnxtop: no point could be measured")
    return max(point.exit_status for point in sweep.points)


def _print(sweep: "Sweep", args: argparse.Namespace) -> None:
    from onnxtop.profiler.workflows.sweep.verdicts import judge
    from onnxtop.tui.console.curves import sweep_text

    setups = (point.setup for point in sweep.points if point.setup)
    for text in dict.fromkeys(text for setup in setups for text in setup.notes):
        note(text)
    verdicts = judge(sweep)
    if args.json:
        points = [_object(point, verdicts) for point in sweep.points]
        best = verdicts.best and _object(verdicts.best, verdicts)
        result(json.dumps({"points": points, "best": best}, indent=2))
    elif args.csv:
        result(_csv(sweep, verdicts))
    else:
        result(sweep_text(sweep, verdicts, shutil.get_terminal_size().columns))


def _object(point: "Point", verdicts: "Verdicts") -> dict[str, Any]:
    figures = point.typical if point.is_measured else None
    return {
        "values": {name: level.value for name, level in point.levels.items()},
        **{name: figures and getattr(figures, name) for name in _FIGURES},
        "spread": figures and point.spread,
        "rates": point.rates,
        "meets_budget": bool(figures and point.meets_budget),
        "overloaded": point.is_overloaded,
        "knee_of": verdicts.knee_of(point),
        "provider": point.setup and point.setup.provider,
        "error": point.error,
        "command": point.settings and point.settings.command_line("perf"),
    }


def _csv(sweep: "Sweep", verdicts: "Verdicts") -> str:
    """The same as the JSON, with a column for each axis."""
    rows = []
    for point in sweep.points:
        fields = _object(point, verdicts)
        values = fields.pop("values")
        if "provider" in values:
            del fields["provider"]
        rows.append(values | fields | {"best": point is verdicts.best})
    text = io.StringIO()
    table = [rows[0].keys(), *(row.values() for row in rows)]
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in table)
    return text.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_cell, value))
    if isinstance(value, str):
        return printable(value)
    return "" if value is None else json.dumps(value)
