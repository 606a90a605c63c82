"""How commands speak: results on stdout, progress and notes on stderr."""

import codecs
import contextlib
import io
import os
import shutil
import sys
from types import TracebackType
from typing import Self

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.text import printable, printable_lines

_SPELL_OUT = "onnxtop.spell_out"


def tolerate_any_encoding() -> None:
    """Make stdout and stderr escape what the locale cannot spell, so it cannot end the command."""
    codecs.register_error(_SPELL_OUT, _spell_out)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_SPELL_OUT)


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].replace("µ", "u")
    return text.encode("ascii", "backslashreplace").decode(), error.end


def result(text: str) -> None:
    """Print a command's result. Names in it must already be `printable`."""
    try:
        print(text.removesuffix("\n"), flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit flushes again
        raise InputError(f"cannot write the result: {error.strerror}") from None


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

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.clear()
