import re

from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from textual._compositor import ChopsUpdate
from textual.strip import Strip

from onnxtop.tui.terminal.changed_text import ChangedText

CONSOLE = Console(color_system="standard", force_terminal=True)
WIDTH = 8
STYLES = [None, *map(Style.parse, ("red on blue", "green on blue", "bold red on white", "reverse"))]
CELLS = st.lists(
    st.tuples(st.sampled_from(["ab", "cd", "模"]), st.sampled_from(STYLES)), min_size=4, max_size=4
)


def update(cells, cut=0):
    strip = Strip([Segment(text, style) for text, style in cells])
    chops = {0: strip.crop(0, cut), cut: strip.crop(cut, WIDTH)}
    return ChopsUpdate([chops], [(0, 0, WIDTH)], [[*list(chops)[1:], WIDTH]])


def play(output, row):
    """A terminal of one row, which knows moves and the sixteen colours."""
    x, pen = 0, {}
    for column, codes, character in re.findall(r"\x1b\[1;(\d+)H|\x1b\[([\d;]+)m|(.)", output):
        if column:
            x = int(column) - 1
        for code in map(int, filter(None, codes.split(";"))):
            pen = pen | {code // 10 if code >= 30 else -code: code} if code else {}
        if character:
            cells = [character, ""] if character == "模" else [character]
            row[x : x + len(cells)] = [(cell, pen) for cell in cells]
            x += len(cells)
    return row


@given(st.lists(st.tuples(CELLS, st.sampled_from([0, 2, 4])), max_size=8))
def test_the_terminal_ends_up_as_with_whole_lines(frames):
    changed_text, row = ChangedText(), [None] * WIDTH
    for cells, cut in frames:
        play(changed_text.only_changes(update(cells, cut)).render_segments(CONSOLE), row)
        assert row == play(update(cells, cut).render_segments(CONSOLE), [None] * WIDTH)


def test_only_what_changed_is_sent():
    changed_text, red = ChangedText(), STYLES[1]
    before = [("ab", red), ("cd", None), ("ef", red), ("gh", red)]
    changed_text.only_changes(update(before)).render_segments(CONSOLE)
    after = update([*before[:2], ("XY", red), before[3]])
    assert (
        changed_text.only_changes(after).render_segments(CONSOLE) == "\x1b[1;5H\x1b[31;44mXY\x1b[0m"
    )
    changed_text.forget()
    assert "cd" in changed_text.only_changes(after).render_segments(CONSOLE)
