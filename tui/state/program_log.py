"""The file that a program writes its output to while the screen is up."""

import contextlib
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.files import make_folder, save_under_fresh_name
from onnxtop.profiler.folders import state_folder
from onnxtop.profiler.text import printable

_TAIL_BYTES = 64 << 10
_CONTROL_SEQUENCE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


class ProgramLog:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    @contextlib.contextmanager
    def created(cls, folder: Path | None) -> Iterator[tuple[Self, int]]:
        """A new log that only its owner can read, and a descriptor to write it with."""

        def create(name: str) -> Path:
            (path := parent / f"{name}.log").touch(mode=0o600, exist_ok=False)
            return path

        make_folder(parent := (folder or state_folder() / "logs").absolute())
        try:
            path = save_under_fresh_name(time.strftime("program-%Y%m%d-%H%M%S"), create)
        except OSError as error:
            raise InputError(f"cannot start a log in {parent}: {error.strerror}") from None
        with path.open("ab") as file:
            try:
                yield cls(path), file.fileno()
            except InputError:  # the program did not start
                if not path.stat().st_size:
                    path.unlink()
                raise

    def lines(self) -> list[str]:
        """The last lines as plain text. Of one that was redrawn, as progress is, the last state."""
        try:
            with self.path.open("rb") as file:
                file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
                text = file.read(_TAIL_BYTES).decode(errors="replace")
        except OSError as error:
            return [f"(cannot read {self.path}: {error.strerror})"]
        lines = _CONTROL_SEQUENCE.sub("", text).removesuffix("\n").split("\n") if text else []
        return [printable(line.rstrip("\r").rpartition("\r")[2].expandtabs()) for line in lines]
