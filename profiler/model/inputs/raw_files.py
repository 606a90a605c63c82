"""Telling a text file from a file of raw numbers, whose bytes may happen to be printable."""

import codecs
import re
from pathlib import Path
from typing import Any

import numpy as np

from onnxtop.profiler.text import decode_text, is_binary

_JUDGED_BYTES = 64 << 10
_TEXT_SUFFIXES = (".csv", ".json", ".tsv", ".txt")
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_SEPARATORS = re.compile(r"""[\s,;|"'\[\](){}]+""")
_NUMBER = re.compile(r"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:e[-+]?\d++)?|nan|inf)|true|false", re.I)
# As the highest byte of a float32, white space makes it below 1e-18 and a small letter above 1e20.
_NO_EXPONENT = re.compile(rb"[\sa-z]")


def is_text(path: Path, content: bytes, dtype: np.dtype[Any]) -> bool:
    """Whether a file that is given for an input of this type is text.

    Being printable is not enough: 0.7 as a float32 is `333?`, and a model may take text as bytes.
    """
    start = content[:_JUDGED_BYTES]
    text, is_marked = decode_text(start), start.startswith(_MARKS)
    says_so = is_marked or path.suffix.lower() in _TEXT_SUFFIXES
    if not (is_marked or (says_so and text.isascii())):
        text = start.decode(errors="replace")  # zero bytes are then small numbers, and not UTF-16
    if not text or is_binary(text) or not "".join(text.split()).isprintable():
        return False
    numbers = _numbers_spelt(text, is_cut=len(start) < len(content))
    if numbers > (0 if says_so or dtype.itemsize > 2 else 1):  # 0.45 as a float16 is `37`
        return True
    if dtype.itemsize == 1:
        return False
    highest_bytes = start[dtype.itemsize - 1 :: dtype.itemsize]
    return says_so or ("\ufffd" not in text and _NO_EXPONENT.search(highest_bytes) is not None)


def _numbers_spelt(text: str, *, is_cut: bool) -> int:
    """How many numbers the text spells. It is 0 if the text holds anything else."""
    words = list(filter(None, _SEPARATORS.split(text)[: -1 if is_cut else None]))
    return len(words) if all(map(_NUMBER.fullmatch, words)) else 0
