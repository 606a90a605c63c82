"""From what the user names as MODEL to a file on this machine. Quick to import."""

import os
import pkgutil
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.files import remove_drafts, replace_file
from onnxtop.profiler.folders import cache_folder
from onnxtop.profiler.model.source.configs import GENAI_CONFIG
from onnxtop.profiler.model.source.exports import DEEPEST_FOLDER, choose_model, listed
from onnxtop.profiler.stages import OnStage, Stage
from onnxtop.profiler.text import unknown_name
from onnxtop.samples import SAMPLES

SAMPLE_PREFIX = "sample:"
HUB_PREFIX = "hf://"

_MOST_FILES = 100_000


class Located(NamedTuple):
    """The file that MODEL leads to."""

    path: Path
    is_whole: bool = False
    """MODEL named all of an export and not one file of it, so a decoder is meant to generate."""
    notes: tuple[str, ...] = ()


def locate(model: str, on_stage: OnStage, *, generates: bool = False) -> Located:
    """Find the model's file, and build or download it if need be.

    A download for `generates`, or of a whole export, brings all that a decoder needs beside it.
    """
    if model.startswith(SAMPLE_PREFIX):
        return Located(_sample(model.removeprefix(SAMPLE_PREFIX), on_stage), is_whole=True)
    if model.startswith(HUB_PREFIX):
        from onnxtop.profiler.model.source.hub import Repository

        repository = Repository(model.removeprefix(HUB_PREFIX), on_stage)
        if (folder := repository.folder()) is None:
            return Located(repository.download(repository.place, with_parts=generates))
        chosen, notes = _choose(model, folder)
        return Located(repository.download(repository.place / chosen, with_parts=True), True, notes)
    path = _local(model)
    if not path.is_dir():
        return Located(path)
    chosen, notes = _choose(model, _files_in(path))
    return Located(path / chosen, True, notes)


def resolve(model: str, on_stage: OnStage) -> Path:
    """The model's file, built or downloaded if need be."""
    return locate(model, on_stage).path


def display_name(model: str) -> str:
    """A short name for titles and reports."""
    if model.startswith(SAMPLE_PREFIX):
        return f"{model.removeprefix(SAMPLE_PREFIX)}.onnx"
    if model.startswith(HUB_PREFIX):
        # Most files on the hub are called model.onnx, so the repository is what tells them apart.
        match model.removeprefix(HUB_PREFIX).rstrip("/").split("/"):
            case [_, repository, *inside]:
                return "/".join([repository, *inside[-1:]])
    return PurePosixPath(os.path.abspath(model)).name or model  # noqa: PTH100 (follows no link)


def _choose(model: str, files: list[PurePosixPath]) -> tuple[PurePosixPath, tuple[str, ...]]:
    genai = {file.parent for file in files if file.name == GENAI_CONFIG}
    chosen, others = choose_model(model, files, lambda file: file.parent in genai)
    note = f"chose {chosen}, the plainest; the others are {listed(others)}"
    return chosen, (note,) if others else ()


def _files_in(folder: Path) -> list[PurePosixPath]:
    files: list[PurePosixPath] = []
    for place, folders, names in os.walk(folder):
        inside = PurePosixPath(place).relative_to(folder)
        files += (inside / name for name in names if not name.startswith("."))
        goes_on = len(inside.parts) < DEEPEST_FOLDER
        folders[:] = [name for name in folders if goes_on and not name.startswith(".")]
        if len(files) > _MOST_FILES:
            raise InputError(f"{folder} holds over {_MOST_FILES:,} files: name the model's own")
    return files


def _local(model: str) -> Path:
    path = Path(os.path.expanduser(model)).absolute()  # noqa: PTH111 (keeps an unknown ~name)
    try:
        path.stat()
    except FileNotFoundError:
        raise InputError(f"{model}: {_why_missing(model, path)}") from None
    except OSError as error:
        raise InputError(f"{model}: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{model!r} is not a path") from None
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{model} is not a regular file")
    return path


def _why_missing(model: str, path: Path) -> str:
    if path.is_symlink():
        return f"the link points to {path.readlink()}, which does not exist"
    if model in SAMPLES:
        return f"no such file; the sample is called {SAMPLE_PREFIX}{model}"
    if "://" in model:
        return f"no such file; the only addresses taken are {HUB_PREFIX}OWNER/REPO[/FILE]"
    return "no such file"


def _sample(name: str, on_stage: OnStage) -> Path:
    if name not in SAMPLES:
        raise InputError(unknown_name("sample", name, SAMPLES))
    sample = SAMPLES[name]
    path = cache_folder() / "samples" / f"v{sample.version}" / f"{name}.onnx"
    try:
        if not path.exists():
            on_stage(Stage.BUILDING_SAMPLE, None)
            _publish(path, pkgutil.resolve_name(sample.builder)().SerializeToString())
    except OSError as error:
        raise InputError(
            f"cannot write the sample to {path.parent}: {error.strerror}. "
            "Set XDG_CACHE_HOME to another folder"
        ) from None
    return path


def _publish(path: Path, content: bytes) -> None:
    """Write a sample. Processes that race to build it write the same bytes."""
    try:
        replace_file(path, content)
    except OSError:
        if not path.exists():  # otherwise another process was first, and removed our draft
            raise
    remove_drafts(path)  # that of a build that was killed is as large as the sample
