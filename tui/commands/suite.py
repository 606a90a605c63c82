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
from onnxtop.tui.commands.compare import add_noise_option, exit_status, print_comparisons
from onnxtop.tui.console.numbers import rounds
from onnxtop.tui.console.output import Progress, note, result
from onnxtop.tui.console.progress import show_progress
from onnxtop.tui.console.tables import aligned

if TYPE_CHECKING:
    from onnxtop.profiler.analysis.compare import Comparison
    from onnxtop.profiler.workflows.suite.running import Job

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
    add(
        "--rounds",
        type=rounds,
        default=1,
        metavar="N",
        help="measure each model in N fresh runners, and keep the spread",
    )
    add_noise_option(parser)
    add_run_option(parser, "provider", "for every model, whatever the file says")
    add_run_option(parser, "device", "likewise, the GPU to use")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--markdown", action="store_true", help="with --baseline, even on a terminal")
    form.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from onnxtop.profiler.workflows.suite.file import read_suite
    from onnxtop.profiler.workflows.suite.results import claim_folder
    from onnxtop.profiler.workflows.suite.running import Job, compare_jobs, read_baseline

    entries = [
        replace(entry, settings=entry.settings.changed(**run_fields(args)))
        for entry in read_suite(args.file)
    ]
    folder = args.output_dir or Path(f"{args.file.stem}-results")
    with claim_folder(folder):
        baseline = args.baseline and read_baseline(args.baseline, folder, entries, note)
        jobs = [Job(entry, args.rounds, folder) for entry in entries]
        try:
            _take_turns(jobs, args.rounds)
        except KeyboardInterrupt:
            note(f"Finished results are in {folder}. The same command resumes from there.")
            raise
    note(f"The snapshots are in {folder}.")
    if all(job.kept for job in jobs):
        note("All are from an earlier run. To measure again, name a new --output-dir.")

    comparisons = compare_jobs(baseline, jobs, beyond_noise=args.beyond_noise) if baseline else []
    if args.json:
        result(json.dumps(_object(jobs, comparisons), indent=2))
    else:
        _print(jobs, comparisons, markdown=args.markdown or not sys.stdout.isatty())
    all_well = all(job.passed for job in jobs) and exit_status(comparisons) == EXIT_OK
    return EXIT_OK if all_well else EXIT_CHECK_FAILED


def _take_turns(jobs: Sequence["Job"], last: int) -> None:
    from onnxtop.profiler.workflows.rounds import take_turns

    for turn, place, job in take_turns(jobs, last):
        name = f"{place} {job.entry.name}"
        _take_turn(job, turn, f"{name}, round {turn}" if last > 1 else name)
        if job.error or turn == last:
            kept = " (kept from an earlier run)" if job.kept else ""
            rate = _figures(job.frame)[1] + kept if job.frame else ""
            note(f"{name}: {'; '.join(filter(None, [rate, _accuracy(job)]))}")


def _take_turn(job: "Job", turn: int, label: str) -> None:
    with Progress() as progress:
        job.take_turn(
            turn,
            on_progress=show_progress(progress, label, with_notes=turn == 1),
            on_stage=lambda stage: progress.show(f"{label}: verifying", stage),
        )


def _rounds_ms(job: "Job") -> tuple[float, ...]:
    return job.frame.timing.rounds_ms if job.frame and job.frame.timing else ()


def _rows(name: str, frame: Frame | None) -> list[tuple[str, ...]]:
    """A model's rows of the table: one, or one for each phase of a generation."""
    from onnxtop.profiler.analysis.compare import row_label

    if not (frame and frame.phases) or frame.is_mix:
        return [(name, *_figures(frame))]
    phases = (phase.name for phase in frame.phases)
    return [(row_label(name, phase), *_figures(frame.of_phase(phase))) for phase in phases]


def _phase_objects(frame: Frame | None) -> list[dict[str, Any]]:
    return [
        {"name": phase.name, "rate": phase.timing.rate, "rounds_ms": phase.timing.rounds_ms}
        for phase in (frame.phases if frame else ())
        if phase.timing
    ]


def _figures(frame: Frame | None) -> tuple[str, ...]:
    """The batch, rate and latency, and the slowest round less the fastest."""
    from onnxtop.profiler.workflows.rounds import spread

    if not (frame and (timing := frame.timing)):
        return (units.MISSING,) * 4
    share = units.percent(spread(timing.rounds_ms) or 0)
    is_overloaded = frame.load and frame.load.is_overloaded
    latency = "overload" if is_overloaded else units.duration(timing.total_ms)
    return str(frame.batch), f"{units.rate(timing.rate)}/s", latency, share


def _accuracy(job: "Job") -> str:
    """A job's verdict or error, in the words of MIGraphX's CI.

    It is empty for a model that ran and was not to be verified.
    """
    if job.error:
        return f"ERROR - {' '.join(job.error.split())}"
    if not (verdict := job.verdict):
        return ""
    if verdict.status != "failed" or verdict.overflow:
        return verdict.line
    worst = verdict.outputs[0]
    fault = f"is wrong: {worst.detail}" if worst.error is None else f"has error {worst.error:.2g}"
    return f"{verdict.line} - output {worst.name!r} {fault}"


def _print(jobs: Sequence["Job"], comparisons: Sequence["Comparison"], *, markdown: bool) -> None:
    from onnxtop.profiler.formats.ci_table import markdown_text

    if comparisons:
        print_comparisons(comparisons, markdown=markdown)
    else:
        rows = [row for job in jobs for row in _rows(job.entry.name, job.frame)]
        table = [("Test", "Batch", "Rate", "Latency", "Spread"), *rows]
        has_rounds = any(map(_rounds_ms, jobs))
        result("\n".join(aligned(table if has_rounds else [row[:-1] for row in table])))

    judged = [job for job in jobs if _accuracy(job)]
    if markdown and comparisons:
        for job in judged:
            mark = _EMOJI[job.verdict.status] if job.verdict else ":x:"
            name, accuracy = map(markdown_text, (job.entry.name, _accuracy(job)))
            result(f"\n{mark}{name}: {accuracy}")
    elif judged:
        lines = (printable(f"{job.entry.name}: {_accuracy(job)}") for job in judged)
        result("\n".join(["", *lines]))


def _object(jobs: Sequence["Job"], comparisons: Sequence["Comparison"]) -> dict[str, Any]:
    from onnxtop.profiler.formats.ci_table import comparison_object

    models = [
        {
            "name": job.entry.name,
            "batch": job.frame and job.frame.batch,
            "rate": job.frame and job.frame.timing and job.frame.timing.rate,
            "rounds_ms": _rounds_ms(job),
            "phases": _phase_objects(job.frame),
            "kept": job.kept,
            "verify": msgspec.to_builtins(job.verdict),
            "error": job.error,
        }
        for job in jobs
    ]
    return {"models": models, "comparison": comparison_object(comparisons) if comparisons else None}
