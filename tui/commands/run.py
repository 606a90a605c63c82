"""`onnxtop run -- COMMAND`: watch the user's own program."""

import argparse
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxtop.profiler.backends.registry import TRACER_NAMES
from onnxtop.profiler.errors import EXIT_OK, InputError, OnnxtopError
from onnxtop.tui.console.numbers import seconds
from onnxtop.tui.console.output import note
from onnxtop.tui.console.process import USERS_ENVIRONMENT
from onnxtop.tui.console.recording import add_record_options, open_logbook
from onnxtop.tui.console.screen_options import add_screen_options, has_terminal, read_baseline

if TYPE_CHECKING:
    from onnxtop.profiler.frame import Frame
    from onnxtop.profiler.monitor.long_runs.logbook import Logbook
    from onnxtop.profiler.monitor.program.source import ProgramSource

_PASSED_ON_FROM_SCREEN = (signal.SIGINT, signal.SIGTERM)
_ENDING_S = 10.0
_LAST_LINES = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "onnxtop run [options] -- COMMAND..."
    add = parser.add_argument
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="such as: python serve.py")
    add("--output-dir", type=Path, metavar="DIR", help="at the end, save a snapshot of each model")
    add("--capture", action="store_true", help="save a sample of each model's feeds, to replay")
    add(
        "--tracer",
        choices=("auto", *TRACER_NAMES, "none"),
        default="auto",
        help="the source of kernel times; none only counts calls",
    )
    add("--burst-every", type=seconds, metavar="S", help="on a GPU, trace again every S seconds")
    add_screen_options(parser)
    add_record_options(parser)


def run(args: argparse.Namespace) -> int:
    args.command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not args.command:
        raise InputError("name the program to watch: onnxtop run -- python serve.py")
    if args.burst_every and args.tracer == "none":
        raise InputError("--burst-every has nothing to trace with --tracer none")
    _check_folders(args)
    stdin = _free_the_keyboard()
    status = None
    try:
        with open_logbook(args) as logbook:
            status = _show(args, logbook, stdin) if has_terminal() else _report(args, logbook)
    except OnnxtopError as error:
        if not status:  # the program's own failure comes first
            raise
        note(f"onnxtop: {error}")
    return status


def _report(args: argparse.Namespace, logbook: "Logbook") -> int:
    """Leave the streams to the program, and print the reports when it has ended."""
    from onnxtop.profiler.monitor.program.process import SignalRelay

    relay = SignalRelay()
    with relay.installed(), _started(args, USERS_ENVIRONMENT) as source:
        relay.pass_to(source.program)
        source.start()
        logbook.follow(source)
        status = source.program.wait()
        source.stop()
        from onnxtop.profiler.formats.report.writing import write_report

        for frame in _measured(source):
            note("\n" + write_report(frame).removesuffix("\n"))
        return _conclude(args, source, status)


def _show(args: argparse.Namespace, logbook: "Logbook", stdin: int) -> int:
    from onnxtop.tui.launch import run_screen
    from onnxtop.tui.render.themes import load_themes
    from onnxtop.tui.state.program import ProgramSession
    from onnxtop.tui.state.program_log import ProgramLog

    baseline = read_baseline(args)
    if args.theme:  # before there is a program to leave behind
        load_themes().require(args.theme)
    environment = {"PYTHONUNBUFFERED": "1", **USERS_ENVIRONMENT}  # so that the log keeps up
    with (
        ProgramLog.created(args.output_dir) as (log, output),
        _started(args, environment, stdin=stdin, stdout=output, stderr=output) as source,
    ):
        program, folder = source.program, args.snapshot_dir
        with ProgramSession(args.command, source, log, baseline, folder, logbook) as session:
            own_status = run_screen(session, theme=args.theme, ascii_only=args.ascii)
        if own_status - 128 in _PASSED_ON_FROM_SCREEN:
            program.signal(own_status - 128)
            program.wait(_ENDING_S)
        if (status := program.status) is None:
            note(f"the program is still running, as process {program.pid}")
        elif not source.frames() and (lines := log.lines()[-_LAST_LINES:]):
            note("\n".join(lines))
        note(f"its output is in {log.path}")
        return _conclude(args, source, own_status if status is None else status)


@contextlib.contextmanager
def _started(
    args: argparse.Namespace, environment: Mapping[str, str], **streams: Any
) -> Iterator["ProgramSource"]:
    from onnxtop.profiler.hook.wire import Orders
    from onnxtop.profiler.monitor.program.mailbox import opened_mailbox
    from onnxtop.profiler.monitor.program.process import ProgramProcess
    from onnxtop.profiler.monitor.program.source import ProgramSource

    with opened_mailbox(Orders(args.tracer, samples=args.capture)) as mailbox:
        program = ProgramProcess(args.command, environment, mailbox.folder, **streams)
        yield ProgramSource(program, mailbox, _feeds_dir(args), args.burst_every)


def _conclude(args: argparse.Namespace, source: "ProgramSource", status: int | None) -> int:
    """Save and say what is left to. A failure to save shows only where the program had none."""
    from onnxtop.profiler.formats.snapshot.writing import save_snapshot

    for problem in source.problems:
        note(f"onnxtop: {problem}")
    if not (_measured(source) or source.problems) and source.program.status is not None:
        note(f"onnxtop: {_why_nothing(source)}")
    status = status or EXIT_OK
    for frame in _measured(source) if args.output_dir else ():
        try:
            note(f"saved {save_snapshot(frame, args.output_dir, is_dated=False)}")
        except InputError as error:
            note(f"onnxtop: {error}")
            status = status or error.exit_status
    for name, capture in source.captures:
        if capture.command:
            note(f"{capture.describe(name)}:\n{capture.command}")
    return status


def _measured(source: "ProgramSource") -> list["Frame"]:
    return [frame for frame in source.frames().values() if frame.timing]


def _why_nothing(source: "ProgramSource") -> str:
    if source.frames():
        return f"the program loaded {', '.join(source.frames())}, and completed no call"
    if source.has_loaded_runtime:
        return "the program imported ONNX Runtime, and built no session"
    return "the program never loaded ONNX Runtime (in Python 3.10 or later, without -I, -E or -S)"


def _feeds_dir(args: argparse.Namespace) -> Path:
    folder: Path = args.output_dir or args.snapshot_dir
    return folder.absolute()


def _check_folders(args: argparse.Namespace) -> None:
    """Find out now that results cannot be saved, and not when the program has ended."""
    from onnxtop.profiler.files import check_can_write, make_folder

    if args.output_dir or args.capture:
        make_folder(_feeds_dir(args))
        check_can_write(_feeds_dir(args) / f"onnxtop-{os.getpid()}")


def _free_the_keyboard() -> int:
    """If stdin alone is redirected, put the terminal in its place. Returns the program's stdin."""
    is_redirected = sys.stdin and not sys.stdin.isatty()
    if not (is_redirected and os.isatty(1) and os.isatty(2)) or os.environ.get("TERM") == "dumb":
        return subprocess.DEVNULL
    try:
        keyboard = os.open(os.ttyname(2), os.O_RDWR | os.O_NOCTTY)
    except OSError:
        return subprocess.DEVNULL
    stdin = os.dup(0)
    os.dup2(keyboard, 0)
    os.close(keyboard)
    return stdin
