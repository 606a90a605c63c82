"""Fetching `hf://OWNER/REPO/FILE`. This is the only code that uses the network."""

import contextlib
import inspect
import os
from pathlib import Path, PurePosixPath
from typing import Any

from onnxtop.profiler.errors import InputError, OnnxtopError, RunError
from onnxtop.profiler.model.graph.model_file import weight_locations
from onnxtop.profiler.model.source.configs import CONFIG_NAMES
from onnxtop.profiler.stages import OnStage, Stage


class _UnreachableError(RunError):
    """The hub gave no answer, so there is no use in asking it for more."""


def download(address: str, on_stage: OnStage) -> Path:
    """The model's file in the Hugging Face cache, with its external weights and its configs."""
    parts = address.split("/")
    if len(parts) < 3 or not all(parts) or ".." in parts:
        raise InputError(f"hf://{address} is not of the form hf://OWNER/REPO/FILE")
    repository, _, revision = "/".join(parts[:2]).partition("@")
    file = PurePosixPath(*parts[2:])

    path = _fetch(repository, revision or None, file, Stage.DOWNLOADING, on_stage)
    commit = path.parents[len(file.parts) - 1].name  # the cache has snapshots/COMMIT/FILE
    for location in weight_locations(path):
        _fetch(repository, commit, file.parent / location, Stage.DOWNLOADING_WEIGHTS, on_stage)
    with contextlib.suppress(_UnreachableError):  # those that are cached will do
        for name in CONFIG_NAMES:
            _fetch_nearest(repository, commit, file.parent, name)
    return path


def _fetch_nearest(repository: str, commit: str, folder: PurePosixPath, name: str) -> None:
    """Fetch a file that need not be there: from a folder, the one above it, or the top."""
    for each in dict.fromkeys((folder, folder.parent, PurePosixPath())):
        try:
            _fetch(repository, commit, each / name, Stage.DOWNLOADING, lambda *_: None)
        except _UnreachableError:
            raise
        except OnnxtopError:  # mirrors say in several ways that they lack a file
            continue
        return


def _fetch(
    repository: str,
    revision: str | None,
    file: PurePosixPath,
    stage: Stage,
    on_stage: OnStage,
) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read at import
    try:
        import huggingface_hub
    except ImportError:
        raise RunError("hf:// needs huggingface_hub: pip install huggingface_hub") from None

    on_stage(stage, None)
    options = {}
    if "tqdm_class" in inspect.signature(huggingface_hub.hf_hub_download).parameters:
        options["tqdm_class"] = _bar_class(stage, on_stage)
    try:
        return Path(
            huggingface_hub.hf_hub_download(repository, str(file), revision=revision, **options)
        )
    except OnnxtopError:
        raise
    except Exception as error:  # its errors derive from whichever HTTP library it has
        raise _explain(error, repository, file) from None


def _bar_class(stage: Stage, on_stage: OnStage) -> type:
    """A progress bar that draws nothing, and passes each new percentage on."""
    from tqdm import tqdm  # type: ignore[import-untyped]

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *, total: int | None = None, initial: int = 0, **_: Any) -> None:
            super().__init__(total=total, disable=True)
            self._size, self._done, self._percent = total, initial, -1

        def update(self, n: int = 1) -> None:
            self._done += n
            if self._size and (percent := min(100 * self._done // self._size, 100)) > self._percent:
                self._percent = percent
                on_stage(stage, percent)

        def update_transfer(self, n: int = 1) -> None:
            """Do nothing. Having this keeps the Xet client from opening a second bar."""

        def set_transfer_postfix_str(self, *_: Any, **__: Any) -> None:
            pass

    return Bar


def _explain(error: Exception, repository: str, file: PurePosixPath) -> OnnxtopError:
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if "LocalEntryNotFoundError" in kinds:
        cause = _first_line(error.__cause__ or error)
        is_answered = getattr(error.__cause__, "response", None) is not None
        failure = RunError if is_answered else _UnreachableError
        return failure(f"{repository}/{file} is not cached, and cannot be downloaded: {cause}")
    if "GatedRepoError" in kinds:
        return InputError(f"{repository} is gated: accept its terms, and set HF_TOKEN")
    if "RepositoryNotFoundError" in kinds:
        return InputError(f"there is no repository {repository}; if it is private, set HF_TOKEN")
    if "RevisionNotFoundError" in kinds:
        return InputError(f"{repository} has no such revision")
    if "EntryNotFoundError" in kinds:
        return InputError(f"{repository} has no file {file}")
    if "HFValidationError" in kinds:
        return InputError(f"{repository!r} is not the name of a repository")
    return RunError(f"cannot download {repository}/{file}: {_first_line(error)}")


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
