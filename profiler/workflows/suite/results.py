"""A suite's folder of results, and what a later run needs to resume from it."""

import contextlib
import fcntl
import functools
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from onnxtop.profiler.accuracy.verdict import Verdict
from onnxtop.profiler.backends.install import installed_runtimes
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.files import make_folder, replace_file
from onnxtop.profiler.formats.opening import read_frames
from onnxtop.profiler.formats.snapshot.writing import (
    check_can_save,
    save_snapshot_as,
    snapshot_paths,
)
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.model.graph.model_file import weight_locations
from onnxtop.profiler.model.source.exports import DEEPEST_FOLDER
from onnxtop.profiler.workflows.suite.file import Entry

_SUPERSEDED = "superseded"
_RECORDS = ".suite"
_DATA_FILES = ("input_*.pb", "test_data_set_*/input_*.pb", "*.npz")
_EXPORT_FILES = ("*.onnx", "*.ort", "*_config.json", "config.json", "tokenizer.json")


class _Record(msgspec.Struct, frozen=True):
    """What a snapshot was asked to measure. It also marks the snapshot as the suite's own."""

    request: dict[str, Any]
    verdict: Verdict | None = None
    rounds: tuple[Frame, ...] = ()
    """The rounds so far, until the last makes a snapshot of them."""

    def matches(self, request: dict[str, Any]) -> bool:
        """Whether it is of this request. The command names the files, so their order is free."""
        mine, theirs = (each | {"files": sorted(each["files"])} for each in (self.request, request))
        return mine == theirs


@contextlib.contextmanager
def claim_folder(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other suites out of it."""
    make_folder(folder)
    make_folder(folder / _RECORDS)
    with _saving_in(folder):
        lock = (folder / _RECORDS / "lock").open("w")
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another suite is running in {folder}") from None
        except OSError:
            pass  # some cluster file systems have no locks
        yield


class EntryResults:
    """What is known of one entry, from an earlier run too. Each addition is saved at once."""

    def __init__(self, entry: Entry, rounds: int, folder: Path) -> None:
        self.frame: Frame | None = None
        self.verdict: Verdict | None = None
        self.rounds: tuple[Frame, ...] = ()
        self._request_now = functools.partial(_request, entry, rounds)
        self._request = self._request_now()
        self._snapshot = folder / f"{entry.name}.txt"
        self._record = folder / _RECORDS / f"{entry.name}.json"
        with contextlib.suppress(OSError, msgspec.DecodeError, InputError, KeyError, TypeError):
            self._recall()

    def clear(self) -> None:
        """Make room for a new result. Files that no suite wrote are refused, and not moved."""
        with _saving_in(self._snapshot.parent):
            if self._record.exists():
                self._set_aside()
                self._record.unlink()
        check_can_save(self._snapshot)
        self._request = self._request_now()
        self._remember()

    def refuse_changed_files(self) -> None:
        """Keep the rounds and the verdict of one result from being of different models."""
        if not _Record(self._request).matches(self._request_now()):
            raise InputError("its files changed while the suite ran; run the suite again")

    def add_round(self, frame: Frame) -> None:
        self.rounds += (frame,)
        self._remember()

    def add_snapshot(self, frame: Frame) -> None:
        save_snapshot_as(frame, self._snapshot)
        self.frame, self.rounds = frame, ()
        self._remember()

    def add_verdict(self, verdict: Verdict) -> None:
        self.verdict = verdict
        self._remember()

    def _recall(self) -> None:
        record = msgspec.json.decode(self._record.read_bytes(), type=_Record)
        if not record.matches(self._request):
            return
        if self._snapshot.exists():
            self.frame = read_frames(snapshot_paths(self._snapshot)[1])[0]
            self.verdict = record.verdict
        else:
            self.rounds = record.rounds

    def _remember(self) -> None:
        record = _Record(self._request, self.verdict, self.rounds)
        with _saving_in(self._snapshot.parent):
            replace_file(self._record, msgspec.json.encode(record))

    def _set_aside(self) -> None:
        stale = [path for path in snapshot_paths(self._snapshot) if path.exists()]
        if not stale:
            return
        for number in itertools.count(1):
            archive = self._snapshot.parent / _SUPERSEDED / str(number)
            if not any(os.path.lexists(archive / p.name) for p in snapshot_paths(self._snapshot)):
                break
        archive.mkdir(parents=True, exist_ok=True)
        for path in stale:
            path.rename(archive / path.name)


@contextlib.contextmanager
def _saving_in(folder: Path) -> Iterator[None]:
    """Turn an `OSError` into an `InputError` that names the folder."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot save in {folder}: {error.strerror}") from None


def _request(entry: Entry, rounds: int) -> dict[str, Any]:
    """All that must be unchanged for a result to stand, as it reads back from JSON."""
    stamps = []
    for path in _files_read(entry):
        with contextlib.suppress(OSError, ValueError):
            stamps.append([(found := path.stat()).st_size, found.st_mtime_ns])
    return {
        "command": ascii(entry.settings.command_line("perf")),
        "iterations": entry.iterations,
        "duration": entry.duration,
        "tolerance": entry.tolerance,
        "files": stamps,
        "runtime": installed_runtimes(),
    } | ({"rounds": rounds} if rounds > 1 else {})


def _files_read(entry: Entry) -> Iterator[Path]:
    """The files that an entry names, the data in its folders, and its model's parts."""
    for path in entry.files:
        yield path
        with contextlib.suppress(OSError, InputError):  # the runner will say what is wrong
            if str(path) == entry.settings.model:
                yield from _parts_of_model(path, entry.settings.generates)
            elif path.is_dir():
                yield from (file for pattern in _DATA_FILES for file in path.glob(pattern))


def _parts_of_model(path: Path, generates: bool) -> Iterator[Path]:
    """A model's weights, and all else that makes up an export: in its folder, or beside it."""
    folders = ["*/" * depth for depth in range(DEEPEST_FOLDER + 1)]
    if path.is_file():
        folders = [""] if generates else []
    home = path.parent if path.is_file() else path
    inside = [file for each in folders for name in _EXPORT_FILES for file in home.glob(each + name)]
    yield from inside
    for model in [file for file in inside if file.suffix == ".onnx"] or [path]:
        if model.is_file():
            yield from (model.parent / location for location in weight_locations(model))
