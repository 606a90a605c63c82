"""`onnxtop show`: a snapshot or anyone's report, in the panes or as text or JSON."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from onnxtop.profiler.errors import EXIT_OK, InputError
from onnxtop.profiler.text import printable
from onnxtop.tui.console.output import note, result
from onnxtop.tui.console.screen_options import add_screen_options, has_terminal, read_baseline

STDIN = "-"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "file",
        metavar="FILE",
        help=f"a snapshot, a report, an ONNX Runtime profile, an .mxr, or {STDIN} for stdin",
    )
    add("--json", action="store_true", help="print an array with one object for each report")
    add("-d", "--detailed", action="store_true", help="split a snapshot's Summary by shape")
    add("--units-in-labels", action="store_true", help="print 'Total time (ms): 1.5' and the like")
    add_screen_options(parser)


def run(args: argparse.Namespace) -> int:
    from onnxtop.profiler.formats.opening import read_listing, read_reports, read_stream
    from onnxtop.profiler.formats.report.dialect import report_text
    from onnxtop.profiler.formats.report.writing import build_report
    from onnxtop.profiler.formats.snapshot.writing import object_json, report_object

    if args.json and args.units_in_labels:
        raise InputError("--units-in-labels is a form of the text, so it cannot go with --json")
    if (listing := read_listing(Path(args.file))) is not None:
        return _print_listing(listing, args)
    notes: list[str] = []

    def tell(text: str) -> None:
        notes.append(text)
        note(text)

    if args.file != STDIN:
        opened = read_reports(Path(args.file), tell)
    elif sys.stdin is None:
        raise InputError("standard input is closed")
    else:
        opened = read_stream(sys.stdin.buffer, "standard input", tell)

    if has_terminal() and not (args.json or args.detailed or args.units_in_labels):
        from onnxtop.tui.launch import run_screen
        from onnxtop.tui.state.session import SavedSession

        frames = [each.frame for each in opened]
        session = SavedSession(frames, read_baseline(args), args.snapshot_dir)
        return run_screen(session, theme=args.theme, ascii_only=args.ascii, news="".join(notes[:1]))
    if args.baseline:
        raise InputError("--baseline works on the screen; for text, use 'onnxtop compare'")

    if args.detailed:
        if not all(each.is_snapshot for each in opened):
            raise InputError("--detailed needs the shapes in a snapshot's JSON file")
        opened = [each._replace(report=build_report(each.frame, detailed=True)) for each in opened]

    if args.json:
        objects = (
            report_object(each.report, each.frame if each.is_snapshot else None) for each in opened
        )
        result("[" + ", ".join(map(object_json, objects)) + "]")
    else:
        texts = (report_text(each.report, units_in_labels=args.units_in_labels) for each in opened)
        result("\n".join(texts))
    return EXIT_OK


def _print_listing(lines: Sequence[str], args: argparse.Namespace) -> int:
    for flag in ("json", "detailed", "units_in_labels", "baseline"):
        if getattr(args, flag):
            option = flag.replace("_", "-")
            raise InputError(f"--{option} needs times, and {args.file} is a program, with none")
    result("\n".join(map(printable, lines)))
    return EXIT_OK
