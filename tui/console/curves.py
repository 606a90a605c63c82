"""A sweep as text: its table, its plot and its verdicts."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from onnxtop.profiler import units
from onnxtop.profiler.statistics import FEWEST_FOR_P99
from onnxtop.profiler.text import printable
from onnxtop.profiler.workflows.rounds import noise
from onnxtop.profiler.workflows.sweep.points import Point, Sweep
from onnxtop.profiler.workflows.sweep.verdicts import KNEE_GAIN, Verdicts
from onnxtop.tui.console.tables import aligned

_WIDEST = 120
_MOST_NAMED = 4
_BEST, _KNEE, _OVER = "*", "<", "!"


class _Column(NamedTuple):
    heading: str
    read: Callable[[Point], float | None]
    spell: Callable[[float], str]
    is_plotted: bool = True

    def cell(self, point: Point) -> str:
        if not point.is_measured:
            return ""
        return units.MISSING if (value := self.read(point)) is None else self.spell(value)


_P99 = _Column("p99", lambda point: point.typical.p99_ms, units.duration, is_plotted=False)
_COLUMNS = (
    _Column("Rate/s", lambda point: point.rate, units.rate),
    _Column("Spread", lambda point: point.spread, units.percent, is_plotted=False),
    _Column("Latency", lambda p: None if p.is_overloaded else p.typical.latency_ms, units.duration),
    _P99,
    _Column("TTFT", lambda point: point.typical.ttft_ms, units.duration),
    _Column("Goodput", lambda point: point.typical.goodput, units.rate),
    _Column("Energy", lambda point: point.typical.energy_per_inference_j, units.energy),
    _Column("Memory", lambda point: point.typical.memory_bytes, units.size),
)


def sweep_text(sweep: Sweep, verdicts: Verdicts, width: int) -> str:
    """All that a person reads, fitted to `width`. The last line is the leader's command."""
    width, measured = min(width, _WIDEST), sweep.measured
    columns = [
        column
        for column in _COLUMNS
        if any(column is _P99 or column.read(point) is not None for point in measured)
    ]
    names, key = _names(sweep, numbered=False), []
    if any(len(line) > width for line in _figures(sweep, verdicts, names, columns)):
        names = _names(sweep, numbered=True)
        key = [f"{name}  {each.label}" for name, each in zip(names[1:], sweep.points, strict=True)]
    sections = [
        _wrapped(_titles(measured), width),
        key,
        list(_table(sweep, verdicts, names, columns, width)),
        list(_plot(sweep, verdicts, names, columns, width)) if len(measured) > 1 else [],
        _wrapped([*_doubts(sweep, verdicts), *_knees(verdicts), *_best(sweep, verdicts)], width),
    ]
    if verdicts.leader and verdicts.leader.settings:
        sections[-1].append(verdicts.leader.settings.command_line("perf"))
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines)


def _titles(points: Sequence[Point]) -> list[str]:
    """What ran where. Points that ran elsewhere than the first are named."""
    places: dict[str, list[Point]] = {}
    for point in points:
        assert point.setup
        place = f"{point.setup.provider_label}, {point.setup.device.name}"
        places.setdefault(place, []).append(point)
    if not places:
        return []
    first, *others = places
    models = dict.fromkeys(point.setup.model_name for point in points if point.setup)
    fewest = min(len(point.rounds) for point in points)
    most = units.counted(max(len(point.rounds) for point in points), "round")
    rounds = most if most.startswith(f"{fewest} ") else f"{fewest} to {most}"
    tokens = "; a run is one token" if any(p.typical.ttft_ms for p in points) else ""
    return [
        f"{', '.join(models)} on {first}; {rounds}{tokens}",
        *(f"On {place}: {_listed(places[place])}" for place in others),
    ]


def _names(sweep: Sweep, *, numbered: bool) -> list[str]:
    """How the heading and each point's row start: with its values, or with a number for them."""
    if numbered:
        return aligned([["#"], *([str(number + 1)] for number in range(len(sweep.points)))])
    values = ([level.word for level in point.levels.values()] for point in sweep.points)
    return aligned([[axis.name for axis in sweep.axes], *values])


def _figures(
    sweep: Sweep, verdicts: Verdicts, names: Sequence[str], columns: Sequence[_Column]
) -> list[str]:
    """The heading, and a line for each point."""
    rows = [[names[0], *(column.heading for column in columns)]]
    for name, point in zip(names[1:], sweep.points, strict=True):
        rows.append([name, *(column.cell(point) for column in columns)])
    marks = ["", *(_marks(point, verdicts) for point in sweep.points)]
    return [f"{line} {mark}".rstrip() for line, mark in zip(aligned(rows), marks, strict=True)]


def _table(
    sweep: Sweep, verdicts: Verdicts, names: Sequence[str], columns: Sequence[_Column], width: int
) -> Iterator[str]:
    heading, *lines = _figures(sweep, verdicts, names, columns)
    yield heading
    for name, line, point in zip(names[1:], lines, sweep.points, strict=True):
        if point.is_measured:
            yield line
        else:
            cause = f"failed: {point.error}" if point.error else "not reached"
            yield from _wrap(cause, width, f"{name}  ", " " * (len(name) + 2))


def _plot(
    sweep: Sweep, verdicts: Verdicts, names: Sequence[str], columns: Sequence[_Column], width: int
) -> Iterator[str]:
    """A bar for each figure of each point. Bars start at zero, and the longest fills its column."""
    plotted = [column for column in columns if column.is_plotted]
    room = max((width - len(names[0]) - len(f" {_BEST}{_KNEE}")) // len(plotted) - 2, 1)
    tops = [max(column.read(point) or 0 for point in sweep.measured) for column in plotted]

    def line(name: str, cells: Sequence[str], marks: str = "") -> str:
        return f"{'  '.join([name, *(cell[:room].ljust(room) for cell in cells)])} {marks}".rstrip()

    def bar(value: float | None, top: float) -> str:
        if value is None:
            return units.MISSING
        return ("#" * (max(round(value / top * room), 1) if value > 0 else 0)).ljust(room, ".")

    yield line(names[0], [column.heading for column in plotted])
    for name, point in zip(names[1:], sweep.points, strict=True):
        if point.is_measured:
            bars = [bar(each.read(point), top) for each, top in zip(plotted, tops, strict=True)]
            yield line(name, bars, _marks(point, verdicts))


def _marks(point: Point, verdicts: Verdicts) -> str:
    is_over = point.is_measured and point.meets_budget is False
    marks = {_BEST: point is verdicts.best, _OVER: is_over, _KNEE: verdicts.knee_of(point)}
    return "".join(mark for mark, applies in marks.items() if applies)


def _doubts(sweep: Sweep, verdicts: Verdicts) -> Iterator[str]:
    """What could not be told, and what is over the budget."""
    if overloaded := [point for point in sweep.measured if point.is_overloaded]:
        yield f"{_OVER} Past capacity, where latency only grows: {_listed(overloaded)}."
    points = [point for point in sweep.measured if not point.is_overloaded]
    if few := [point for point in points if point.typical.p99_ms is None]:
        yield f"Too few runs for p99, which needs {FEWEST_FOR_P99}: raise --duration."
    if undecided := [point for point in few if point.meets_budget is None]:
        yield f"Not shown to be within the budget: {_listed(undecided)}."
    if over := [point for point in points if point.meets_budget is False]:
        yield f"{_OVER} Over the budget{_budget(points)}."
    rate = verdicts.leader.rate if verdicts.leader else 0
    if close := [point for point in over if point.was_ever_on_time and point.rate > rate]:
        yield f"Within it in some rounds only: {_listed(close)}."


def _knees(verdicts: Verdicts) -> Iterator[str]:
    for name, knees in verdicts.knees.items():
        if knees:
            gain = units.percent(KNEE_GAIN)
            yield f"{_KNEE} Knee: {_listed(knees)}. Raising {name} further gains {gain} at most."
        else:
            yield f"The rounds show no knee along {name}."


def _best(sweep: Sweep, verdicts: Verdicts) -> Iterator[str]:
    leader, level = verdicts.leader, verdicts.level_with_leader
    if not leader:
        if not all(point.is_overloaded for point in sweep.measured):
            yield f"No best point: none was shown to be within the budget{_budget(sweep.measured)}."
        return
    read = f"{leader.label}, at {units.rate(leader.rate)}/s"
    within = f" within the budget{_budget([leader])}" if leader.budget_ms else ""
    if verdicts.best:
        lead = [
            f", {leader.rate / p.rate:.2f}x the rate of {p.label}" for p in verdicts.ranking[1:2]
        ]
        yield f"{_BEST} Best{within}: {read}{''.join(lead)}."
        return
    margins = [noise(leader, point) for point in level]
    if not verdicts.is_whole:
        doubt = "some points were not reached"
    elif None in margins:
        doubt = f"one round cannot tell it from {_listed(level)}"
    else:
        margin = units.percent(max(filter(None, margins)))
        doubt = f"it is within the noise ({margin}) of {_listed(level)}"
    yield f"No best point. The fastest{within} was {read}, but {doubt}."


def _budget(points: Sequence[Point]) -> str:
    """The budget's size, to follow the word, unless the points differ in it."""
    budget_ms, *others = {point.budget_ms for point in points}
    return "" if others or not budget_ms else f" of {units.duration(budget_ms)}"


def _listed(points: Sequence[Point]) -> str:
    named, rest = ", ".join(each.label for each in points[:_MOST_NAMED]), len(points) - _MOST_NAMED
    return f"{named} and {rest} more" if rest > 0 else named


def _wrapped(paragraphs: Sequence[str], width: int) -> list[str]:
    return [line for text in paragraphs for line in _wrap(text, width, "", "  ")]


def _wrap(text: str, width: int, start: str, indent: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=start,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
