"""Sending the terminal only the text that changed.

Textual resends a changed line from its widget's left edge, with every colour spelled out. With
a table of live figures that is several times the bytes, which a slow SSH link feels.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rich.color import ColorSystem
from rich.console import COLOR_SYSTEMS, Console
from rich.style import Style
from textual._compositor import ChopsUpdate
from textual.strip import Strip


class _Pen(NamedTuple):
    """A style, as the parameters of an SGR escape sequence."""

    attributes: str = ""
    ink: str = ""
    paper: str = ""


class _Piece(NamedTuple):
    """A stretch of a row in one style."""

    start: int
    end: int
    text: str
    pen: _Pen


class ChangedText:
    """Remembers what the terminal shows, row by row, so that updates can leave that out."""

    def __init__(self) -> None:
        self._rows: dict[int, set[_Piece]] = {}

    def forget(self) -> None:
        self._rows.clear()

    def only_changes(self, update: ChopsUpdate) -> ChopsUpdate:
        """The same update, made to write only the text that the terminal does not show yet."""
        return _ChangesOnlyUpdate(update, self._rows)


class _ChangesOnlyUpdate(ChopsUpdate):
    def __init__(self, update: ChopsUpdate, rows: dict[int, set[_Piece]]) -> None:
        super().__init__(update.chops, update.spans, update.chop_ends)
        self._rows = rows

    def render_segments(self, console: Console) -> str:
        colors = COLOR_SYSTEMS[console.color_system or "truecolor"]
        parts, held = [], _Pen()
        for y in sorted({y for y, _, _ in self.spans}):
            cursor = None
            for piece in self._changes(y, colors):
                if piece.start != cursor:
                    parts.append(f"\x1b[{y + 1};{piece.start + 1}H")
                parts += [_pen_change(held, piece.pen), piece.text]
                cursor, held = piece.end, piece.pen
        return "".join(parts) + "\x1b[0m"

    def _changes(self, y: int, colors: ColorSystem) -> Iterator[_Piece]:
        for start, strip in self.chops[y].items():
            pieces, end = [], start
            for segment in strip or ():
                x, end = end, end + segment.cell_length
                pieces.append(_Piece(x, end, segment.text, _pen(segment.style, colors)))
            known = self._rows.get(y, set())
            yield from (piece for piece in pieces if piece not in known)
            beside = {piece for piece in known if piece.end <= start or piece.start >= end}
            self._rows[y] = beside.union(pieces)


@lru_cache(maxsize=1024)
def _pen(style: Style | None, colors: ColorSystem) -> _Pen:
    style = style or Style.null()
    parts = (style.without_color, Style(color=style.color), Style(bgcolor=style.bgcolor))
    return _Pen(*(Strip.render_ansi(part, colors) for part in parts))


def _pen_change(held: _Pen, pen: _Pen) -> str:
    """The escape sequence that goes from one pen to another."""
    if pen == held:
        return ""
    if pen.attributes == held.attributes and pen.ink and pen.paper:
        codes = [new for new, old in zip(pen, held, strict=True) if new != old]
    else:
        codes = ["0", *filter(None, pen)]
    return f"\x1b[{';'.join(codes)}m"
