"""Snapshots of runs that were cut off. Each is kept at least until a later start has told of it."""

import contextlib
import re
from pathlib import Path

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.folders import state_folder
from onnxtop.profiler.formats.snapshot.writing import save_snapshot, snapshot_paths
from onnxtop.profiler.frame import Frame

KEPT = 20
"""How many of the latest recovery snapshots stay when older ones are removed."""

# A file with any other name is the user's, and is left alone.
_NAME = re.compile(r".+-(?P<time>\d{8}-\d{6})(-\d+)?\.txt")


def recovery_folder() -> Path:
    return state_folder() / "recovery"


def save_recovery(frame: Frame, fallback: Path) -> Path:
    """Save in the recovery folder, or failing that in `fallback`. Raises `InputError`."""
    try:
        return save_snapshot(frame, recovery_folder())
    except InputError:
        return save_snapshot(frame, fallback)


def try_recovery(frame: Frame, fallback: Path) -> str:
    """Save as `save_recovery` does, and say what has come of it."""
    try:
        return f"saved a recovery snapshot: {save_recovery(frame, fallback)}"
    except InputError as error:
        return f"onnxtop: no recovery snapshot: {error}"


def recovery_news() -> str | None:
    """Tell of the snapshots that are new since the last call, and remove the oldest of the rest."""
    try:
        files = set(recovery_folder().iterdir())
    except OSError:
        return None
    dated = [(match["time"], path) for path in files if (match := _NAME.fullmatch(path.name))]
    snapshots = [path for _, path in sorted(dated)]
    new = [path for path in snapshots if _told_mark(path) not in files]
    with contextlib.suppress(OSError):  # they are then told of again, which loses nothing
        for path in set(snapshots[:-KEPT]).difference(new):
            for file in (*snapshot_paths(path), _told_mark(path)):
                file.unlink(missing_ok=True)
        for path in new:
            _told_mark(path).touch()
    if len(new) > 1:
        return f"{len(new)} runs were cut off. The latest recovery snapshot is {new[-1]}"
    return f"A run was cut off. Its recovery snapshot is {new[0]}" if new else None


def _told_mark(snapshot: Path) -> Path:
    """The empty file which shows that the user has been told of a snapshot."""
    return snapshot.with_name(f".{snapshot.stem}.told")
