"""The list of commands, and the parser of each."""

import argparse
import importlib
from typing import NoReturn

from onnxtop.profiler.errors import InputError

LIVE = "live"
# A command's module is imported only when it is chosen, which keeps `--help` quick.
COMMANDS = {
    "perf": "measure a model and print one report",
    "run": "watch your own Python program, unchanged",
    "show": "open a snapshot or any migraphx-driver perf report",
    "compare": "compare two reports, or two folders of them",
    "verify": "check a provider's outputs against the CPU",
    "suite": "measure many models into a folder of snapshots",
    "tune": "find the fastest settings that stay accurate",
    "sweep": "measure every combination of some settings, and pick the best",
    "fleet": "run a model on many GPUs or hosts, and find the slow and the wrong",
    "configs": "print a model's rocMLIR problem configs",
    "doctor": "check what works on this machine",
    "completion": "print a shell completion script",
}


class _Parser(argparse.ArgumentParser):
    """A parser that raises `InputError` in place of exiting."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see '{self.prog} --help')")

    def parse_words(self, words: list[str]) -> argparse.Namespace:
        """Parse them. The word after a flag that takes `ARGS` is its value, even if it is `-p`."""
        flags = {
            flag for each in self._actions if each.metavar == "ARGS" for flag in each.option_strings
        }
        rest = iter(words)
        return self.parse_args([f"{w}={next(rest, '')}" if w in flags else w for w in rest])


def build_parser(command: str) -> _Parser:
    """The parser of one sub-command, or of the live view."""
    if command == LIVE:
        listing = "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items())
        parser = _Parser(
            prog="onnxtop",
            usage="onnxtop [MODEL] [options]\n       onnxtop COMMAND ...",
            description=f"top for an ONNX model.\n\ncommands:\n{listing}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
    else:
        description = COMMANDS[command][0].upper() + COMMANDS[command][1:] + "."
        parser = _Parser(prog=f"onnxtop {command}", description=description, allow_abbrev=False)
    module = importlib.import_module(f"onnxtop.tui.commands.{command}")
    module.add_arguments(parser)
    parser.set_defaults(run=module.run)
    return parser
