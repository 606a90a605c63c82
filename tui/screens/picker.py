"""The model picker: recent models, files nearby, and the samples."""

import contextlib
import os
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from onnxtop.profiler import units
from onnxtop.samples import SAMPLES
from onnxtop.tui.screens.menu import Menu, MenuItem
from onnxtop.tui.state.preferences import recent_models
from onnxtop.tui.state.session import Session

# The current folder can be a data set on a slow network disk, so the search is bounded.
_MOST_ENTRIES = 5000
_DEEPEST = 3
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__")


def model_picker(session: Session) -> Menu:
    picker = Menu(
        session,
        "onnxtop · run a model",
        model_items(),
        placeholder="type to search, or a path, or hf://OWNER/REPO/FILE",
        typed=lambda text: MenuItem(os.path.expanduser(text), text, "as typed"),  # noqa: PTH111
    )
    return picker.set_class(session.is_choosing, "alone")


def model_items() -> list[MenuItem]:
    """The picker's items: recent models, nearby files, then samples.

    Each model is listed once, where it first comes.
    """
    found = [
        *map(_recent, recent_models()),
        *(_file(path, "nearby") for path in sorted(_nearby())),
        *(MenuItem(f"sample:{name}", f"sample:{name}", s.summary) for name, s in SAMPLES.items()),
    ]
    items: dict[str, MenuItem] = {}
    for item in filter(None, found):
        items.setdefault(item.value, item)
    return list(items.values())


def _recent(model: str) -> MenuItem | None:
    if model.startswith("hf://") or model.removeprefix("sample:") in SAMPLES:
        return MenuItem(model, model, "recent")
    return _file(Path(model), "recent")


def _file(path: Path, origin: str) -> MenuItem | None:
    """The item for a model's file. None if the file is gone."""
    try:
        path, size = path.absolute(), path.stat().st_size
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    except (OSError, ValueError):
        return None
    return MenuItem(str(path), str(shown), f"{origin}, {units.size(size)}")


def _nearby() -> Iterator[Path]:
    """The model files in and under the current folder.

    The search is breadth first, so that the nearest are found before it is cut short.
    """
    folders, budget = deque([Path()]), _MOST_ENTRIES
    while folders and budget > 0:
        folder = folders.popleft()
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in islice(entries, budget):
                budget -= 1
                if entry.name.startswith(".") or entry.name in _SKIPPED_FOLDERS:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    if len(folder.parts) < _DEEPEST:
                        folders.append(folder / entry.name)
                elif entry.name.endswith((".onnx", ".ort")):
                    yield folder / entry.name
