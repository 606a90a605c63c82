"""Reading a TOML file that a user wrote: a suite or a theme."""

import re
import tomllib
from pathlib import Path
from typing import Any

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.files import read_within
from onnxtop.profiler.text import decode_text, is_binary

# The parser spends a kilobyte on each table, and on a dotted key the square of its length.
MAX_KEY_PARTS = 8
MAX_TABLES = 20_000

_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]++|\\.?|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.?)*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*+",
    re.DOTALL,
)
_LONG_KEY = re.compile(rf"(?:\.[\w \t-]*+){{{MAX_KEY_PARTS}}}")


def read_toml(path: Path, max_bytes: int) -> dict[str, Any]:
    """The file's table. Raises `InputError`, whose message does not name the file."""
    try:
        text = decode_text(read_within(path, max_bytes))
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None
    try:
        _refuse_costly(_STRING_OR_COMMENT.sub("", text))
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        if is_binary(text):
            raise InputError("it is not a text file") from None
        # Quoting the line shows what an editor does not, such as a no-break space.
        place = re.search(r"at line (\d+), column \d+\)$", str(error))
        line = text.split("\n")[int(place[1]) - 1] if place else ""
        raise InputError(f"not valid TOML: {error}" + (line and f": {line[:100]!a}")) from None


def _refuse_costly(syntax: str) -> None:
    """Check a file's text, less its strings and comments."""
    if _LONG_KEY.search(syntax):
        raise InputError(f"it has a dotted key of more than {MAX_KEY_PARTS} parts")
    if sum(map(syntax.count, ".[{")) > MAX_TABLES:
        raise InputError(f"it has more than {MAX_TABLES:,} tables, arrays and dots")
