"""A sample of a model's real feeds, in a folder that only its owner can read."""

import os
import random
import shutil
from pathlib import Path

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.files import make_folder, save_under_fresh_name
from onnxtop.profiler.hook import wire
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.units import counted

_COMMAND_FILE = "replay.txt"


class Capture:
    """The folder appears with the first feed. `add` raises `InputError` if it cannot be saved."""

    def __init__(self, parent: Path, stem: str, *, is_endless: bool) -> None:
        """One that `is_endless` puts later feeds in the place of earlier ones, once it is full."""
        self.folder: Path | None = None
        self.command = ""
        """The line for a shell that replays it."""
        self._parent, self._stem, self._is_endless = parent, stem, is_endless
        self._sizes: list[int] = []
        self._random = random.Random(0)

    def __len__(self) -> int:
        return len(self._sizes)

    def describe(self, model: str) -> str:
        return f"saved {counted(len(self), 'feed')} of {model} in {self.folder}; to replay"

    def add(self, feed: Path, model_file: Path | None, settings: RunSettings) -> None:
        try:
            self._keep(feed, self.folder or self._start(model_file, settings))
        except OSError as error:
            raise InputError(f"cannot save feeds in {self._parent}: {error.strerror}") from None

    def _start(self, model_file: Path | None, settings: RunSettings) -> Path:
        def make(name: str) -> Path:
            folder = (self._parent / name).absolute()
            folder.mkdir(mode=0o700)
            return folder

        make_folder(self._parent)
        self.folder = folder = save_under_fresh_name(f"{self._stem}-feeds", make)
        if model_file:
            settings = settings.changed(model=str(shutil.move(model_file, folder / settings.model)))
        self.command = settings.changed(inputs=str(folder), mix=("inputs",)).command_line("perf")
        (folder / _COMMAND_FILE).touch(mode=0o600)
        (folder / _COMMAND_FILE).write_bytes(os.fsencode(self.command + "\n"))
        return folder

    def _keep(self, feed: Path, folder: Path) -> None:
        size, slot = feed.stat().st_size, len(self)
        if slot and not self._has_room(slot, size):
            slot = self._random.randrange(slot)
            if not (self._is_endless and self._has_room(slot, size)):
                return
        draft = folder / ".draft"  # from another disk it is copied, and may be cut short
        try:
            draft.touch(mode=0o600)
            shutil.move(feed, draft)
            draft.replace(folder / f"{slot:02}.npz")
        finally:
            draft.unlink(missing_ok=True)
        self._sizes[slot : slot + 1] = [size]

    def _has_room(self, slot: int, size: int) -> bool:
        others = sum(self._sizes) - sum(self._sizes[slot : slot + 1])
        return slot < wire.MOST_FEEDS and others + size <= wire.MOST_FEED_BYTES
