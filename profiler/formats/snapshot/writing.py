"""Saving a snapshot: a report's text, and beside it a JSON file with its figures and its frame."""

import json
import re
import time
from pathlib import Path
from typing import Any

import msgspec

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.files import (
    check_can_write,
    make_folder,
    save_under_fresh_name,
    write_all_new,
)
from onnxtop.profiler.formats.report.dialect import Report
from onnxtop.profiler.formats.report.writing import build_report, write_report
from onnxtop.profiler.frame import Frame

FORMAT_VERSION = 1

_LONGEST_STEM = 80


def snapshot_object(frame: Frame, *, detailed: bool = False) -> dict[str, Any]:
    """The JSON object of a frame's snapshot, as plain Python values."""
    return report_object(build_report(frame, detailed=detailed), frame)


def snapshot_json(frame: Frame, *, detailed: bool = False) -> str:
    return object_json(snapshot_object(frame, detailed=detailed)) + "\n"


def report_object(report: Report, frame: Frame | None) -> dict[str, Any]:
    """The JSON object of any report. One that was read from text has no frame."""
    figures = msgspec.to_builtins(report)
    return {"format_version": FORMAT_VERSION, **figures, "frame": msgspec.to_builtins(frame)}


def object_json(fields: dict[str, Any]) -> str:
    """A JSON object as text, with one key a line.

    The figures can then be read at a glance, and samples do not fill pages.
    """
    lines = (f"  {json.dumps(key)}: {_value_json(value)}" for key, value in fields.items())
    return "{\n" + ",\n".join(lines) + "\n}"


def stem_of(model: str) -> str:
    """A model's name as the start of a file's."""
    model = re.sub(r"\.(onnx|ort)$", "", model.rpartition("/")[2])
    return re.sub(r"[^\w.-]+", "-", model, flags=re.ASCII).strip(".-")[:_LONGEST_STEM] or "model"


def save_snapshot(frame: Frame, folder: Path, *, is_dated: bool = True) -> Path:
    """Save under a fresh name, made of the model's and the time. Returns the text file's path."""
    make_folder(folder)
    stem = stem_of(frame.setup.model_name if frame.setup else "report")
    if is_dated:
        stem += time.strftime("-%Y%m%d-%H%M%S", time.localtime(frame.taken_at))
    text, data = write_report(frame), snapshot_json(frame)
    return save_under_fresh_name(stem, lambda name: _save(folder / f"{name}.txt", text, data))


def save_snapshot_as(
    frame: Frame, path: Path, *, detailed: bool = False, units_in_labels: bool = False
) -> Path:
    """Save under the name of either file. Returns the text file's path."""
    text = write_report(frame, detailed=detailed, units_in_labels=units_in_labels)
    return _save(path, text, snapshot_json(frame, detailed=detailed))


def check_can_save(path: Path) -> None:
    """Raise the `InputError` that `save_snapshot_as` would, before anything is measured."""
    for each in snapshot_paths(path):
        check_can_write(each)


def snapshot_paths(path: Path) -> tuple[Path, Path]:
    """The text file and the JSON file of the snapshot that `path` names."""
    if path.name in ("", ".."):
        raise InputError(f"{path} is a folder, and a snapshot needs the name of a file")
    if path.suffix.lower() == ".json":
        return path.with_suffix(".txt"), path
    stem = path.stem if path.suffix[1:].isalpha() else path.name  # `v1.5` has no suffix
    return path, path.with_name(f"{stem}.json")


def _save(path: Path, text: str, data: str) -> Path:
    text_path, json_path = snapshot_paths(path)
    # The text comes last, so whoever finds it finds a whole snapshot.
    write_all_new({json_path: data, text_path: text})
    return text_path


def _value_json(value: Any) -> str:
    try:
        return json.dumps(value, allow_nan=False)
    except ValueError:  # JSON has no NaN, and one bad reading must not cost the snapshot
        return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None))
