"""Fetching `hf://OWNER/REPO`, or a file or folder in it."""

import contextlib
import inspect
import os
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from onnxtop.profiler.errors import InputError, OnnxtopError, RunError
from onnxtop.profiler.model.graph.model_file import weight_locations
from onnxtop.profiler.model.source.configs import CONFIG_NAMES, TOKENIZER
from onnxtop.profiler.model.source.exports import MODEL_SUFFIXES, is_decoder, parts_of
from onnxtop.profiler.stages import OnStage, Stage


class _UnreachableError(RunError):
    """The hub gave no answer, so there is no use in asking it for more."""


class Repository:
    """A repository on the hub, and the place in it that an address names."""

    def __init__(self, address: str, on_stage: OnStage) -> None:
        parts = address.removesuffix("/").split("/")
        if len(parts) < 2 or not all(parts) or ".." in parts:
            raise InputError(f"hf://{address} is not of the form hf://OWNER/REPO[/FILE]")
        self._name, _, self._revision = "/".join(parts[:2]).partition("@")
        self.place = PurePosixPath(*parts[2:])
        self._commit: str | None = None
        self._on_stage = on_stage
        os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # read at import
        try:
            import huggingface_hub
        except ImportError:
            raise RunError("hf:// needs huggingface_hub: pip install huggingface_hub") from None
        self._hub = huggingface_hub

    def folder(self) -> list[PurePosixPath] | None:
        """The files under the place, or None if it is a file."""
        if self.place.suffix in MODEL_SUFFIXES or self.place in self._files:
            return None
        return [f.relative_to(self.place) for f in self._files if f.is_relative_to(self.place)]

    def download(self, model: PurePosixPath, *, with_parts: bool) -> Path:
        """A model's file in the Hugging Face cache, with its external weights and its configs.

        `with_parts` adds the tokenizer and the other graphs of a decoder.
        """
        path = self._fetch_model(model)
        if with_parts and is_decoder(model):
            beside = (file for file in self._files if file.parent == model.parent)
            for name in set(parts_of(model, beside)) - {None, model.name}:
                self._fetch_model(model.with_name(str(name)))
        with contextlib.suppress(_UnreachableError):  # those that are cached will do
            for name in (*CONFIG_NAMES, TOKENIZER) if with_parts else CONFIG_NAMES:
                self._fetch_nearest(model.parent, name)
        return path

    @cached_property
    def _files(self) -> list[PurePosixPath]:
        """Every file of the repository or, with no connection, those that are cached."""
        revision = self._revision or None
        self._on_stage(Stage.DOWNLOADING, None)
        try:
            names = self._hub.list_repo_files(self._name, revision=revision)
        except Exception as error:  # its errors derive from whichever HTTP library it has
            try:
                top = self._hub.snapshot_download(
                    self._name, revision=revision, local_files_only=True
                )
            except Exception:
                raise _explain(error, self._name, self.place) from None
            names = [path.relative_to(top) for path in Path(top).rglob("*") if path.is_file()]
        return list(map(PurePosixPath, names))

    def _fetch_model(self, model: PurePosixPath) -> Path:
        path = self._fetch(model, Stage.DOWNLOADING, self._on_stage)
        # The cache has snapshots/COMMIT/FILE, and all further files must be of that commit.
        self._commit = path.parents[len(model.parts) - 1].name
        for location in weight_locations(path):
            self._fetch(model.parent / location, Stage.DOWNLOADING_WEIGHTS, self._on_stage)
        return path

    def _fetch_nearest(self, folder: PurePosixPath, name: str) -> None:
        """Fetch a file that need not be there: from a folder, the one above it, or the top."""
        for each in dict.fromkeys((folder, folder.parent, PurePosixPath())):
            try:
                self._fetch(each / name, Stage.DOWNLOADING, lambda *_: None)
            except _UnreachableError:
                raise
            except OnnxtopError:  # mirrors say in several ways that they lack a file
                continue
            return

    def _fetch(self, file: PurePosixPath, stage: Stage, on_stage: OnStage) -> Path:
        on_stage(stage, None)
        options: dict[str, Any] = {"revision": self._commit or self._revision or None}
        if "tqdm_class" in inspect.signature(self._hub.hf_hub_download).parameters:
            options["tqdm_class"] = _bar_class(stage, on_stage)
        try:
            return Path(self._hub.hf_hub_download(self._name, str(file), **options))
        except OnnxtopError:
            raise
        except Exception as error:
            raise _explain(error, self._name, file) from None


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
        return failure(f"{repository / file} is not cached, and cannot be downloaded: {cause}")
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
    return RunError(f"cannot download {repository / file}: {_first_line(error)}")


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
