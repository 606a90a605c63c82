"""`--record` and `--metrics`. They are no run options, so no suite or snapshot can set them."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from onnxtop.tui.console.output import note

if TYPE_CHECKING:
    from onnxtop.profiler.monitor.long_runs.logbook import Logbook

_LOOPBACK = "127.0.0.1"
_LAST_PORT = 65535


def add_record_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("long runs").add_argument
    add("--record", type=Path, metavar="FILE", help="append a row of CSV to FILE each second")
    add(
        "--metrics",
        type=_address,
        metavar="[HOST:]PORT",
        help=f"serve Prometheus metrics (default host: {_LOOPBACK})",
    )


@contextmanager
def open_logbook(args: argparse.Namespace) -> Iterator["Logbook"]:
    """A logbook with the outputs that the flags ask for. Raises `InputError` if one cannot be."""
    from onnxtop.profiler.formats.record_file import RecordFile
    from onnxtop.profiler.monitor.long_runs.logbook import Logbook, Output

    with ExitStack() as stack:
        outputs: list[Output] = []
        if args.metrics:  # first, so that a port in use leaves no file behind
            from onnxtop.profiler.formats.metrics import MetricsServer

            outputs.append(stack.enter_context(closing(MetricsServer(*args.metrics))))
        if args.record:
            outputs.append(stack.enter_context(closing(RecordFile(args.record))))
        yield stack.enter_context(Logbook(outputs, on_loss=note))


def _address(word: str) -> tuple[str, int]:
    host, _, port = word.rpartition(":")
    if not (port.isdecimal() and 1 <= int(port) <= _LAST_PORT):
        raise argparse.ArgumentTypeError(f"{word!r} does not end in a port from 1 to {_LAST_PORT}")
    return host.removeprefix("[").removesuffix("]") or _LOOPBACK, int(port)
