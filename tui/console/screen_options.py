"""The flags of the commands that open the screen, and whether there is a terminal for it."""

import argparse
import os
import sys
from pathlib import Path

from onnxtop.profiler.frame import Frame
from onnxtop.tui.console.output import note


def add_screen_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("screen")
    group.add_argument(
        "--baseline", type=Path, metavar="FILE", help="pin a snapshot or report to compare with"
    )
    group.add_argument("--theme", metavar="NAME", help="dark, light, ansi, colorblind or your own")
    group.add_argument("--ascii", action="store_true", help="draw with ASCII characters only")
    group.add_argument(
        "--snapshot-dir",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="where the s and e keys save (default: the current folder)",
    )


def has_terminal() -> bool:
    """Whether stdin, stdout and stderr are all on a terminal that can show the screen.

    The screen reads keys from stdin and draws on stderr. A redirected stdout wants a report.
    """
    streams = (sys.stdin, sys.stdout, sys.stderr)
    return all(s and s.isatty() for s in streams) and os.environ.get("TERM") != "dumb"


def read_baseline(args: argparse.Namespace) -> Frame | None:
    """The last report in the file that `--baseline` names."""
    if args.baseline is None:
        return None
    from onnxtop.profiler.formats.opening import read_frames

    return read_frames(args.baseline, note)[-1]
