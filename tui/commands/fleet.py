"""`onnxtop fleet`: one model on every card of many hosts, live or as a health check."""

import argparse
import contextlib
import json
import math
import re
import resource
import shlex
import socket
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from onnxtop.profiler.errors import EXIT_CHECK_FAILED, EXIT_OK, InputError
from onnxtop.profiler.formats.flags import add_run_options, run_settings
from onnxtop.profiler.monitor.remote import launchers
from onnxtop.profiler.monitor.remote.launchers import Launcher
from onnxtop.tui.console.numbers import number, seconds
from onnxtop.tui.console.output import Progress, deliver, note, result
from onnxtop.tui.console.recording import add_record_options, open_logbook
from onnxtop.tui.console.remote_options import add_remote_command
from onnxtop.tui.console.screen_options import add_screen_options, has_terminal, read_baseline

if TYPE_CHECKING:
    from onnxtop.profiler.frame import Frame
    from onnxtop.profiler.workflows.fleet.source import Fleet, Standings

_THIS_ONNXTOP = (sys.executable, "-P", "-m", "onnxtop.tui")
_POLL_S = 0.2
_LONGEST_STALL_S = 30.0
_FILES_FOR_A_HOST = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("hosts (default: this one, or the Slurm job's)")
    where = group.add_mutually_exclusive_group().add_argument
    where("--hosts", metavar="LIST", help="through ssh: names such as a,gpu[01-16], or a file")
    where("--srun", metavar="ARGS", help="through Slurm, in a job with these options: '-N4 -G32'")
    group.add_argument(
        "--launcher", metavar="CMD", help="in place of ssh: 'kubectl exec -i {host} --'"
    )
    add_remote_command(group)
    add = parser.add_argument_group("verdict").add_argument
    add(
        "--threshold",
        type=_threshold,
        default="10",
        metavar="PERCENT",
        help="how far behind a slow card is (default: 10)",
    )
    add("--duration", type=seconds, metavar="S", help="run for S seconds, and print the table")
    add("--json", action="store_true", help="print the table as JSON")
    add("--output-dir", type=Path, metavar="DIR", help="print it, and save each card's snapshot")
    add_run_options(parser)
    add_screen_options(parser)
    add_record_options(parser)


def run(args: argparse.Namespace) -> int:
    from onnxtop.profiler import files
    from onnxtop.profiler.workflows.fleet.source import DEFAULT_SECONDS, Fleet

    settings, baseline = run_settings(args), read_baseline(args)
    if args.device is not None:
        raise InputError("--device: a fleet takes every GPU; choose some with *_VISIBLE_DEVICES")
    if baseline and not baseline.timing:
        raise InputError(f"--baseline: {args.baseline} has no rate")
    if args.output_dir:
        files.make_folder(args.output_dir)
    with open_logbook(args) as logbook, _launchers(args) as hosts:
        _allow_open_files(len(hosts))
        length = args.duration or DEFAULT_SECONDS
        fleet = Fleet(hosts, settings, threshold=args.threshold, baseline=baseline, seconds=length)
        if has_terminal() and not (args.json or args.duration or args.output_dir):
            from onnxtop.tui.launch import run_screen
            from onnxtop.tui.state.fleet_overview import FleetOverview
            from onnxtop.tui.state.session import OverviewSession

            with OverviewSession(
                settings,
                fleet,
                FleetOverview(fleet),
                baseline=baseline,
                snapshot_dir=args.snapshot_dir,
                logbook=logbook,
            ) as session:
                session.host = None if hosts == [_here()] else hosts[0].host
                return run_screen(session, theme=args.theme, ascii_only=args.ascii)
        with fleet, Progress() as progress:
            logbook.on_loss = progress.note
            logbook.follow(fleet)
            standings = _wait_for_verdicts(fleet, progress)
            frames = fleet.whole_frames() if args.output_dir else {}
        saves = (partial(_save, args.output_dir, *each) for each in frames.items())
        deliver([partial(_print_json if args.json else _print_table, standings), *saves])
    is_well = all(card.status == "ok" for card in standings.cards.values())
    return EXIT_OK if is_well else EXIT_CHECK_FAILED


@contextlib.contextmanager
def _launchers(args: argparse.Namespace) -> Iterator[list[Launcher]]:
    from onnxtop.profiler.workflows.fleet.hosts import read_hosts
    from onnxtop.profiler.workflows.fleet.slurm import enclosing_job, slurm_launchers

    command = args.remote_command
    if args.hosts is not None:
        hosts = read_hosts(args.hosts)
        if args.launcher is None:
            yield [launchers.through_ssh(host, command) for host in hosts]
        elif len(hosts) > 1 and launchers.HOST_PLACE not in args.launcher:
            raise InputError("--launcher has no {host}, so every host would be the same one")
        else:
            yield [launchers.through_template(args.launcher, host, command) for host in hosts]
    elif args.launcher is not None:
        raise InputError("--launcher needs --hosts, which fill in its {host}")
    elif args.srun is not None or enclosing_job():
        options = launchers.words_of("--srun", args.srun or "")
        with slurm_launchers(options, command or shlex.join(_THIS_ONNXTOP), note) as nodes:
            yield nodes
    elif command is not None:
        raise InputError("--remote-command does nothing without --hosts or --srun")
    else:
        yield [_here()]


def _here() -> Launcher:
    return Launcher(socket.gethostname().partition(".")[0], (*_THIS_ONNXTOP, launchers.AGENT_FLAG))


def _allow_open_files(hosts: int) -> None:
    """Each link has three pipes, and the usual limit is 1,024 files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < _FILES_FOR_A_HOST * hosts:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(_FILES_FOR_A_HOST * hosts, hard), hard))


def _wait_for_verdicts(fleet: "Fleet", progress: Progress) -> "Standings":
    """The first final standings. A stall is given time to pass, or to prove a loss."""
    from onnxtop.tui.state.fleet_overview import stage_of

    deadline = math.inf
    while True:
        standings = fleet.frames()
        if standings.is_final:
            deadline = min(deadline, time.monotonic() + _LONGEST_STALL_S)
            has_stall = any(frame.status.state == "stalled" for frame in standings.values())
            if not has_stall or time.monotonic() > deadline:
                return standings
        waiting = [stage_of(card) for card in standings.cards.values() if card.status == "waiting"]
        if starting := [stage for stage in waiting if stage != "measuring"]:
            progress.show("starting", f"({len(starting)} of {len(waiting)} are not yet warm)")
        else:
            progress.show("measuring")
        time.sleep(_POLL_S)


def _print_table(standings: "Standings") -> None:
    from onnxtop.profiler import units
    from onnxtop.profiler.text import printable
    from onnxtop.tui.console.tables import aligned
    from onnxtop.tui.state.fleet_overview import measured_figures, tally, totals

    figures = measured_figures(standings)
    rows = [["Card", "Status", "Gap", *(figure.heading.lstrip("°") for figure in figures)]]
    for name, card in standings.cards.items():
        gap = units.MISSING if card.gap is None else units.change(card.gap)
        texts = (figure.text(card.frame) or units.MISSING for figure in figures)
        rows.append([name, card.status, gap, *texts])
    causes = [card.cause or "" for card in standings.cards.values()]
    causes.insert(0, "Cause" if any(causes) else "")
    lines = [f"{row}  {cause}".rstrip() for row, cause in zip(aligned(rows), causes, strict=True)]
    counts = ", ".join(f"{count} {status}" for status, count in tally(standings).items())
    result("\n".join(map(printable, [*lines, "", counts, *totals(standings), *standings.notes])))


def _print_json(standings: "Standings") -> None:
    cards = []
    for card in standings.cards.values():
        frame, setup = card.frame, card.frame.setup
        timing = None if frame.status.failure else frame.timing
        cards.append(
            {
                "host": card.host,
                "device": card.device,
                "status": card.status,
                "rate": timing and timing.rate,
                "cause": card.cause,
                "gap": card.gap,
                "p99_ms": timing and timing.p99_ms,
                "device_name": setup and setup.device.name,
                "pci_address": setup and setup.device.pci_address,
            }
        )
    result(json.dumps({"cards": cards, "notes": standings.notes}, indent=2))


def _save(folder: Path, card: str, frame: "Frame") -> None:
    from onnxtop.profiler.files import save_under_fresh_name
    from onnxtop.profiler.formats.snapshot.writing import save_snapshot_as

    stem = re.sub(r"[^\w.-]", "-", card)[-200:]
    path = save_under_fresh_name(stem, lambda name: save_snapshot_as(frame, folder / f"{name}.txt"))
    note(f"saved {path}")


def _threshold(word: str) -> float:
    if not 0 <= (percent := number(word.removesuffix("%"))) < 100:
        raise argparse.ArgumentTypeError(f"{word!r} is not a percentage from 0 to below 100")
    return percent / 100
