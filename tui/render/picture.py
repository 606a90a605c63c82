"""The screen as an SVG picture that needs no download and lines up in any viewer.

Words are placed on their cells, and blocks, dots and rules are shapes, so no font can shift them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape

from rich.cells import split_graphemes
from rich.segment import Segment
from rich.style import Style
from rich.terminal_theme import MONOKAI

from onnxtop.tui.render.charts import BRAILLE_BLANK, BRAILLE_DOTS, LEVELS

_WIDTH, _HEIGHT, _BASELINE, _MARGIN = 10, 20, 15, 12
_FONTS = "'Fira Code', 'DejaVu Sans Mono', Menlo, Consolas, monospace"
# Paths from the top left corner of a cell.
_FILLED = {
    "━": "m0 7h10v6h-10z",
    "╸": "m0 7h5v6h-5z",
    "┃": "m3.5 0h3v20h-3z",
    "․": "m4.25 16h1.5v1.5h-1.5z",
    **{block: f"m0 20h10v-{2.5 * n}h-10z" for n, block in enumerate(LEVELS) if n},
}
_STROKED = {
    "─": "m0 10h10",
    "│": "m5 0v20",
    "╭": "m5 20v-5q0-5 5-5",
    "╮": "m5 20v-5q0-5-5-5",
    "╰": "m5 0v5q0 5 5 5",
    "╯": "m5 0v5q0 5-5 5",
    "┤": "m5 0v20m0-10h-5",
    "┬": "m0 10h10m-5 0v6",
}


@dataclass
class _Word:
    """An unbroken stretch of glyphs in one style."""

    x: int
    y: int
    paint: str
    text: str = ""
    width: int = 0

    def element(self) -> str:
        place = f'x="{self.x}" y="{self.y + _BASELINE}" textLength="{self.width}"'
        return f"<text {place} {self.paint}>{escape(self.text)}</text>"


def screen_svg(lines: Sequence[Iterable[Segment]], columns: int, base: Style) -> str:
    """Draw a screen's lines as SVG. `base` has the colours of plain text."""
    backgrounds: defaultdict[str, str] = defaultdict(str)
    shapes: defaultdict[str, str] = defaultdict(str)
    words: list[_Word] = []
    for row, line in enumerate(lines):
        x, y = 0, row * _HEIGHT
        for segment in line:
            style = base + segment.style
            ink, paper = _colors(style)
            if paper != _colors(base)[1]:
                width = segment.cell_length * _WIDTH
                backgrounds[paper] += f"M{x} {y}h{width}v{_HEIGHT}h-{width}z"
            for glyph, cells in _glyphs(segment.text):
                if glyph in _STROKED:
                    shapes[f'stroke="{ink}" fill="none"'] += f"M{x} {y}{_STROKED[glyph]}"
                elif paths := _filled(glyph):
                    shapes[f'fill="{ink}"'] += "".join(f"M{x} {y}{path}" for path in paths)
                elif not glyph.isspace():
                    paint = f'fill="{ink}"' + (' font-weight="bold"' if style.bold else "")
                    _add_glyph(words, _Word(x, y, paint, glyph, cells * _WIDTH))
                x += cells * _WIDTH
    width, height = columns * _WIDTH + 2 * _MARGIN, len(lines) * _HEIGHT + 2 * _MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">',
            f'<rect width="{width}" height="{height}" rx="10" fill="{_colors(base)[1]}"/>',
            f'<g transform="translate({_MARGIN} {_MARGIN})" font-family="{_FONTS}"'
            ' font-size="16.25" style="font-variant-ligatures:none">',
            *(f'<path fill="{paper}" d="{path}"/>' for paper, path in backgrounds.items()),
            *(f'<path {paint} d="{path}"/>' for paint, path in shapes.items()),
            *(word.element() for word in words),
            "</g></svg>\n",
        ]
    )


def _glyphs(text: str) -> Iterator[tuple[str, int]]:
    return ((text[start:end], cells) for start, end, cells in split_graphemes(text)[0])


def _filled(glyph: str) -> list[str]:
    if glyph in _FILLED:
        return [_FILLED[glyph]]
    dots = ord(glyph[0]) - BRAILLE_BLANK
    return [
        f"m{1 + 5 * column} {1 + 5 * row}h3v3h-3z"
        for row, pair in enumerate(BRAILLE_DOTS)
        for column, dot in enumerate(pair)
        if 0 < dots <= 0xFF and dots & dot
    ]


def _add_glyph(words: list[_Word], glyph: _Word) -> None:
    """Add a glyph to the last word if it continues that word, or else start a new one."""
    last = words[-1] if words else None
    if last and (last.x + last.width, last.y, last.paint) == (glyph.x, glyph.y, glyph.paint):
        last.text += glyph.text
        last.width += glyph.width
    else:
        words.append(glyph)


def _colors(style: Style) -> tuple[str, str]:
    """A style's ink and paper.

    The terminal's own colours are not known, so a common set stands in.
    """
    assert style.color
    assert style.bgcolor
    ink = style.color.get_truecolor(MONOKAI).hex
    paper = style.bgcolor.get_truecolor(MONOKAI, foreground=False).hex
    return (paper, ink) if style.reverse else (ink, paper)
