"""`onnxtop suite`: many models into a folder of snapshots, and the table for a pull request."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from onnxtop.profiler import units
from onnxtop.profiler.errors import EXIT_CHECK_FAILED, EXIT_OK
from onnxtop.profiler.formats.flags import add_run_option, run_fields
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.text import printable
from onnxtop.tui.commands.compare import exit_status, print_comparisons
from onnxtop.tui.console.output import Progress, note, result
from onnxtop.tui.console.progress import show_progress
from onnxtop.tui.console.tables import aligned

if TYPE_CHECKING:
    from onnxtop.profiler.analysis.compare import Comparison
    from onnxtop.profiler.workflows.suite.file import Entry
    from onnxtop.profiler.workflows.suite.running import Outcome

_EMOJI = {"passed": ":white_check_mark:", "failed": ":red_circle:", "inconclusive": ":warning:"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="the suite, in TOML")
    add(
        "--output-dir",
        type=Path,
        metavar="DIR",
        help="for snapshots (default: ./STEM-results)",
    )
    add("--baseline", type=Path, metavar="DIR", help="compare with this folder of results")
    add_run_option(parser, "provider", "for every model, whatever the file says")
    add_run_option(parser, "device", "likewise, the GPU to use")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--markdown", action="store_true", help="with --baseline, even on a terminal")
    form.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from onnxtop.profiler.workflows.suite.file import read_suite
    from onnxtop.profiler.workflows.suite.running import (
        claim_folder,
        compare_outcomes,
        read_baseline,
    )

    entries = [
        replace(entry, settings=entry.settings.changed(**run_fields(args)))
        for entry in read_suite(args.file)
    ]
    folder = args.output_dir or Path(f"{args.file.stem}-results")
    with claim_folder(folder):
        baseline = args.baseline and read_baseline(args.baseline, folder, entries, note)
        try:
            outcomes = [
                _run_entry(entry, folder, f"[{number}/{len(entries)}] {entry.name}")
                for number, entry in enumerate(entries, 1)
            ]
        except KeyboardInterrupt:
            note(f"Finished results are in {folder}. The same command resumes from there.")
            raise
    note(f"The snapshots are in {folder}.")
    if all(outcome.kept for outcome in outcomes):
        note("All are from an earlier run. To measure again, name a new --output-dir.")

    comparisons = compare_outcomes(baseline, outcomes) if baseline else []
    if args.json:
        result(json.dumps(_object(outcomes, comparisons), indent=2))
    else:
        _print(outcomes, comparisons, markdown=args.markdown or not sys.stdout.isatty())
    all_well = all(outcome.passed for outcome in outcomes) and exit_status(comparisons) == EXIT_OK
    return EXIT_OK if all_well else EXIT_CHECK_FAILED


def _run_entry(entry: "Entry", folder: Path, label: str) -> "Outcome":
    from onnxtop.profiler.workflows.suite.running import run_entry

    with Progress() as progress:
        outcome = run_entry(
            entry,
            folder,
            on_progress=show_progress(progress, label),
            on_stage=lambda stage: progress.show(f"{label}: verifying", stage),
        )
    kept = " (kept from an earlier run)" if outcome.kept else ""
    rate = _figures(outcome.frame)[1] + kept if outcome.frame else ""
    note(f"{label}: {'; '.join(filter(None, [rate, _accuracy(outcome)]))}")
    return outcome


def _figures(frame: Frame | None) -> tuple[str, str, str]:
    if not (frame and frame.timing):
        return units.MISSING, units.MISSING, units.MISSING
    timing = frame.timing
    return str(frame.batch), f"{units.rate(timing.rate)}/s", units.duration(timing.total_ms)


def _accuracy(outcome: "Outcome") -> str:
    """An outcome's verdict or error, in the words of MIGraphX's CI.

    It is empty for a model that ran and was not to be verified.
    """
    if outcome.error:
        return f"ERROR - {' '.join(outcome.error.split())}"
    if not (verdict := outcome.verdict):
        return ""
    if verdict.status != "failed":
        return verdict.line
    worst = verdict.outputs[0]
    fault = f"is wrong: {worst.detail}" if worst.error is None else f"has error {worst.error:.2g}"
    return f"{verdict.line} - output {worst.name!r} {fault}"


def _print(
    outcomes: Sequence["Outcome"], comparisons: Sequence["Comparison"], *, markdown: bool
) -> None:
    from onnxtop.profiler.formats.ci_table import markdown_text

    if comparisons:
        print_comparisons(comparisons, markdown=markdown)
    else:
        rows = [(outcome.entry.name, *_figures(outcome.frame)) for outcome in outcomes]
        result("\n".join(aligned([("Test", "Batch", "Rate", "Latency"), *rows])))

    judged = [outcome for outcome in outcomes if _accuracy(outcome)]
    if markdown and comparisons:
        for outcome in judged:
            mark = _EMOJI[outcome.verdict.status] if outcome.verdict else ":x:"
            name, accuracy = map(markdown_text, (outcome.entry.name, _accuracy(outcome)))
            result(f"\n{mark}{name}: {accuracy}")
    elif judged:
        lines = (printable(f"{outcome.entry.name}: {_accuracy(outcome)}") for outcome in judged)
        result("\n".join(["", *lines]))


def _object(outcomes: Sequence["Outcome"], comparisons: Sequence["Comparison"]) -> dict[str, Any]:
    from onnxtop.profiler.formats.ci_table import comparison_object

    models = [
        {
            "name": outcome.entry.name,
            "batch": outcome.frame and outcome.frame.batch,
            "rate": outcome.frame and outcome.frame.timing and outcome.frame.timing.rate,
            "kept": outcome.kept,
            "verify": msgspec.to_builtins(outcome.verdict),
            "error": outcome.error,
        }
        for outcome in outcomes
    ]
    return {"models": models, "comparison": comparison_object(comparisons) if comparisons else None}
