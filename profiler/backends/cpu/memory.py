"""How much of the host's memory this process may still take."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

# By the controllers in /proc/self/cgroup: the limit, the use, and the part that is file cache.
_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def free_bytes(root: Path = Path("/")) -> int:
    """What is available, within the limits of a container or a job."""
    return max(min([psutil.virtual_memory().available, *_room_in_groups(root)]), 0)


def _room_in_groups(root: Path) -> Iterator[int]:
    with contextlib.suppress(OSError):
        for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, group = line.split(":", 2)
            own = Path(group.lstrip("/"))
            for folder in (own, *own.parents) if controllers in _FILES else ():
                # A container sees only some of them, and the lack of a limit is spelt `max`.
                with contextlib.suppress(OSError, ValueError):
                    yield _room(root / "sys/fs/cgroup" / controllers / folder, *_FILES[controllers])


def _room(folder: Path, limit: str, use: str, cache_keys: tuple[str, ...]) -> int:
    counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    cached = sum(int(counts.get(key, 0)) for key in cache_keys)
    return int((folder / limit).read_text()) - int((folder / use).read_text()) + cached
