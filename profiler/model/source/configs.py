"""Reading the JSON files in which a model's makers describe it."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from onnxtop.profiler.files import read_within
from onnxtop.profiler.text import decode_text

GENAI_CONFIG, CONFIG, TOKENIZER = "genai_config.json", "config.json", "tokenizer.json"
PREPROCESSOR = "preprocessor_config.json"
CONFIG_NAMES = (GENAI_CONFIG, PREPROCESSOR, CONFIG)
MAX_CONFIG_BYTES = 4 * 2**20


@dataclass
class Configs:
    """The config files that go with a model."""

    contents: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What each holds, by its name."""
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Why a file was passed over."""

    def get(self, name: str, key: str) -> Any:
        """The value at a dotted key of one file, or None."""
        value: Any = self.contents.get(name)
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return value


def nearest(model: Path, name: str) -> Path | None:
    """The file of this name that goes with a model: beside it, or one folder up.

    In the Hugging Face cache, the top of the repository counts too.
    """
    folder = model.parent.resolve()
    tops = [each for each in folder.parents if each.parent.name == "snapshots"]
    paths = (each / name for each in (folder, folder.parent, *tops))
    return next(filter(os.path.isfile, paths), None)


def read_configs(model: Path) -> Configs:
    """Read the nearest file of each name."""
    configs = Configs()
    for name in CONFIG_NAMES:
        if path := nearest(model, name):
            configs.files.append(path)
            try:
                configs.contents[name] = _read(path)
            except ValueError as error:
                configs.notes.append(f"no sizes are taken from {path}: {error}")
    return configs


def _read(path: Path) -> dict[str, Any]:
    try:
        data = read_within(path, MAX_CONFIG_BYTES)
    except OSError as error:
        raise ValueError(error.strerror) from None
    try:
        content = json.loads(decode_text(data))  # unlike msgspec, it takes Python's Infinity
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not a JSON object, at line {error.lineno}") from None
    except (ValueError, RecursionError):
        content = None
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    return content
