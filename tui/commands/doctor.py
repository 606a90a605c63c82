"""`onnxtop doctor`: what works on this machine, as text for a bug report."""

import argparse
import contextlib
import getpass
import os
import platform
import re
import textwrap
from typing import TYPE_CHECKING

from onnxtop.profiler.errors import EXIT_OK, EXIT_RUN_FAILED
from onnxtop.profiler.formats.flags import add_run_option, run_fields
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.text import printable_lines
from onnxtop.profiler.version import VERSION
from onnxtop.tui.console.output import Progress, result

if TYPE_CHECKING:
    from onnxtop.profiler.workflows.doctor.machine import Check

_MARGIN = " " * 21


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_option(parser, "provider", "the provider that must work")
    add_run_option(parser, "device", "the GPU to try (default: 0)")
    add_run_option(parser, "tracer", "the source of kernel times to try")


def run(args: argparse.Namespace) -> int:
    from onnxtop.profiler.workflows.doctor.examination import Doctor
    from onnxtop.tui.console.progress import show_progress

    settings = RunSettings.checked(model="sample:tiny", **run_fields(args))
    result(f"{_heading()}\n\n")
    failures = 0
    with Progress() as progress:
        doctor = Doctor(settings, show_progress(progress))
        for check in doctor.examine():
            progress.clear()
            result(anonymous(_lines(check)))
            failures += check.state == "FAIL"

    problems = f" {failures} {'check' if failures == 1 else 'checks'} failed." if failures else ""
    if not (doctor.profiled and doctor.profiled.setup):
        result(f"\nModels cannot be profiled here.{problems}")
        return EXIT_RUN_FAILED
    result(f"\nModels can be profiled on {doctor.profiled.setup.provider_label}.{problems}")
    return EXIT_OK


def anonymous(text: str) -> str:
    """Take the home folder and the user's name out of the paths that messages quote."""
    if home := os.environ.get("HOME", "").rstrip("/"):
        text = re.sub(rf"(?<![\w/]){re.escape(home)}(?![\w.-])", "~", text)
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        name = re.escape(getpass.getuser())
        text = re.sub(rf"(/(?:[\w.-]*[._-])?){name}(?![^\W_])", r"\1$USER", text)
    return text


def _heading() -> str:
    system = platform.system()
    with contextlib.suppress(OSError):
        system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return (
        f"onnxtop {VERSION}, Python {platform.python_version()}, {system}, "
        f"kernel {platform.release()} {platform.machine()}"
    )


def _lines(check: "Check") -> str:
    body = printable_lines(check.detail + (f"\nfix: {check.fix}" if check.fix else ""))
    return f"{check.state:<6}{check.subject:<15}{textwrap.indent(body, _MARGIN).lstrip()}"
