"""From what the user names as MODEL to a file on this machine. Quick to import."""

import importlib
import os
from pathlib import Path, PurePosixPath

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.files import remove_drafts, replace_file
from onnxtop.profiler.folders import cache_folder
from onnxtop.profiler.stages import OnStage, Stage
from onnxtop.profiler.text import unknown_name
from onnxtop.samples import SAMPLES

SAMPLE_PREFIX = "sample:"
HUB_PREFIX = "hf://"


def resolve(model: str, on_stage: OnStage) -> Path:
    """The model's file, built or downloaded if need be."""
    if model.startswith(SAMPLE_PREFIX):
        return _sample(model.removeprefix(SAMPLE_PREFIX), on_stage)
    if model.startswith(HUB_PREFIX):
        from onnxtop.profiler.model.source.hub import download

        return download(model.removeprefix(HUB_PREFIX), on_stage)
    return _local(model)


def display_name(model: str) -> str:
    """A short name for titles and reports."""
    if model.startswith(SAMPLE_PREFIX):
        return f"{model.removeprefix(SAMPLE_PREFIX)}.onnx"
    if model.startswith(HUB_PREFIX):
        # Most files on the hub are called model.onnx, so the repository is what tells them apart.
        match model.removeprefix(HUB_PREFIX).split("/"):
            case [_, repository, *_, file]:
                return f"{repository}/{file}"
    return PurePosixPath(model).name or model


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
    if path.is_dir():
        inside = sorted(file.name for file in path.glob("*.onnx"))
        hint = f"; name a file in it, such as {Path(model, inside[0])}" if inside else ""
        raise InputError(f"{model} is a folder, not a model{hint}")
    if not path.is_file():
        raise InputError(f"{model} is not a regular file")
    return path


def _why_missing(model: str, path: Path) -> str:
    if path.is_symlink():
        return f"the link points to {path.readlink()}, which does not exist"
    if model in SAMPLES:
        return f"no such file; the sample is called {SAMPLE_PREFIX}{model}"
    if "://" in model:
        return f"no such file; the only addresses taken are {HUB_PREFIX}OWNER/REPO/FILE"
    return "no such file"


def _sample(name: str, on_stage: OnStage) -> Path:
    if name not in SAMPLES:
        raise InputError(unknown_name("sample", name, SAMPLES))
    sample = SAMPLES[name]
    path = cache_folder() / "samples" / f"v{sample.version}" / f"{name}.onnx"
    try:
        if not path.exists():
            on_stage(Stage.BUILDING_SAMPLE, None)
            _publish(path, importlib.import_module(sample.module).build().SerializeToString())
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
