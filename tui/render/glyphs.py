"""What a terminal can draw. Panes always draw in Unicode; a filter swaps what would not show."""

import os
import sys
from functools import lru_cache
from typing import Literal

from rich.cells import cell_len
from rich.segment import Segment
from textual.color import Color
from textual.filter import LineFilter

Glyphs = Literal["unicode", "console", "ascii"]
"""The characters that a terminal can draw: all, those of the Linux console, or only ASCII."""

# Each group of characters, and what stands in for it on the Linux console and in ASCII.
_STAND_INS = (
    ("╭╮╰╯─│┃┤┬", "┌┐└┘─│█┤┬", "++++-|#++"),
    ("━╸", "■■", "##"),
    ("▁▂▃▄▅▆▇█", "__░░▒▒██", "_.-:=+*#"),
    ("⣀⣤⣶⣿", "_░▒▒", "_.::"),
    ("⠤⠶⠒⠛⠉", ".-''^", ".-''^"),
    ("▸▾›←↑→↓", ">v><^>v", ">v><^>v"),
    ("✓✗", "√!", "*!"),
    ("·․…×µ°●", "·.~xµ°*", "-.~xu *"),
)
_BRAILLE = range(0x2801, 0x2900)


def detect_glyphs() -> Glyphs:
    """Tell which characters the terminal can draw.

    It goes by the locale's name: over SSH that describes the terminal even if not installed.
    """
    names = [os.environ.get(variable) for variable in ("LC_ALL", "LC_CTYPE", "LANG")]
    if sys.flags.utf8_mode and names[1] == "C.UTF-8":
        del names[1]  # Python put it there, in place of the C locale
    name = next(filter(None, names), "UTF-8")
    if "utf8" not in name.lower().replace("-", ""):
        return "ascii"
    return "console" if os.environ.get("TERM", "").startswith("linux") else "unicode"


class GlyphFilter(LineFilter):
    """Replaces characters cell for cell, in every widget of every screen."""

    def __init__(self, glyphs: Glyphs) -> None:
        super().__init__(enabled=glyphs != "unicode")
        self._glyphs = glyphs

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            Segment("".join(_stand_in(c, self._glyphs) for c in segment.text), segment.style)
            if not segment.text.isascii()
            else segment
            for segment in segments
        ]


@lru_cache(maxsize=1024)
def _stand_in(character: str, glyphs: Glyphs) -> str:
    for originals, on_console, in_ascii in _STAND_INS:
        if character in originals:
            return (in_ascii if glyphs == "ascii" else on_console)[originals.index(character)]
    if ord(character) in _BRAILLE:
        return "."
    drawable = character.encode("ascii" if glyphs == "ascii" else "cp437", errors="ignore")
    return character if drawable else "?" * cell_len(character)
