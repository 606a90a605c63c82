"""Opening a file of reports: a snapshot by either file, anyone's text, or a runtime's profile."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from onnxtop.profiler.backends.registry import BACKENDS
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.json_files import JSON_START, decode_json
from onnxtop.profiler.formats.other_profilers import refuse_if_known
from onnxtop.profiler.formats.report.details import HEADING
from onnxtop.profiler.formats.report.dialect import Report, report_text
from onnxtop.profiler.formats.report.frames import frame_of_report
from onnxtop.profiler.formats.report.parsing import disables_fast_math, parse_reports
from onnxtop.profiler.formats.report.pasted import MAX_LINES, REPORT_ANNOUNCED, TooManyLinesError
from onnxtop.profiler.formats.snapshot.reading import Stored
from onnxtop.profiler.formats.snapshot.writing import snapshot_paths
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.text import decode_text, is_binary
from onnxtop.profiler.units import counted

MIB = 2**20
MAX_JSON_BYTES = 256 * MIB
MAX_TEXT_BYTES = 32 * MIB

_MOST_QUOTED = 8  # the lines of a whole footer

Note = Callable[[str], None]
"""A callback that passes a remark on to the user."""


class Opened(NamedTuple):
    """One report of a file, with its frame."""

    report: Report
    frame: Frame
    is_snapshot: bool
    """Whether the report was made from the frame, and not the frame from the report's figures."""
    may_use_fast_math: bool = False
    """Whether it is the driver's, and no command in its log has turned fast math off."""


def _ignore(note: str) -> None:
    pass


def read_frames(path: Path, note: Note = _ignore) -> list[Frame]:
    """One frame for each report in the file. Raises `InputError` if there is none."""
    return [each.frame for each in read_reports(path, note)]


def read_reports(path: Path, note: Note = _ignore) -> list[Opened]:
    """Each report in the file, with its frame. Raises `InputError` if there is none.

    `note` is told of what had to be left out.
    """
    text = _read_text(path)
    json_path = snapshot_paths(path)[1]
    try:
        if HEADING in text and json_path != path and json_path.is_file():
            return _snapshot_of(text, json_path, note)
    except (InputError, OSError) as error:
        note(f"only the text of {path} is read: {error}")
    return _open(text, str(path), note)


def read_listing(path: Path) -> Sequence[str] | None:
    """The lines of a program that a compiler saved. None if the file is not named as one."""
    backends = (each for each in BACKENDS if each.program_suffix == path.suffix.lower())
    return next((backend.read_program(path).listing() for backend in backends), None)


def read_stream(stream: BinaryIO, name: str, note: Note = _ignore) -> list[Opened]:
    """Each report in a stream, with its frame. `name` is what messages call the stream."""
    with _reading(name):
        text = _stream_text(stream, name)
    return _open(text, name, note)


def _snapshot_of(text: str, json_path: Path, note: Note) -> list[Opened]:
    """Open the JSON file beside a snapshot's text.

    It stands for the text only if it says the same, since either may have been replaced.
    """
    opened = _open(_read_text(json_path), str(json_path), note)
    dialects = (report_text(opened[0].report, units_in_labels=each) for each in (False, True))
    if len(opened) > 1 or not any(each.split() == text.split() for each in dialects):
        raise InputError(f"it differs from {json_path}")
    return opened


def _read_text(path: Path) -> str:
    with _reading(str(path)), path.open("rb") as stream:
        return _stream_text(stream, str(path))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Turn a failure to read into an `InputError` that names what was being read."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    except MemoryError:
        raise InputError(f"cannot read {name}: it does not fit in memory") from None


def _stream_text(stream: BinaryIO, name: str) -> str:
    data = stream.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        if not JSON_START.match(start := decode_text(data[:4096])):
            refuse_if_known(start, name)
            if is_binary(start):
                raise InputError(f"{name} is not a text file")
            raise InputError(
                f"{name} is over the limit of {MAX_TEXT_BYTES // MIB} MiB for a report"
            )
        data += stream.read(MAX_JSON_BYTES - MAX_TEXT_BYTES)
        if len(data) > MAX_JSON_BYTES:
            limit = f"{MAX_JSON_BYTES // MIB} MiB"
            raise InputError(f"{name} is over the limit of {limit} for JSON")
    return decode_text(data)


def _open(text: str, name: str, note: Note) -> list[Opened]:
    if not text or text.isspace():
        raise InputError(f"{name} is empty")
    with _reading(name):
        if JSON_START.match(text):
            found = decode_json(text, name, note)
        else:
            found = [Stored(report, None) for report in _parse(text, name, note)]
        fast_math = not disables_fast_math(text)
        opened = [
            Opened(
                report,
                frame or frame_of_report(report),
                is_snapshot=frame is not None,
                may_use_fast_math=fast_math and frame is None and not report.details,
            )
            for report, frame in found
        ]
    if not opened:
        refuse_if_known(text, name)
        raise InputError(f"{name} holds no report: {_why_no_report(text)}")
    return opened


def _parse(text: str, name: str, note: Note) -> list[Report]:
    damaged: list[str] = []
    try:
        reports = parse_reports(text, damaged.append)
    except TooManyLinesError:
        raise InputError(f"{name} is over the limit of {MAX_LINES:,} lines for a report") from None
    for line in damaged[:_MOST_QUOTED]:
        note(f"{name}: a figure is cut off or unreadable, and is left out: {_ends(line)!r}")
    if more := len(damaged[_MOST_QUOTED:]):
        note(f"{name}: figures are left out of {counted(more, 'more line')}")
    return reports


def _ends(line: str) -> str:
    """A line without its middle, if it is long. An instruction has its time at the end."""
    return line if len(line) <= 120 else f"{line[:40]}...{line[-60:]}"


def _why_no_report(text: str) -> str:
    if is_binary(text):
        return "it is not a text file"
    if '"format_version"' in text:
        return "it has a snapshot's JSON, but with other text before it, such as a code fence"
    _, announced, rest = text.rpartition(REPORT_ANNOUNCED)
    if not announced:
        return "it has no timed instruction, no Summary, and no whole rate or total time"
    cause = re.search(r"what\(\): *(.{1,200})", rest)
    return f"the driver stopped after '{REPORT_ANNOUNCED}'" + (
        f" with: {cause[1]}" if cause else ""
    )
