"""The CSV file of `--record`: a row for each entry and phase, appended as it comes."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.entries import FACTS, PHASE_FIGURES, RUN_FIGURES, Entry
from onnxtop.profiler.text import decode_text, printable

_KEY = ("time", "source", "phase")
COLUMNS = (*_KEY, "state", *PHASE_FIGURES, *RUN_FIGURES, "throttling", "events", *FACTS)

_HEADER_BYTES = 4096
_DIGITS = 6


class RecordFile:
    """Appends rows with no buffer of its own, so a kill loses none that was written."""

    def __init__(self, path: Path) -> None:
        """Open or create the file. Raises `InputError` if rows cannot be added to it."""
        self._path = path
        self._columns: Sequence[str] = COLUMNS
        try:
            if path.exists() and not path.is_file():
                raise InputError(f"cannot record to {path}: it is not a regular file")
            self._file = path.open("a+b", buffering=0)
            try:
                self._take_header()
            except BaseException:
                self.close()
                raise
        except OSError as error:
            raise self._explained(error) from None

    def add(self, moment: float, entries: Sequence[Entry]) -> None:
        """Raises `InputError` if the rows are lost. Later ones may still be written."""
        when = datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
        rows = (row | {"time": when} for entry in entries for row in _rows(entry))
        try:
            self._append([row.get(column, "") for column in self._columns] for row in rows)
        except OSError as error:
            raise self._explained(error) from None

    def close(self) -> None:
        self._file.close()

    def _take_header(self) -> None:
        """Write the header, or else keep to the file's own, which another release may have made."""
        if not (start := os.pread(self._file.fileno(), _HEADER_BYTES, 0)):
            self._append([COLUMNS])
            return
        header = decode_text(start).partition("\n")[0]
        self._columns = next(csv.reader([header]))
        if b"\0" in start or not set(_KEY) <= set(self._columns):
            raise InputError(
                f"cannot record to {self._path}: it holds something other than a record, "
                f"whose first line is {','.join(_KEY)},... in UTF-8. Name another file"
            )

    def _append(self, rows: Iterable[Sequence[str]]) -> None:
        text = io.StringIO()
        descriptor = self._file.fileno()
        size = os.fstat(descriptor).st_size
        if size and os.pread(descriptor, 1, size - 1) != b"\n":
            text.write("\n")  # a full disk or a crash has cut the last row short
        csv.writer(text, lineterminator="\n").writerows(rows)
        data = text.getvalue().encode()
        while data:
            data = data[self._file.write(data) :]

    def _explained(self, error: OSError) -> InputError:
        return InputError(f"cannot record to {self._path}: {error.strerror}")


def _rows(entry: Entry) -> Iterator[dict[str, str]]:
    if entry.state == "finished" and not entry.events:
        return  # its last row has been written
    words = {
        **entry.facts,
        "source": entry.source,
        "state": entry.state,
        "throttling": " ".join(entry.throttling),
        "events": ". ".join(map(str, entry.events)),
    }
    shared = {column: _as_text(text) for column, text in words.items()}
    shared["batch"] = entry.facts.get("batch", "")
    for phase, own in entry.phases.items():
        figures = {**entry.figures, **own}
        yield shared | {"phase": _as_text(phase)} | {k: _number(v) for k, v in figures.items()}


def _as_text(name: str) -> str:
    """A cell that a spreadsheet will not take for a formula, a number or a date."""
    name = printable(name)
    return f"'{name}" if name and not name[0].isalpha() else name


def _number(value: float) -> str:
    return str(value) if isinstance(value, int) else str(round(value, _DIGITS))
