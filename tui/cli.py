"""The entry point: picks the sub-command, and turns errors into a message and an exit status."""

import os
import signal
import sys
from collections.abc import Sequence

from onnxtop.profiler.errors import OnnxtopError
from onnxtop.tui.commands.parser import COMMANDS, LIVE, build_parser
from onnxtop.tui.console.output import note, tolerate_any_encoding


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    command = words.pop(0) if words and words[0] in COMMANDS else LIVE
    tolerate_any_encoding()
    try:
        args = build_parser(command).parse_args(words)
        status: int = args.run(args)
    except OnnxtopError as error:
        note(f"onnxtop: {error}")
        return error.exit_status
    except KeyboardInterrupt:
        note("onnxtop: interrupted")
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python must not flush to it at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status
