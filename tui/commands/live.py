"""`onnxtop [MODEL]`: the live view."""

import argparse
import gc
import signal
from functools import partial

from onnxtop.profiler.errors import EXIT_OK
from onnxtop.profiler.formats.flags import add_run_options, run_fields, run_settings
from onnxtop.profiler.monitor.remote.launchers import AGENT_FLAG, Launcher
from onnxtop.profiler.monitor.source import Source
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.version import VERSION
from onnxtop.tui.console.output import note, result
from onnxtop.tui.console.recording import add_record_options, open_logbook
from onnxtop.tui.console.remote_options import add_host_options, read_host
from onnxtop.tui.console.screen_options import add_screen_options, has_terminal, read_baseline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    parser.add_argument(AGENT_FLAG, action="store_true", help=argparse.SUPPRESS)
    add_run_options(parser)
    add_host_options(parser)
    add_screen_options(parser)
    add_record_options(parser)


def run(args: argparse.Namespace) -> int:
    if args.version:
        result(f"onnxtop {VERSION}")
        return EXIT_OK
    if args.agent:
        from onnxtop.profiler.monitor.remote.agent import serve

        serve()
    launcher = read_host(args)
    if not has_terminal():
        from onnxtop.tui.commands.perf import report

        if args.baseline:
            note("there is no terminal, so --baseline is not shown; see 'onnxtop compare'")
        settings = run_settings(args)
        with open_logbook(args) as logbook:
            return report(settings, launcher, logbook)

    # Until the screen is up there is nothing to save, and an import can swallow an exception.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()  # imports make no garbage, and looking for it takes a fifth of their time
    from onnxtop.tui.state.session import LiveSession

    settings = RunSettings.checked(model=args.model or "", **run_fields(args))
    baseline = read_baseline(args)
    with (
        open_logbook(args) as logbook,
        LiveSession(
            settings,
            partial(_source, launcher),
            baseline=baseline,
            snapshot_dir=args.snapshot_dir,
            logbook=logbook,
            host=args.host,
        ) as session,
    ):
        from onnxtop.tui.launch import run_screen  # Textual loads while the runner does

        gc.freeze()
        gc.enable()
        return run_screen(session, theme=args.theme, ascii_only=args.ascii)


def _source(launcher: Launcher | None, settings: RunSettings) -> Source:
    """Only the one that is needed is imported, since the runner starts after that."""
    if launcher:
        from onnxtop.profiler.monitor.remote.source import RemoteMonitor

        return RemoteMonitor(launcher, settings)
    from onnxtop.profiler.monitor.monitor import Monitor

    return Monitor(settings)
