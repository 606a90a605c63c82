"""Which old report goes with which new one: two files, or two folders paired by file name."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.opening import Note, Opened, read_reports
from onnxtop.profiler.formats.other_profilers import OtherFormatError
from onnxtop.profiler.formats.report.conditions import caveats
from onnxtop.profiler.formats.snapshot.writing import snapshot_paths
from onnxtop.profiler.frame import Frame

# A file named like this is a result even when it holds no report: its run will have crashed.
_RESULT_SUFFIXES = (".txt", ".log", ".out", ".json")


class Pair(NamedTuple):
    """The old and the new run of one test. A side that is missing or unreadable is None."""

    test: str
    old: Frame | None
    new: Frame | None
    problems: tuple[str, ...]
    """Why a side is None, and whatever else the reader should be warned of."""


def read_pairs(old: Path, new: Path, note: Note) -> Iterator[Pair]:
    """Pair the reports of two files, or of two folders.

    Pairs are read one at a time, since a folder of large snapshots may not fit in memory.
    """
    old_files, new_files = _listing(old, note), _listing(new, note)
    if old_files is None and new_files is None:
        problems: list[str] = []
        before, after = (read_reports(path, problems.append) for path in (old, new))
        yield from _in_order(_test_name(new), before, after, problems)
    elif old_files is None or new_files is None:
        raise InputError(
            f"compare two files or two folders; only one of {old} and {new} is a folder"
        )
    else:
        found = False
        for test in sorted(old_files.keys() | new_files.keys()):
            for pair in _folder_pairs(test, old_files.get(test), new_files.get(test), note):
                found = True
                yield pair
        if not found:
            raise InputError(f"neither {old} nor {new} holds a report")


def _listing(folder: Path, note: Note) -> dict[str, Path] | None:
    """The file of each test. None if this is no folder."""
    try:
        paths = [each for each in folder.iterdir() if each.name[0] != "." and each.is_file()]
    except NotADirectoryError:
        return None
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None
    files: dict[str, Path] = {}
    for path in sorted(paths, key=_preference):
        chosen = files.setdefault(_test_name(path), path)
        if path not in (chosen, snapshot_paths(chosen)[1]):
            note(f"{path} is passed over for {chosen.name}")
    return files


def _preference(path: Path) -> tuple[int, str]:
    """A sort key for the files of one test, which puts the likeliest result first."""
    return (*_RESULT_SUFFIXES, path.suffix).index(path.suffix), path.name


def _test_name(path: Path) -> str:
    return snapshot_paths(path)[1].stem


def _folder_pairs(test: str, old: Path | None, new: Path | None, note: Note) -> Iterator[Pair]:
    problems: list[str] = []
    sides: list[list[Opened]] = []
    other_formats = 0
    for side, path in (("old", old), ("new", new)):
        try:
            if path is None:
                raise InputError(f"the {side} folder has no such file")
            sides.append(read_reports(path, problems.append))
        except InputError as error:
            problems.append(str(error))
            sides.append([])
            other_formats += isinstance(error, OtherFormatError)
    paths = [path for path in (old, new) if path]
    if any(sides) or sum(path.suffix in _RESULT_SUFFIXES for path in paths) > other_formats:
        yield from _in_order(test, sides[0], sides[1], problems)
    else:
        note(f"{paths[0].name} is passed over: it holds no report")


def _in_order(
    test: str, old: Sequence[Opened], new: Sequence[Opened], problems: Sequence[str]
) -> Iterator[Pair]:
    """Pair the reports of two files by position: the first with the first, and so on."""
    pairs = list(zip_longest(old, new)) or [(None, None)]
    for number, (before, after) in enumerate(pairs, start=1):
        causes = list(problems)
        if old and new and not (before and after):
            causes.append(f"the files hold {len(old)} and {len(new)} reports")
        if before and after and not (before.is_snapshot and after.is_snapshot):
            causes += caveats(before.report, after.report)
            causes += _fast_math_warning("old", before, after)
            causes += _fast_math_warning("new", after, before)
        name = test if len(pairs) == 1 else f"{test} ({number})"
        yield Pair(name, before and before.frame, after and after.frame, tuple(causes))


def _fast_math_warning(side: str, drivers: Opened, ours: Opened) -> Iterator[str]:
    if drivers.may_use_fast_math and ours.report.details:
        yield (
            f"the {side} report may have used fast math, which is migraphx-driver's default "
            "and off in ONNX Runtime: run the driver with --disable-fast-math"
        )
