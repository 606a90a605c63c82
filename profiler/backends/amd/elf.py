"""What a shared library needs, read from its file without loading it."""

import mmap
import struct
from pathlib import Path
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # 64-bit, little-endian
_HEADER = struct.Struct("<40xQ10xHH")  # where the section headers are, their size and count
_SECTION = struct.Struct("<4xI16xQQI")  # type, offset, size, linked section
_DYNAMIC_ENTRY = struct.Struct("<qQ")
_DYNAMIC_SECTION = 6
_NEEDED, _RPATH, _RUNPATH = 1, 15, 29


class Needs(NamedTuple):
    """The libraries that a shared library links."""

    libraries: tuple[str, ...] = ()
    folders: tuple[Path, ...] = ()
    """Where it was built to look for them."""


def read_needs(library: Path) -> Needs:
    """Read what a library links.

    That is nothing for any other file: loading it will say what is wrong.
    """
    try:
        with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as image:
            entries = _dynamic_strings(image) if image[: len(_MAGIC)] == _MAGIC else []
    except (OSError, ValueError, IndexError, OverflowError, struct.error):
        return Needs()
    paths = ":".join(text for tag, text in entries if tag != _NEEDED)
    paths = paths.replace("${ORIGIN}", "$ORIGIN").replace("$ORIGIN", str(library.parent))
    return Needs(
        tuple(text for tag, text in entries if tag == _NEEDED),
        tuple(Path(path) for path in paths.split(":") if path),
    )


def _dynamic_strings(image: mmap.mmap) -> list[tuple[int, str]]:
    table, stride, count = _HEADER.unpack_from(image)
    sections = [_SECTION.unpack_from(image, table + index * stride) for index in range(count)]
    entries = []
    for kind, offset, size, link in sections:
        if kind != _DYNAMIC_SECTION:
            continue
        strings = sections[link][1]
        for tag, value in _DYNAMIC_ENTRY.iter_unpack(image[offset : offset + size]):
            if tag in (_NEEDED, _RPATH, _RUNPATH):
                start = strings + value
                entries.append((tag, image[start : image.find(b"\0", start)].decode()))
    return entries
