"""Lines of styled text, and the paragraphs and boxes made of them.

Nothing here is parsed as markup, and whatever measures text first makes it printable.
"""

import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, set_cell_size

from onnxtop.profiler.text import printable

StyledText = tuple[str, str]
"""Some text and the name of its style, such as "accent bold".

The name is a colour role of the theme, then any of the words in `ScreenTheme`.
"""
Line = list[StyledText]
"""One line of the screen, as its pieces from left to right."""

BOX_MARGIN = 4
"""The columns that a box takes for its sides and padding."""
WIDEST_TEXT = 110
"""The greatest width of a paragraph, so that it is easy to read on a wide screen."""


def width_of(line: Line) -> int:
    return sum(cell_len(printable(text)) for text, _ in line)


def fit(text: str, width: int, *, right: bool = False) -> str:
    """Pad or cut `text` to exactly `width` cells."""
    text = printable(text)
    spare = width - cell_len(text)
    if spare < 0:
        return set_cell_size(text, width - 1) + "…" if width > 0 else ""
    return " " * spare + text if right else text + " " * spare


def fit_name(name: str, width: int) -> str:
    """Pad or cut a name to `width` cells.

    It keeps what tells names apart: a path's end, and a function's start.
    """
    name = printable(name)
    if cell_len(name) <= width or width < 8 or "<" in name:
        return fit(name, width)
    head = 0 if name.startswith("/") else width // 3 if "/" in name else width * 2 // 3
    return set_cell_size(name, head) + "…" + set_cell_size(name[::-1], width - head - 1)[::-1]


def fit_line(line: Line, width: int) -> Line:
    """Pad or cut a line to exactly `width` cells."""
    fitted: Line = []
    for text, style in line:
        text = printable(text)
        if (cells := cell_len(text)) > width:
            return [*fitted, (fit(text, width), style)]
        fitted.append((text, style))
        width -= cells
    return [*fitted, (" " * width, "text")]


def spread(left: Line, right: Line, width: int) -> Line:
    """Put `left` and `right` at the two ends of a line. `left` gives way."""
    if not right:
        return left
    return [*fit_line(left, max(width - width_of(right) - 1, 0)), (" ", "text"), *right]


def joined(parts: Iterable[Line], separator: str = " · ") -> Line:
    """The parts that are not empty as one line, with a separator between them."""
    line: Line = []
    for part in filter(None, parts):
        line += [(separator, "muted"), *part] if line else part
    return line


def first_that_fits(choices: Sequence[Line], width: int) -> Line:
    """The first line that is no wider than `width`, or else the last."""
    return next((line for line in choices if width_of(line) <= width), choices[-1])


def wrap(text: str, width: int, style: str = "text") -> list[Line]:
    """Wrap text into a paragraph. Line breaks in `text` are kept."""
    lines: list[Line] = []
    for paragraph in map(printable, text.split("\n")):
        widest = 1 if cell_len(paragraph) <= len(paragraph) else 2
        rows = textwrap.wrap(paragraph, max(width // widest, 1), break_on_hyphens=False)
        lines += [[(row, style)] for row in rows or [""]]
    return lines


def hanging(label: StyledText, text: str, width: int, style: str = "text") -> list[Line]:
    """A paragraph that is indented by the label before its first line."""
    indent = width_of([label])
    lines = wrap(text, width - indent, style)
    return [[(" " * indent, "text") if y else label, *line] for y, line in enumerate(lines)]


def section(heading: str, width: int) -> list[Line]:
    """The start of a section: an empty line, then its heading on a rule."""
    return [[], [(f"{heading} ", "text bold"), ("─" * (width - cell_len(heading) - 1), "border")]]


def centred(lines: Sequence[Line], width: int, height: int) -> list[Line]:
    above: list[Line] = [[]] * max((height - len(lines)) // 2, 0)
    return above + [[(" " * ((width - width_of(line)) // 2), "text"), *line] for line in lines]


def box(
    body: Sequence[Line],
    width: int,
    height: int,
    *,
    title: Line,
    corner: Line | None = None,
    footnote: Line | None = None,
    style: str = "border",
    thumb: range = range(0),
) -> list[Line]:
    """Frame `body`. `corner` and `footnote` sit in the top and bottom edges, at the right."""
    inner = max(width - BOX_MARGIN, 0)
    lines = [_edge("╭╮", title, corner or [], width, style)]
    for y in range(height - 2):
        side = (" ┃", "muted") if y in thumb else (" │", style)
        lines.append([("│ ", style), *fit_line(body[y] if y < len(body) else [], inner), side])
    return [*lines, _edge("╰╯", [], footnote or [], width, style)]


def phase_title(name: str, phase: str | None) -> Line:
    """The title of a box that shows one phase at a time, if there are phases."""
    return joined([[(name, "text bold")], [(phase, "accent bold")] if phase else []])


def message_box(
    title: str, message: str, width: int, height: int, phase: str | None = None
) -> list[Line]:
    """A box that has nothing to show, and says why."""
    inner = width - BOX_MARGIN
    body = centred(wrap(message, min(inner, WIDEST_TEXT), "muted"), inner, height - 2)
    return box(body, width, height, title=phase_title(title, phase))


def scroll_thumb(top: int, shown: int, total: int) -> range:
    """The rows of a box's side that show which part of `total` lines is in view."""
    if total <= shown or shown <= 0:
        return range(0)
    length = max(shown * shown // total, 1)
    start = round(top / (total - shown) * (shown - length))
    return range(start, start + length)


def _edge(corners: str, left: Line, right: Line, width: int, style: str) -> Line:
    room = max(width - BOX_MARGIN, 0)
    if width_of(left) + width_of(right) + (3 if left else 0) > room:
        left, right = fit_line(left or right, min(width_of(left or right), room)), []
    left, right = ([(" ", style), *part, (" ", style)] if part else [] for part in (left, right))
    rule = "─" * (width - 2 - width_of(left) - width_of(right))
    return [(corners[0], style), *left, (rule, style), *right, (corners[1], style)]
