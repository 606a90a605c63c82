"""Other people's text: reading it from bytes, and making it safe to show."""

import difflib
import json
from collections.abc import Iterable

from onnxtop.profiler.errors import InputError

_LISTED_NAMES = 12


def decode_text(data: bytes) -> str:
    """UTF-8, 16 or 32 as text, with `\\n` for each line end. Any other byte becomes U+FFFD."""
    text = data.decode(json.detect_encoding(data), errors="replace").rstrip("\0\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def is_binary(text: str) -> bool:
    """Whether a file that could not be parsed was no text at all, which is the better message."""
    start = text[:4096]
    return "\0" in start or ("\ufffd" in start and sum(map(str.isascii, start)) < len(start) / 2)


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot drive the terminal or break a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def printable_lines(text: str) -> str:
    """Like `printable`, for a message whose line breaks are meant."""
    return "\n".join(printable(line) for line in text.split("\n"))


def require_utf8(*names: str) -> None:
    """Raise `InputError` for a name that is not UTF-8, since ONNX Runtime would refuse it."""
    for name in names:
        try:
            name.encode()
        except UnicodeEncodeError:
            raise InputError(
                f"{printable(name)} is not UTF-8, which ONNX Runtime needs: rename or link it"
            ) from None


def unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that there is no such `kind`, and list those that there are, the nearest first."""
    names = list(known)
    if not names:
        return f"no {kind} is named {name!r}; there are none"
    nearest = difflib.get_close_matches(name, names, n=1)
    names = nearest + [other for other in names if other not in nearest]
    listed = ", ".join(map(repr, names[:_LISTED_NAMES]))
    more = f" and {len(names) - _LISTED_NAMES} more" if len(names) > _LISTED_NAMES else ""
    return f"no {kind} is named {name!r}; choose from {listed}{more}"
