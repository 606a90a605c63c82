"""How commands speak: results on stdout, progress and notes on stderr."""

import contextlib
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from typing import Self

from onnxtop.profiler.errors import InputError, OnnxtopError
from onnxtop.profiler.text import printable, printable_lines


def result(text: str) -> None:
    """Print a command's result. Names in it must already be `printable`."""
    try:
        print(text.removesuffix("\n"), flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        discard_results()
        raise InputError(f"cannot write the result: {error.strerror}") from None


def discard_results() -> None:
    """Give up on a stdout that cannot be written, or Python would flush it again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def deliver(outputs: Iterable[Callable[[], object]]) -> None:
    """Write each of a command's outputs, whichever of them fail. Every failure is then told."""
    failures: list[BaseException] = []
    for write in outputs:
        try:
            write()
        except (Exception, KeyboardInterrupt) as error:
            failures.append(error)
    for earlier in failures[:-1]:
        if not isinstance(earlier, BrokenPipeError | KeyboardInterrupt):
            note(f"onnxtop: {earlier if isinstance(earlier, OnnxtopError) else repr(earlier)}")
    if failures:
        raise failures[-1]


def note(text: str) -> None:
    """Print a remark on stderr, with any control characters escaped."""
    with contextlib.suppress(OSError):  # the terminal may be gone
        print(printable_lines(text), file=sys.stderr, flush=True)


class Progress:
    """Shows on stderr what a command is doing.

    On a terminal it is one line that is rewritten. In a log, each new stage is printed once.
    """

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._stage = ""

    def show(self, stage: str, detail: str = "") -> None:
        if self._on_terminal:
            line = printable(f"{stage} {detail}")[: shutil.get_terminal_size().columns - 1]
            self._rewrite(line)
        elif stage != self._stage:
            note(f"{stage} ...")
        self._stage = stage

    def show_stage(self, stage: str, percent: int | None, detail: str = "") -> None:
        """Show a stage with its percent.

        The percent goes in the detail, or a log would get a line for each.
        """
        self.show(stage, detail if percent is None else f"{percent}% {detail}")

    def note(self, text: str) -> None:
        """Print a line that stays."""
        self.clear()
        note(text)

    def clear(self) -> None:
        if self._on_terminal:
            self._rewrite("")

    def _rewrite(self, line: str) -> None:
        with contextlib.suppress(OSError):
            print(f"\r\x1b[K{line}", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()
