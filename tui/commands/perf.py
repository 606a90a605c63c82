"""`onnxtop perf`: measure a model and print one report."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from onnxtop.profiler.errors import EXIT_OK, InputError
from onnxtop.profiler.formats.flags import add_run_options, run_settings
from onnxtop.profiler.settings import RunSettings
from onnxtop.tui.console.numbers import count, seconds
from onnxtop.tui.console.output import Progress, deliver, note, result
from onnxtop.tui.console.recording import add_record_options, open_logbook
from onnxtop.tui.console.remote_options import add_host_options, read_host

if TYPE_CHECKING:
    from onnxtop.profiler.frame import Frame
    from onnxtop.profiler.monitor.long_runs.logbook import Logbook
    from onnxtop.profiler.monitor.remote.launchers import Launcher


def add_arguments(parser: argparse.ArgumentParser) -> None:
    length = parser.add_mutually_exclusive_group().add_argument
    length("-n", "--iterations", type=count, metavar="N", help="time exactly N runs")
    length("--duration", type=seconds, metavar="S", help="run for S seconds (default: 3)")
    add = parser.add_argument
    add("-d", "--detailed", action="store_true", help="group the summary by types and shapes too")
    add("--units-in-labels", action="store_true", help="write 'Total time (ms): 1.2' and so on")
    add("--json", action="store_true", help="print the snapshot's JSON object")
    add("--save", type=Path, metavar="FILE", help="also save a snapshot: FILE and its .json")
    add("--trace", type=Path, metavar="FILE", help="also save the last burst, for Perfetto")
    add_run_options(parser)
    add_host_options(parser)
    add_record_options(parser)


def run(args: argparse.Namespace) -> int:
    from onnxtop.profiler import files
    from onnxtop.profiler.formats.snapshot.writing import check_can_save

    settings, launcher = run_settings(args), read_host(args)
    _check_outputs_differ(args)
    if args.save:
        check_can_save(args.save)
    if args.trace:
        if settings.tracer == "none":
            raise InputError("--trace has nothing to write with --tracer none")
        files.check_can_write(args.trace)
    with open_logbook(args) as logbook:
        _deliver(_measure(settings, launcher, logbook, args.iterations, args.duration), args)
    return EXIT_OK


def _deliver(frame: "Frame", args: argparse.Namespace) -> None:
    from onnxtop.profiler import files
    from onnxtop.profiler.formats.report.writing import write_report
    from onnxtop.profiler.formats.snapshot import writing as snapshot
    from onnxtop.profiler.formats.trace import trace_json

    dialect = {"detailed": args.detailed, "units_in_labels": args.units_in_labels}

    def print_report() -> None:
        if args.json:
            result(snapshot.snapshot_json(frame, detailed=args.detailed))
        else:
            result(write_report(frame, **dialect))

    def save_snapshot() -> None:
        if args.save:
            note(f"saved {snapshot.save_snapshot_as(frame, args.save, **dialect)}")

    def save_trace() -> None:
        if args.trace:
            files.write_new(args.trace, trace_json(frame))
            note(f"saved {args.trace}")

    deliver([print_report, save_snapshot, save_trace])


def report(settings: RunSettings, launcher: "Launcher | None", logbook: "Logbook") -> int:
    """Run `perf` with none of its own flags. The live view does this without a terminal."""
    from onnxtop.profiler.formats.report.writing import write_report

    result(write_report(_measure(settings, launcher, logbook)))
    return EXIT_OK


def _check_outputs_differ(args: argparse.Namespace) -> None:
    from onnxtop.profiler.formats.snapshot.writing import snapshot_paths

    saved = map(Path.absolute, snapshot_paths(args.save) if args.save else ())
    taken = dict.fromkeys(saved, "one of the two files that --save writes")
    for flag, path in (("--trace", args.trace), ("--record", args.record)):
        if path and path.absolute() in taken:
            raise InputError(f"{flag} {path} is {taken[path.absolute()]}")
        if path:
            taken[path.absolute()] = f"the file that {flag} writes"


def _measure(
    settings: RunSettings,
    launcher: "Launcher | None",
    logbook: "Logbook",
    iterations: int | None = None,
    duration: float | None = None,
) -> "Frame":
    from onnxtop.profiler.monitor.measure import measure
    from onnxtop.profiler.monitor.remote.source import LostLinkError
    from onnxtop.tui.console.progress import show_progress
    from onnxtop.tui.state.recovery import try_recovery

    with Progress() as progress:
        logbook.on_loss = progress.note
        try:
            frame = measure(
                settings,
                iterations=iterations,
                duration=duration,
                on_progress=show_progress(progress),
                logbook=logbook,
                launcher=launcher,
            )
        except LostLinkError as error:
            progress.note(try_recovery(error.frame, fallback=Path()))
            raise
    if frame.tracing.unavailable and settings.tracer != "none":
        note(f"no kernel times: {frame.tracing.unavailable}")
    return frame
