"""Folders in which MIGraphX keeps compiled models, one for each way to compile one.

A file cut short by a killed runner needs no care here: the provider fails to load it, compiles
again and writes over it.
"""

import contextlib
import errno
import hashlib
import os
import pickle
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace

import msgspec

from onnxtop.profiler.folders import cache_folder

MAX_BYTES = 20 * 2**30
_SPARE_BYTES = 2**28


def folder_for(model: Sequence[Path], others: Sequence[Path], facts: Mapping[str, object]) -> Path:
    """The folder for these files, as they now are, and these facts.

    Raises `OSError` where the provider could not write, which would cost it the whole compile.
    """
    identity = [_identity(file) for file in (*model, *others)]
    key = hashlib.sha256(ascii(msgspec.to_builtins([identity, facts], order="sorted")).encode())
    folder = cache_folder() / "compiled" / key.hexdigest()[:32]
    folder.mkdir(parents=True, exist_ok=True)
    os.utime(folder)
    _drop_least_recently_used(folder)
    if not os.access(folder, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(folder))
    # A compiled model holds the weights, and some of them in more than one layout.
    needed = 2 * sum(file.stat().st_size for file in model) + _SPARE_BYTES - _size(folder)
    if shutil.disk_usage(folder).free < needed:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder.parent))
    return folder


def digest(values: Mapping[str, object]) -> str:
    """A fact that stands for these values, with their names, types and shapes."""
    hashed = hashlib.sha256()
    pickle.dump(values, SimpleNamespace(write=hashed.update), protocol=5)  # copies no array
    return hashed.hexdigest()


def _identity(file: Path) -> tuple[str, int, int, int]:
    """What tells that a file is unchanged.

    Hashing gigabytes of weights would take much of the time that the cache saves.
    """
    status = file.stat()
    return str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _drop_least_recently_used(current: Path) -> None:
    with contextlib.suppress(FileNotFoundError):  # another runner is doing the same
        kept = 0
        for folder in sorted(current.parent.glob("*/"), key=lambda each: -each.stat().st_mtime):
            size = _size(folder)
            kept += size
            # An empty folder may be waiting for a long compile.
            if kept > MAX_BYTES and size and folder != current:
                shutil.rmtree(folder, ignore_errors=True)


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())
