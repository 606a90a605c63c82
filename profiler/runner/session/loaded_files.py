"""Telling whether a new runner would load the same files as this one did."""

import contextlib
import os
from collections.abc import Iterable
from itertools import filterfalse
from pathlib import Path

from onnxtop.profiler.settings import RunSettings


class LoadedFiles:
    """The files that a runner has read, and whether they have changed since.

    People export a model again, or remove it, while the old one is still on screen.
    """

    def __init__(self, model_and_data: Iterable[Path], settings: RunSettings) -> None:
        # What was read from a folder is among the data, and its other files are no matter.
        named = filterfalse(os.path.isdir, settings.paths())
        self._stamps = {path: _stamp(path) for path in [*model_and_data, *map(Path, named)]}

    @property
    def stamps(self) -> tuple[tuple[int, ...], ...]:
        return tuple(self._stamps.values())

    def first_changed(self) -> Path | None:
        return next((path for path, stamp in self._stamps.items() if _stamp(path) != stamp), None)


def _stamp(path: Path) -> tuple[int, ...]:
    with contextlib.suppress(OSError, ValueError):
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()
