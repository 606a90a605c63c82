"""The model picker: recent models, files and exports nearby, and the samples."""

import contextlib
import os
import stat
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from onnxtop.profiler import units
from onnxtop.profiler.model.source.exports import DEEPEST_FOLDER, MODEL_SUFFIXES
from onnxtop.samples import SAMPLES
from onnxtop.tui.render.titles import hub_title
from onnxtop.tui.screens.menu import Menu, MenuItem
from onnxtop.tui.state.preferences import recent_models
from onnxtop.tui.state.session import Session

# The current folder can be a data set on a slow network disk, so the search is bounded.
_MOST_ENTRIES = 5000
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__")
_OF_GENERATORS = ("genai_config.json", "generation_config.json")


def model_picker(session: Session) -> Menu:
    """The picker. This machine's files and home folder mean nothing to a run on another host."""
    expand: Callable[[str], str] = str if session.host else os.path.expanduser
    picker = Menu(
        session,
        "onnxtop · run a model",
        _samples() if session.host else model_items(),
        placeholder="type to search, or a file, a folder or hf://OWNER/REPO",
        typed=lambda text: MenuItem(expand(text), text, "as typed"),
    )
    return picker.set_class(session.is_choosing, "alone")


def model_items() -> list[MenuItem]:
    """The picker's items: recent models, nearby files, then samples.

    Each model is listed once, where it first comes.
    """
    found = [
        *map(_recent, recent_models()),
        *(_file(path, "nearby") for path in sorted(_nearby())),
        *_samples(),
    ]
    items: dict[str, MenuItem] = {}
    for item in filter(None, found):
        items.setdefault(item.value, item)
    return list(items.values())


def _samples() -> list[MenuItem]:
    return [MenuItem(f"sample:{name}", f"sample:{name}", s.summary) for name, s in SAMPLES.items()]


def _recent(model: str) -> MenuItem | None:
    if model.startswith("hf://") or model.removeprefix("sample:") in SAMPLES:
        return MenuItem(model, model, "recent")
    return _file(Path(model), "recent")


def _file(path: Path, origin: str) -> MenuItem | None:
    """The item for a model's file or folder. None if it is gone."""
    try:
        path, found = path.absolute(), path.stat()
        from_here = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        shown = hub_title(str(path), with_revision=True) or str(from_here)
    except (OSError, ValueError):
        return None
    if stat.S_ISDIR(found.st_mode):
        return MenuItem(str(path), f"{shown}/", f"{origin} folder")
    return MenuItem(str(path), shown, f"{origin}, {units.size(found.st_size)}")


def _nearby() -> list[Path]:
    """The model files in and under the current folder, and the folders of those that generate."""
    files = list(_files())
    models = [file for file in files if file.name not in _OF_GENERATORS]
    marked = {file.parent for file in files if file.name in _OF_GENERATORS}
    return [*models, *marked.intersection(p for model in models for p in model.parents[:2])]


def _files() -> Iterator[Path]:
    """Those in and under the current folder that are models, or mark one that generates.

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
                    if len(folder.parts) < DEEPEST_FOLDER:
                        folders.append(folder / entry.name)
                elif entry.name.endswith(MODEL_SUFFIXES) or entry.name in _OF_GENERATORS:
                    yield folder / entry.name
