"""The model picker: recent models, files nearby, and the samples."""

import contextlib
import os
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from onnxtop.profiler.formats import units
from onnxtop.samples import SAMPLES
from onnxtop.tui.preferences import recent_models
from onnxtop.tui.screens.chooser import Choice, Chooser
from onnxtop.tui.session import Session

# The current folder can be a data set on a slow network disk, so the search is bounded.
_MOST_ENTRIES = 5000
_DEEPEST = 3
_SKIPPED_FOLDERS = ("node_modules", "site-packages", "__pycache__")


def model_picker(session: Session) -> Chooser:
    picker = Chooser(
        session,
        "onnxtop · run a model",
        model_choices(),
        placeholder="type to search, or a path, or hf://OWNER/REPO/FILE",
        typed=lambda text: Choice(os.path.expanduser(text), text, "as typed"),  # noqa: PTH111
    )
    return picker.set_class(session.is_choosing, "alone")


def model_choices() -> list[Choice]:
    choices: dict[str, Choice] = {}
    for model in recent_models():
        if model.startswith("hf://") or model.removeprefix("sample:") in SAMPLES:
            choices[model] = Choice(model, model, "recent")
        else:
            choices |= _file_choice(Path(model), "recent")
    for path in sorted(_nearby()):
        for key, choice in _file_choice(path, "nearby").items():
            choices.setdefault(key, choice)
    for name, sample in SAMPLES.items():
        choices.setdefault(
            f"sample:{name}", Choice(f"sample:{name}", f"sample:{name}", sample.summary)
        )
    return list(choices.values())


def _file_choice(path: Path, origin: str) -> dict[str, Choice]:
    """By absolute path. Empty if the file is gone."""
    try:
        path, size = path.absolute(), path.stat().st_size
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    except (OSError, ValueError):
        return {}
    return {str(path): Choice(str(path), str(shown), f"{origin}, {units.size(size)}")}


def _nearby() -> Iterator[Path]:
    """Breadth first, so that the nearest are found before the search is cut short."""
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
