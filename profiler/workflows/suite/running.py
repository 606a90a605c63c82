"""Running a suite's models into a folder of snapshots, which a later run can resume."""

import contextlib
import fcntl
import itertools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from onnxtop.profiler.analysis.compare import Comparison, compare
from onnxtop.profiler.backends.install import installed_runtimes
from onnxtop.profiler.errors import InputError, OnnxtopError
from onnxtop.profiler.files import make_folder, replace_file
from onnxtop.profiler.formats.opening import read_frames
from onnxtop.profiler.formats.pairing import read_pairs
from onnxtop.profiler.formats.snapshot.writing import (
    check_can_save,
    save_snapshot_as,
    snapshot_paths,
)
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.workflows.suite.file import Entry
from onnxtop.profiler.workflows.verify import Verdict, Verifier

_SUPERSEDED = "superseded"
_RECORDS = ".suite"


@dataclass(frozen=True)
class Outcome:
    """What came of one entry of a suite."""

    entry: Entry
    frame: Frame | None
    verdict: Verdict | None
    error: str | None
    """Why there is no frame, or no verdict though one was asked for."""
    kept: bool
    """Whether the frame is from an earlier run."""

    @property
    def passed(self) -> bool:
        return not self.error and (self.verdict is None or self.verdict.status == "passed")


class _Record(msgspec.Struct, frozen=True):
    """What a snapshot was asked to measure. It also marks the snapshot as the suite's own."""

    request: dict[str, Any]
    verdict: Verdict | None = None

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


def run_entry(
    entry: Entry,
    folder: Path,
    on_progress: Callable[[Frame], None],
    on_stage: Callable[[str], None],
) -> Outcome:
    """Do what an earlier run has not done for this entry. A failure is part of the outcome."""
    files = _EntryFiles(folder, entry.name)
    request = _request(entry)
    frame, verdict = files.recall(request)
    kept, error = frame is not None, None
    try:
        if frame is None:
            files.clear(request)
            measured = measure(
                entry.settings,
                iterations=entry.iterations,
                duration=entry.duration,
                on_progress=on_progress,
            )
            save_snapshot_as(measured, files.snapshot)
            frame = measured
        if entry.verify and verdict is None:
            verdict = Verifier(entry.tolerance).verify(entry.settings, on_stage)
            files.remember(_Record(request, verdict))
    except OnnxtopError as failure:
        error = str(failure)
    return Outcome(entry, frame, verdict if entry.verify else None, error, kept)


def read_baseline(
    baseline: Path, folder: Path, entries: Sequence[Entry], note: Callable[[str], None]
) -> dict[str, Frame]:
    """Read the old results, by name. That is done first, so a wrong folder wastes no time."""
    if not os.path.isdir(baseline):  # noqa: PTH112 (never raises)
        raise InputError(f"--baseline: {baseline} is not a folder")
    if baseline.samefile(folder):
        raise InputError(f"--baseline: new results go to {folder} too; name another --output-dir")
    names = {entry.name for entry in entries}
    pairs = read_pairs(baseline, folder, note)
    frames = {pair.test: pair.old for pair in pairs if pair.old and pair.test in names}
    if not frames:
        raise InputError(f"--baseline: {baseline} has no result named after a model of the suite")
    return frames


def compare_outcomes(
    baseline: Mapping[str, Frame], outcomes: Sequence[Outcome]
) -> list[Comparison]:
    comparisons = []
    for outcome in outcomes:
        name, threshold = outcome.entry.name, outcome.entry.threshold
        problems = [] if name in baseline else ["the baseline has no readable result for it"]
        problems += [] if outcome.frame else ["the new run failed"]
        comparisons.append(compare(name, baseline.get(name), outcome.frame, threshold, problems))
    return comparisons


def _request(entry: Entry) -> dict[str, Any]:
    """All that must be unchanged for a result to stand, as it reads back from JSON."""
    stamps = []
    for path in entry.files:
        with contextlib.suppress(OSError, ValueError):
            stamps.append([(found := path.stat()).st_size, found.st_mtime_ns])
    return {
        "command": ascii(entry.settings.command_line("perf")),
        "iterations": entry.iterations,
        "duration": entry.duration,
        "tolerance": entry.tolerance,
        "files": stamps,
        "runtime": installed_runtimes(),
    }


class _EntryFiles:
    """The files of one entry: its snapshot, and the record of what that was asked to measure."""

    def __init__(self, folder: Path, name: str) -> None:
        self.snapshot = folder / f"{name}.txt"
        self._record = folder / _RECORDS / f"{name}.json"

    def recall(self, request: dict[str, Any]) -> tuple[Frame | None, Verdict | None]:
        """The frame and verdict that an earlier run saved for this request, if it did."""
        with contextlib.suppress(OSError, msgspec.DecodeError, InputError, KeyError, TypeError):
            record = msgspec.json.decode(self._record.read_bytes(), type=_Record)
            if record.matches(request) and self.snapshot.exists():
                return read_frames(snapshot_paths(self.snapshot)[1])[0], record.verdict
        return None, None

    def clear(self, request: dict[str, Any]) -> None:
        """Make room for a new result. Files that no suite wrote are refused, and not moved."""
        with _saving_in(self.snapshot.parent):
            if self._record.exists():
                self._set_aside()
                self._record.unlink()
        check_can_save(self.snapshot)
        self.remember(_Record(request))

    def remember(self, record: _Record) -> None:
        with _saving_in(self.snapshot.parent):
            replace_file(self._record, msgspec.json.encode(record))

    def _set_aside(self) -> None:
        stale = [path for path in snapshot_paths(self.snapshot) if path.exists()]
        if not stale:
            return
        for number in itertools.count(1):
            archive = self.snapshot.parent / _SUPERSEDED / str(number)
            if not any(os.path.lexists(archive / p.name) for p in snapshot_paths(self.snapshot)):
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
