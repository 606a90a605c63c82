"""What the screen remembers between runs. None of it is worth an error when it cannot be read."""

import contextlib
import json
from pathlib import Path
from typing import Any

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.files import replace_file
from onnxtop.profiler.folders import config_folder, state_folder

FORMAT_VERSION = 1
MAX_RECENT_MODELS = 10
MAX_BYTES = 256 << 10
"""Room for that many of the longest paths, with every character escaped."""


def remembered_theme() -> str | None:
    theme = _read(config_folder() / "preferences.json").get("theme")
    return theme if isinstance(theme, str) else None


def remember_theme(name: str) -> None:
    path = config_folder() / "preferences.json"
    try:
        _update(path, theme=name)
    except OSError as error:
        raise InputError(f"cannot remember the theme in {path}: {error.strerror}") from None


def recent_models() -> list[str]:
    """The models that were run lately, the latest first."""
    models = _read(state_folder() / "recent.json").get("models")
    return [model for model in models if isinstance(model, str)] if isinstance(models, list) else []


def remember_model(model: str) -> None:
    with contextlib.suppress(OSError):
        if not model.startswith(("sample:", "hf://")):
            model = str(Path(model).absolute())
        models = list(dict.fromkeys([model, *recent_models()]))
        _update(state_folder() / "recent.json", models=models[:MAX_RECENT_MODELS])


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            saved = json.loads(file.read(MAX_BYTES))  # a longer one is cut off, and so is no JSON
    except (OSError, ValueError, RecursionError):
        return {}
    return saved if isinstance(saved, dict) else {}


def _update(path: Path, **values: object) -> None:
    """Replace the file in one step, keeping whatever a later version of onnxtop put in it."""
    text = json.dumps({"format_version": FORMAT_VERSION} | _read(path) | values, indent=2)
    replace_file(path, f"{text}\n".encode())
