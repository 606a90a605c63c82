"""`onnxtop doctor`: what works on this machine, as text for a bug report."""

import argparse
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from onnxtop.profiler.errors import EXIT_OK, EXIT_RUN_FAILED, InputError
from onnxtop.profiler.files import check_can_write
from onnxtop.profiler.formats.flags import add_run_option, run_fields
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.text import printable, printable_lines
from onnxtop.profiler.units import counted
from onnxtop.tui.console.output import Progress, result

if TYPE_CHECKING:
    from onnxtop.profiler.workflows.doctor.bundle import Bundle
    from onnxtop.profiler.workflows.doctor.check import Check

_MARGIN = " " * 21


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_option(parser, "provider", "the provider that must work")
    add_run_option(parser, "device", "the GPU to try (default: 0)")
    add_run_option(parser, "tracer", "the source of kernel times to try")
    add = parser.add_argument
    add("--bundle", type=Path, metavar="FILE", help="also save the evidence, for a bug report")
    add("--replay", type=Path, metavar="FILE", help="check such a bundle in place of this machine")


def run(args: argparse.Namespace) -> int:
    from onnxtop.profiler.workflows.doctor.bundle import read_bundle, save_bundle
    from onnxtop.profiler.workflows.doctor.examination import Doctor
    from onnxtop.tui.console.progress import show_progress

    if args.replay:
        if args.bundle or run_fields(args):
            raise InputError("--replay runs nothing, and so takes no other option")
        bundle = read_bundle(args.replay)
        return _report(bundle, bundle.replay(), Progress())

    settings = RunSettings.checked(model="sample:tiny", **run_fields(args))
    if args.bundle:
        check_can_write(args.bundle)
    with Progress() as progress:
        doctor = Doctor(settings, show_progress(progress))
        try:
            return _report(doctor.bundle, doctor.examine(), progress)
        finally:  # a hang that the user interrupts is worth a report too
            if args.bundle:
                save_bundle(doctor.bundle, args.bundle)
                progress.note(f"saved {args.bundle}")


def _report(bundle: "Bundle", checks: Iterable["Check"], progress: Progress) -> int:
    """Print each check as it comes, and return the exit status."""
    from onnxtop.profiler.workflows.doctor.bundle import anonymous

    result(f"{printable(bundle.system)}\n\n")
    failures = 0
    for check in checks:
        progress.clear()
        result(anonymous(_lines(check)))
        failures += check.state == "FAIL"
    problems = f" {counted(failures, 'check')} failed." if failures else ""
    if not (setup := bundle.profiled):
        result(f"\nModels cannot be profiled here.{problems}")
        return EXIT_RUN_FAILED
    result(f"\nModels can be profiled on {printable(setup.provider_label)}.{problems}")
    return EXIT_OK


def _lines(check: "Check") -> str:
    body = printable_lines(check.detail + (f"\nfix: {check.fix}" if check.fix else ""))
    subject = printable(check.subject)
    return f"{check.state:<6}{subject:<15}{textwrap.indent(body, _MARGIN).lstrip()}"
