"""Comparisons as the table that MIGraphX's CI posts on a pull request, and what explains it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from onnxtop.profiler.analysis.compare import Cause, Comparison, Mark, Verdict, verdict
from onnxtop.profiler.text import printable
from onnxtop.profiler.units import duration, percent

COLUMNS = ("Test", "Batch", "Rate new", "Rate old", "Diff", "Compare")
CAUSE_COLUMNS = ("Part", "Name", "Old", "New", "Change")
VERDICTS: dict[Verdict, tuple[str, Mark]] = {
    "ok": ("This build is OK for merge", "ok"),
    "check": ("Check results before merge", "faster"),
    "not recommended": ("This build is not recommended to merge", "slower"),
}
"""For each verdict, its sentence and the mark that it is shown with."""

_EMOJI: dict[Mark, str] = {
    "ok": ":white_check_mark:",
    "faster": ":high_brightness:",
    "slower": ":red_circle:",
    "missing": ":x:",
}
_LONGEST_CAUSE = 100
# No markup, HTML, link, mention, issue reference or emoji can be spelled with these.
_PLAIN_WORD = re.compile(r"(?!.*www\.)(?:[^\W_]|(?<=[^\W_])_(?=[^\W_])|[-+.,;%/()'=])*:?")


def cells(comparison: Comparison) -> tuple[str, ...]:
    """The cells of a comparison's row, all but its mark."""
    rates = (comparison.rate_new, comparison.rate_old)
    return (
        printable(comparison.label),
        str(comparison.batch or "nan"),
        *("nan" if rate is None else f"{rate:,.2f}" for rate in rates),
        "nan%" if comparison.diff is None else f"{comparison.diff:.2%}",
    )


def cause_cells(cause: Cause) -> tuple[str, ...]:
    name = printable(cause.name)
    if len(name) > _LONGEST_CAUSE:
        name = name[: _LONGEST_CAUSE - 3] + "..."
    lacking = "" if cause.kind == "overhead" else "absent"
    times = (lacking if ms is None else duration(ms) for ms in (cause.old_ms, cause.new_ms))
    return (cause.kind, name, *times, f"{'+' * (cause.change_ms > 0)}{duration(cause.change_ms)}")


def remarks(comparison: Comparison) -> list[str]:
    """The sentences that go under the table for one test. Most tests have none."""
    lines = [*_about_the_change(comparison)] if comparison.is_past_threshold else []
    return lines + [f"Warning: {printable(warning)}" for warning in comparison.warnings]


def noise_remark(comparisons: Iterable[Comparison]) -> str:
    """One sentence on the tests that passed within the noise, so that each needs none itself."""
    quiet = [
        printable(each.label)
        for each in comparisons
        if each.within_noise and not each.is_past_threshold
    ]
    return f"Within the noise: {', '.join(quiet)}" if quiet else ""


def markdown(comparisons: Sequence[Comparison]) -> str:
    """The whole comment as Markdown: the table, the verdict, and the remarks on each test."""
    rows = []
    for each in comparisons:
        name, *figures = cells(each)
        rows.append((markdown_text(name), *figures, _EMOJI[each.mark]))
    sentence, mark = VERDICTS[verdict(comparisons)]
    blocks = [_table(COLUMNS, "<>>>>^", rows), f"{sentence} {_EMOJI[mark]}"]
    for each in comparisons:
        if lines := remarks(each):
            title = f"{_EMOJI[each.mark]} {markdown_text(each.label)}"
            blocks.append("\n".join([title, *(f"- {markdown_text(line)}" for line in lines)]))
        if each.causes:
            parts = [(kind, _code(name), *ms) for kind, name, *ms in map(cause_cells, each.causes)]
            blocks.append(_table(CAUSE_COLUMNS, "<<>>>", parts))
    blocks.append(markdown_text(noise_remark(comparisons)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def comparison_object(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """What `compare --json` prints."""
    return {"verdict": verdict(comparisons), "tests": msgspec.to_builtins(list(comparisons))}


def markdown_text(text: str) -> str:
    """Escape text so that Markdown shows it as it is, except at the very start of a line."""
    words = printable(text).split(" ")
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else _code(word) for word in words)


def _about_the_change(comparison: Comparison) -> Iterator[str]:
    if change_ms := comparison.change_ms:
        yield f"A run takes {duration(abs(change_ms))} {'more' if change_ms > 0 else 'less'}."
    if comparison.noise is None:
        return
    has_rounds = comparison.noise_from == "rounds"
    source = "the spread of the rounds" if has_rounds else "the runs' own wander"
    noise = percent(comparison.noise)
    side = "within" if comparison.within_noise else "beyond"
    yield f"The difference is {side} the noise: {source} explains up to {noise}."
    if not has_rounds:
        yield "Two processes can differ by more, which suite --rounds 5 measures."


def _code(text: str) -> str:
    """Text as a code span of Markdown, whatever backticks it holds."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _table(columns: Sequence[str], alignments: str, rows: Iterable[Sequence[str]]) -> str:
    rules = {"<": ":---", ">": "---:", "^": ":---:"}
    lines = (columns, [rules[alignment] for alignment in alignments], *rows)
    escaped = ([cell.replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)
