"""The entry point: picks the sub-command, and turns errors into a message and an exit status.

Python ends on an uncaught error with a traceback and status 1, which here means a regression. So
the first statement takes over those errors, and every import that could fail comes after it.
"""

import sys


def _end_on(kind: type[BaseException], error: BaseException, _: object) -> None:
    """Report an error that nothing has caught, and end the process."""
    import os  # loaded before any program starts

    status = 3  # `errors.EXIT_RUN_FAILED`, whose module may be what could not be imported
    try:
        if issubclass(kind, KeyboardInterrupt):
            status = 130
            os.write(2, b"onnxtop: interrupted\n")
        elif issubclass(kind, MemoryError):
            os.write(2, b"onnxtop: out of memory\n")
        elif issubclass(kind, ImportError):
            cause = str(error).strip().rpartition("\n")[2]  # numpy's follows a page of advice
            print(f"onnxtop: cannot load a package that it needs: {cause}", file=sys.stderr)
        else:
            sys.__excepthook__(kind, error, error.__traceback__)
            print(f"onnxtop: internal error: {error!r}", file=sys.stderr)
    finally:
        os._exit(status)


sys.excepthook = _end_on


def main(arguments: list[str] | None = None) -> int:
    from onnxtop.tui.console.process import prepare_process

    prepare_process()
    return _run(list(sys.argv[1:] if arguments is None else arguments))


def _run(words: list[str]) -> int:
    import signal

    from onnxtop.profiler.errors import OnnxtopError
    from onnxtop.tui.commands.parser import COMMANDS, LIVE, build_parser
    from onnxtop.tui.console.output import discard_results, note

    command = words.pop(0) if words and words[0] in COMMANDS else LIVE
    try:
        args = build_parser(command).parse_words(words)
        status: int = args.run(args)
    except OnnxtopError as error:
        note(f"onnxtop: {error}")
        return error.exit_status
    except KeyboardInterrupt:
        note("onnxtop: interrupted")
        return 128 + signal.SIGINT
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        discard_results()
        return 128 + signal.SIGPIPE
    return status
