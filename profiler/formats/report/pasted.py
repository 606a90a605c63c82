"""Undoing what terminals, logs, mail and web pages do to a report, to get its lines back.

Every pattern here is bounded or anchored, so time stays linear on any input.
"""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import Literal, NamedTuple

from onnxtop.profiler.formats.report.details import HEADING, LABELS

MAX_LINES = 500_000

FOOTER_LABEL = (
    r"(?i:Batch ?size|Rate|Total ?(?:instructions ?)?time|Overhead(?: ?time)?|Percentiles)"
    r"(?: ?\([^()]{1,20}\)){0,2} ?:"
)
INSTRUCTION_START = re.compile(r"(?:[^\s@]{1,200}:)?@\d{1,9} ?=|.{1,200}? = @param:")
DETAIL_START = re.compile(rf"{HEADING}\b|(?:{'|'.join(LABELS)}): ")
SUMMARY_HEADING = "Summary:"
REPORT_ANNOUNCED = "Running performance report"

_TERMINAL_CODE = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\x07\x1b\n]{0,500}\x07|\(B)"
    r"|\^M(?=\n)"  # a pager's spelling of a carriage return
)
_ATTRIBUTES = r"(?:\s[^<>]{0,500})?/?>"
_BREAKING_TAG = re.compile(rf"(?i)<(?:br|/p|/div|/li|/tr|/?pre){_ATTRIBUTES}\n?")
_OTHER_TAG = re.compile(rf"(?i)</?(?:span|code|p|div|li|tr|td|a|b|i|em|strong|font){_ATTRIBUTES}")
_ENTITY = re.compile(r"&#?\w{1,8};")
_MARKDOWN = re.compile(r"\*\*|`|\\(?=[_\[\]<>#*{}()])")
_LOOKALIKES = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\0\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff", "")
    | dict.fromkeys("\f\x85\u2028\u2029", "\n")
    | {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}  # full-width forms
    | {"\u2192": "->", "\u2026": "..."}
)
# A byte that is not UTF-8 is most often Windows-1252's no-break space. Where an overhead's minus
# would stand it may be that code's dash, so there it stays, and the figure is left out.
_STRAY_BYTE = re.compile(r"(?<!(?:ms|.[%\d]), )\ufffd|\ufffd(?!\d)")
# A name in our own reports can hold a spelled-out break, but never one of these two labels.
_ESCAPED_REPORT = re.compile(r"(?:Rate|Total time)[^\n\\]{1,200}(?:\\r)?\\n")
_ESCAPED_BREAK = re.compile(r"""(?m)(?:\\r)?\\n|^b?["']""")  # or the quote that opens the string
# `@return` ends without a line break of its own.
_AFTER_RETURN = re.compile(r"(= @return\([^()\n]{0,2000}\))(?=\S)")

_HEADLINE_FIGURE = re.compile(r"Rate ?(?:\(inf/sec\))?: ?\d|Total time|^\W{0,9}Summary: \S")
_RUN_TOGETHER = re.compile(
    rf"(?<=\d%) (?!\d)|(?<=Summary:) |(?<={REPORT_ANNOUNCED} \.\.\.) | (?={FOOTER_LABEL})"
)
_LANDMARK = re.compile(rf"(?<![^\W\d])(?:{FOOTER_LABEL} ?[-(\d]|Summary:)|(?<=\s)(?:main:)?@\d+ = ")
_FAMILIAR_PREFIX = (
    r"(?:\s*(?:\d{4}-\d\d-\d\d[T ][\d:.,+]{5,30}Z?|\[[^\[\]]{1,80}\]:?|[>|+#*-]|//)(?= )){0,8}"
)
_PREFIX_PART = re.compile(r"(\d+)|(\s+)|(.)")
_GAP = "(?: |$)"  # an empty line has lost the space after its prefix
_LONGEST_PREFIX = 200
_MOST_PREFIXES = 4

_RECORD_START = re.compile(
    rf"{FOOTER_LABEL}|Percentiles ?\(|{SUMMARY_HEADING}|{REPORT_ANNOUNCED}|\.\.\.$"
)
_TIME = re.compile(r": ?[\d.e+-]{1,40} ?ms( ?/)?")
_GROUP_START = re.compile(r"[A-Za-z@_][\w:@]*+(?:<|$|(?<=:) \d)")
_FINISHED = re.compile(r"(?:[\d)]%|nan%|n/a|Summary:|\.\.\.)$")
_UNFINISHED = re.compile(r"(?:\(90%|, 95%|, 99%|-> n/a)$")

_Kind = Literal["instruction", "footer", "detail", "other"]


class TooManyLinesError(Exception):
    """The text has over `MAX_LINES` lines, counted after those that ran together are parted."""


class Line(NamedTuple):
    """One restored line of the text."""

    text: str
    """Its words, with single spaces between them and none at either end."""
    may_be_cut: bool
    """Whether its end may be missing.

    That is so for the last of the file, and one that ends at the column where others end too.
    """


def restore_lines(text: str) -> list[Line]:
    """The lines as the driver wrote them, among whatever else the text holds."""
    pieces = (piece for line in _plain(text).split("\n", MAX_LINES) for piece in _separated(line))
    physical = list(islice(pieces, MAX_LINES + 1))
    if len(physical) > MAX_LINES:
        raise TooManyLinesError
    return list(_unwrapped(physical, _without_prefixes(physical)))


def is_group_name(name: str) -> bool:
    """Whether this can be the whole name of a group in the Summary.

    If not, it may be the end of a longer name or of an instruction, whose start is elsewhere.
    """
    balanced = all(name.count(left) == name.count(right) for left, right in ("()", "<>", "[]"))
    return balanced and "}" not in name and re.match(r"[^\W\d]|[@_\\]", name) is not None


def _plain(text: str) -> str:
    """The text without terminal codes, HTML, Markdown and lookalike characters."""
    text = _TERMINAL_CODE.sub("", _without_string_escapes(text))
    text = _STRAY_BYTE.sub(" ", text)
    text = _OTHER_TAG.sub("", _BREAKING_TAG.sub("\n", text))
    for _ in range(2):  # a page that quotes a page escapes twice
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return _AFTER_RETURN.sub("\\1\n", _MARKDOWN.sub("", text.translate(_LOOKALIKES)))


def _without_string_escapes(text: str) -> str:
    """Turn spelled-out line breaks into real ones.

    It is for a report within a string of JSON or Python, as in a notebook or a container's log.
    """
    return _ESCAPED_BREAK.sub("\n", text) if _ESCAPED_REPORT.search(text) else text


def _separated(line: str) -> list[str]:
    """Split a report whose line breaks became spaces, as they do in a paragraph of HTML."""
    if not _HEADLINE_FIGURE.search(line):
        return [line]
    pieces = _RUN_TOGETHER.split(" ".join(line.split()), MAX_LINES)
    records = sum(bool(_RECORD_START.match(piece) or _TIME.search(piece)) for piece in pieces)
    return pieces if records > 1 else [line]


def _without_prefixes(lines: Sequence[str]) -> list[str]:
    """Strip what a logger put before each line: whatever stands before the lines that we know."""
    tidy = [" ".join(line.split()) for line in lines]
    shapes = Counter(map(_prefix_pattern, filter(None, map(_before_landmark, tidy))))
    # A word that stands before one line only is part of its label, as in `Compile Total time`.
    learnt = [
        shape
        for shape, _ in shapes.most_common(_MOST_PREFIXES)
        if not shape.removesuffix(_GAP)[-1].isalpha()
        or sum(bool(re.match(shape, line)) for line in tidy) > 1
    ]
    prefix = re.compile("|".join([*sorted(learnt, key=len, reverse=True), _FAMILIAR_PREFIX]))
    return [prefix.sub("", line, count=1).lstrip() for line in tidy]


def _before_landmark(line: str) -> str:
    """What stands in a line before the first text that is surely a report's."""
    landmark = _LANDMARK.search(line, 0, _LONGEST_PREFIX)
    if landmark is None or DETAIL_START.match(line):
        return ""
    instruction = INSTRUCTION_START.match(line)
    is_in_a_name = instruction is not None and instruction.end() <= landmark.start()
    return "" if is_in_a_name else line[: landmark.start()]


def _prefix_pattern(prefix: str) -> str:
    """A pattern that matches this prefix with any other time stamp or line number in it."""
    parts = _PREFIX_PART.findall(prefix)
    return "".join(r"\d++" if number else _GAP if gap else re.escape(c) for number, gap, c in parts)


def _unwrapped(physical: Sequence[str], lines: Sequence[str]) -> Iterator[Line]:
    """Join the lines that were wrapped. `physical` has the same lines with their prefixes on."""
    width = max(map(len, physical))
    at_edge = [len(line) == width for line in physical]
    many_at_edge = sum(at_edge) > 2
    # A file that was cut at some column looks like one wrapped there, but has no loose ends.
    wrapped = any(not _is_finished(one) and _is_loose_end(two) for one, two in pairwise(lines))
    last = max((index for index, line in enumerate(lines) if line), default=0)

    index = 0
    while index <= last:
        kind, parts = _kind(lines[index]), [lines[index]]
        while index < last and not parts[0].startswith(SUMMARY_HEADING):
            end = "".join(parts[-2:])
            if not _continues(kind, end, lines[index + 1], wrapped, at_edge[index]):
                break
            seam = physical[index][-1] + physical[index + 1][0]
            is_gap = " " in seam or (kind == "footer" and seam[0] == ",")
            broken_word = at_edge[index] and not is_gap
            index += 1
            parts.append(lines[index] if broken_word else f" {lines[index]}")
        if parts[0]:
            is_clipped = many_at_edge and at_edge[index] and not physical[index].endswith(" ")
            yield Line("".join(parts), index == last or is_clipped)
        index += 1


def _continues(kind: _Kind, end: str, after: str, wrapped: bool, at_edge: bool) -> bool:
    """Whether a record of this kind, whose text so far ends with `end`, goes on in `after`."""
    if not end or not after or _kind(after) != "other":
        return False
    if kind == "detail":
        return wrapped
    if _is_finished(end):
        return False
    time = _TIME.search(after)
    if kind == "footer" or time is None or not is_group_name(after[: time.start()]):
        return True
    # It could be a line of the Summary, or the end of one, or the end of an instruction.
    if kind == "instruction":
        return time[1] is None
    return wrapped and at_edge and not _TIME.search(end)


def _kind(line: str) -> _Kind:
    if _RECORD_START.match(line):
        return "footer"
    if DETAIL_START.match(line):
        return "detail"
    return "instruction" if INSTRUCTION_START.match(line) else "other"


def _is_loose_end(line: str) -> bool:
    """Whether a line ends as one of a report does, and starts as none can."""
    return line.endswith("%") and _kind(line) == "other" and not _GROUP_START.match(line)


def _is_finished(line: str) -> bool:
    return bool(_FINISHED.search(line[-12:])) and not _UNFINISHED.search(line[-12:])
