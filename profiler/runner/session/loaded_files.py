"""Keeping the figures of a model apart from those of one that takes its place on disk."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from pathlib import Path

from onnxtop.profiler.errors import RunError
from onnxtop.profiler.protocol.file_stamps import FileStamps
from onnxtop.profiler.settings import RunSettings


class LoadedFiles:
    """The files that a runner has read, and whether they have changed since.

    People export a model again, or remove it, while the old one is still on screen.
    """

    def __init__(self, model_and_data: Iterable[Path], settings: RunSettings) -> None:
        # What was read from a folder is among the data, and its other files are no matter.
        named = filterfalse(os.path.isdir, settings.paths())
        self.stamps = FileStamps.of([*model_and_data, *map(Path, named)])

    def add(self, paths: Iterable[Path]) -> None:
        """Watch these too. One that is watched already keeps its first stamp."""
        self.stamps = FileStamps(FileStamps.of(paths).by_path | self.stamps.by_path)

    def first_changed(self) -> Path | None:
        return next(iter(self.stamps.changed()), None)

    @contextlib.contextmanager
    def being_loaded(self) -> Iterator[None]:
        """Refuse what is loaded in here if a file has changed, which may also be why it failed."""
        try:
            yield
        finally:
            if changed := self.first_changed():
                raise RunError(f"{changed} changed on disk while the model was being loaded")

    def refuse_overwritten(self) -> None:
        """Raise `RunError` if a change has reached the session.

        ONNX Runtime maps external weights into memory, so it sees what is written over them. A
        file that was removed or renamed stays as it was, and is listed under another name.
        """
        mappings = Path("/proc/self/maps").read_bytes()
        for path in self.stamps.changed():
            if b" " + os.fsencode(os.path.realpath(path)) + b"\n" in mappings:
                raise RunError(f"{path} was overwritten while the model was running from it")
