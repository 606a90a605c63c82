"""Bytes to text, for files that editors, Windows shells and pastes have been through."""

import codecs

from onnxtop.profiler.errors import InputError

_MARKS = (  # UTF-32's little-endian mark starts with UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SNIFFED_BYTES = 4096


def decode_text(data: bytes, name: str) -> str:
    """UTF-8, UTF-16 or Windows-1252, with `\\n` for each line end. Refuses a binary file."""
    text = _decoded(data).removeprefix("\ufeff").rstrip("\0\x1a")
    if text.count("\0", 0, _SNIFFED_BYTES) > 8:
        raise InputError(f"{name} is not a text file")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _decoded(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return data.decode(encoding, errors="replace")
    start = data[:_SNIFFED_BYTES]
    for high_bytes, encoding in ((start[1::2], "utf-16-le"), (start[::2], "utf-16-be")):
        if high_bytes.count(0) > 0.75 * len(high_bytes):
            return data.decode(encoding, errors="replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        lenient = data.decode(errors="replace")
    # One stray byte in a log does not make the rest of it Windows text.
    is_utf8 = len(lenient) < len(data) - 1
    return lenient if is_utf8 else data.decode("cp1252", errors="replace")
