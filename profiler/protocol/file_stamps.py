"""Telling, in either process, whether files are still those that a runner loaded."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Self

import msgspec


class FileStamps(msgspec.Struct, frozen=True):
    """Equal for two runners that loaded the same files."""

    by_path: dict[bytes, tuple[int, ...]] = {}

    @classmethod
    def of(cls, paths: Iterable[Path]) -> Self:
        names = (os.fsencode(path.absolute()) for path in paths)
        return cls({name: _stamp(name) for name in names})

    def changed(self) -> list[Path]:
        """The files that have since been written to, replaced or removed."""
        names = (name for name, stamp in self.by_path.items() if _stamp(name) != stamp)
        return [Path(os.fsdecode(name)) for name in names]


def _stamp(name: bytes) -> tuple[int, ...]:
    with contextlib.suppress(OSError, ValueError):
        status = Path(os.fsdecode(name)).stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    return ()
