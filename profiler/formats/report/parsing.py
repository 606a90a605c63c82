"""Reading the text of `migraphx-driver perf`, in every dialect that it has had.

A number counts only with what follows it in a whole line, usually its unit, so one that was cut
off is left out and never read as a smaller one.
"""

import re
from collections.abc import Callable
from typing import Any

from onnxtop.profiler.formats.report.details import HEADING, UNDER_A_FINDING
from onnxtop.profiler.formats.report.dialect import (
    InstructionLine,
    Report,
    SummaryLine,
    is_plausible,
)
from onnxtop.profiler.formats.report.pasted import (
    DETAIL_START,
    FOOTER_LABEL,
    INSTRUCTION_START,
    REPORT_ANNOUNCED,
    SUMMARY_HEADING,
    Line,
    is_group_name,
    restore_lines,
)

# A comma parts thousands only where it cannot be a decimal one: before a point, or as one of two.
_DIGITS = r"(?:[1-9][0-9]{0,2}(?:(?:,[0-9]{3}){2,3}|,[0-9]{3}(?=\.))|[0-9]{1,20})(?:\.[0-9]{1,30})?"
_NUMBER = rf"(?>[-+]?{_DIGITS}(?:[eE][-+]?[0-9]{{2,3}})?)"
_COUNT = rf"[1-9][0-9]{{0,2}},[0-9]{{3}}|{_NUMBER}"
# With the unit in the label, a number ends at a separator or at the end of the line.
_BARE = r"(?=$|\)|,(?![0-9])| (?![0-9.]))"

_TIMING = re.compile(
    rf": ?(?P<time>{_NUMBER}) ?ms(?P<more> ?[/,])?"
    rf"(?:(?<=/) ?(?P<count>{_COUNT}) ?=(?: ?(?P<average>{_NUMBER}) ?ms ?,?)?)?"
    rf"(?: ?(?P<percent>{_NUMBER}) ?%)?"
)
_GROUPED_COUNT = re.compile(r" ?[1-9][0-9]{0,2}([,' _])[0-9]{3}(?:\1[0-9]{3}){0,2}(?=$| \D)")
_ANY_TIME = re.compile(r": ?[0-9][0-9,.' e+-]{0,40} ?ms ?[,/]")
_DRIVER_COMMAND = re.compile(r"driver perf\b(?:\\\r?\n|.)*+")
_LABEL = re.compile(FOOTER_LABEL)
_SPREAD = ("min_ms", "max_ms", "mean_ms", "median_ms")
_FOOTER = {  # in the order of a report: the label, its unit, and the fields of its figures
    "batchsize": ("", ("batch_size",)),
    "rate": ("(?:inferences|inf)? ?/ ?s", ("rate",)),
    "totaltime": ("ms", ("total_time_ms",)),
    "percentiles": ("ms", ("p90_ms", "p95_ms", "p99_ms")),
    "totalinstructionstime": ("ms", ("total_instructions_time_ms",)),
    "overheadtime": ("ms", ("empty_run_ms", "overhead_ms")),
    "overhead": ("%", ("empty_run_percent", "overhead_percent")),
}
_ORDER = ("start", "instructions", "heading", "summary", *_FOOTER, "details")
_LISTS = ("instructions", "summary", "details")
_SIGNED = ("overhead_ms", "overhead_percent", "empty_run_percent")
_POSITIVE = ("batch_size", "rate", "total_time_ms")
_LAST_IN_LINE = (*_POSITIVE, "total_instructions_time_ms", "overhead_ms")
_PRINTED_DIGITS = 6


def parse_reports(text: str, on_damage: Callable[[str], None] = lambda line: None) -> list[Report]:
    """Every report in the text. `on_damage` gets each line that lost a figure."""
    reader = _Reader(on_damage)
    for line in restore_lines(text):
        reader.read(line)
    return reader.finish()


def disables_fast_math(log: str) -> bool:
    """Whether a log shows the driver's commands, and each has `--disable-fast-math`."""
    return {"--disable-fast-math" in each[0] for each in _DRIVER_COMMAND.finditer(log)} == {True}


class _Reader:
    """Gathers lines into reports.

    A report's parts come in a fixed order, so one that is out of order starts the next.
    """

    def __init__(self, on_damage: Callable[[str], None]) -> None:
        self._on_damage = on_damage
        self._reports: list[Report] = []
        self._fields: dict[str, Any] = {}
        self._part = "start"

    def read(self, line: Line) -> None:
        text = line.text
        if text.startswith(HEADING) or (self._part == "details" and DETAIL_START.match(text)):
            is_indented = text.partition(":")[0] in UNDER_A_FINDING
            self._add("details", f"  {text}" if is_indented else text)
        elif text.startswith(REPORT_ANNOUNCED):
            self._enter("start")
        elif text.startswith(SUMMARY_HEADING) and not _TIMING.match(text, len("Summary")):
            self._enter("heading")
        elif start := INSTRUCTION_START.match(text):
            self._read_instruction(text, start.end())
        elif (label := _LABEL.match(text)) and not _has_count(text, label.end() - 1):
            self._read_footer(label[0], Line(text[label.end() :], line.may_be_cut))
        else:
            self._read_group(line)

    def finish(self) -> list[Report]:
        fields, self._fields = self._fields, {}
        if fields.keys() - {"batch_size"}:  # many programs print a batch size
            fields.update((name, tuple(fields.get(name, ()))) for name in _LISTS)
            self._reports.append(Report(**fields))
        return self._reports

    def _enter(self, part: str) -> None:
        step = _ORDER.index(part) - _ORDER.index(self._part)
        if step < 0 or (step == 0 and part not in _LISTS):
            self.finish()
        self._part = part

    def _add(self, part: str, item: object) -> None:
        self._enter(part)
        self._fields.setdefault(part, []).append(item)

    def _read_instruction(self, text: str, start: int) -> None:
        timings = [found for found in _TIMING.finditer(text, start) if found["more"]]
        if timings and (time_ms := _amount(timings[-1]["time"])) is not None:
            name, _, operation = text[: timings[-1].start()].partition("=")
            percent = _amount(timings[-1]["percent"])
            self._add(
                "instructions", InstructionLine(name.strip(), operation.strip(), time_ms, percent)
            )
            self._check_end(text, timings[-1])
        elif _ANY_TIME.search(text, start):
            self._on_damage(text)

    def _read_group(self, line: Line) -> None:
        timing = _TIMING.search(line.text)
        if timing is None or (time_ms := _amount(timing["time"])) is None:
            if self._part in ("heading", "summary") and _ANY_TIME.search(line.text):
                self._on_damage(line.text)
            return
        name = line.text[: timing.start()].strip()
        count, average_ms, percent = map(_amount, timing.group("count", "average", "percent"))
        if self._part in ("heading", "summary"):
            belongs = bool(timing["more"]) or (
                line.may_be_cut and " " not in name.partition("<")[0]
            )
        else:  # with no heading, only a whole line is surely no other program's
            belongs = percent is not None and (count is not None or " " not in name)
        if belongs and is_group_name(name):
            whole = int(count) if count is not None and count.is_integer() else count
            self._add("summary", SummaryLine(name, time_ms, whole, average_ms, percent))
            self._check_end(line.text, timing)

    def _check_end(self, text: str, timing: re.Match[str]) -> None:
        """Tell of a line whose time was read, but not all the figures after it."""
        if timing["percent"] is None and re.match(r" ?[0-9]", text[timing.end() :]):
            self._on_damage(text)

    def _read_footer(self, label: str, rest: Line) -> None:
        key = re.split(r"[(:]", label)[0].replace(" ", "").lower()
        unit, fields = _FOOTER[key]
        if key == "batchsize":
            rest = _ungrouped(rest)
        is_bare = not unit or re.search(r"\((?:ms|inf.*)\)", label) is not None
        figure = rf" ?(?:({_NUMBER}){_BARE if is_bare else f' ?{unit}'}|n/a)"
        layout = "".join(f"(?: ?[,(]{'' if index else '?'}{figure}" for index in range(len(fields)))
        listed = re.match(layout + ")?" * len(fields), rest.text)
        assert listed  # all of it is optional
        places = [(field, listed, index + 1) for index, field in enumerate(fields)]
        for field in _SPREAD if key == "totaltime" else ():
            if found := re.search(rf"(?i){field.removesuffix('_ms')} ?:(?:{figure})?", rest.text):
                places.append((field, found, 1))

        figures = {}
        for field, found, group in places:
            may_be_cut = rest.may_be_cut or field not in _LAST_IN_LINE
            is_doubtful = is_bare and may_be_cut and found.end(group) == len(rest.text)
            value = _figure(field, found[group])
            if value is not None and (not is_doubtful or self._is_whole(field, found[group])):
                figures[field] = value
        if figures:
            self._enter(key)
            self._fields |= figures
        is_ours = self._part != "start" or re.match(r" ?\W?[0-9]", rest.text)
        if is_ours and len(figures) + rest.text.count("n/a") < len(places):
            self._on_damage(label + rest.text)

    def _is_whole(self, field: str, number: str) -> bool:
        """Whether a number can be trusted to have all its digits.

        It is for one with nothing after it, at a place where the text may have been cut.
        """
        batch, rate = self._fields.get("batch_size", 0), self._fields.get("rate", 0)
        is_checkable = field == "total_time_ms" and batch and rate
        if is_checkable and f"{batch * 1000 / float(number):g}" == f"{rate:g}":
            return True
        if field == "rate" and re.fullmatch(r"[1-9]\.\d*", number):
            return False  # it may have lost an exponent
        return len(re.sub(r"\D", "", number).lstrip("0")) >= _PRINTED_DIGITS


def _ungrouped(count: Line) -> Line:
    """A count without the marks between its thousands, which in a count cannot be decimal ones."""
    if grouped := _GROUPED_COUNT.match(count.text):
        return count._replace(text=" " + re.sub(r"\D", "", grouped[0]))
    return count


def _has_count(text: str, colon: int) -> bool:
    """Whether a time with a count follows the colon, as in a line of the Summary.

    An operator may be named like a label of the footer.
    """
    timing = _TIMING.match(text, colon)
    return timing is not None and timing["count"] is not None


def _figure(field: str, number: str | None) -> float | None:
    value = _amount(number, signed=field in _SIGNED)
    if value is None or (field in _POSITIVE and value == 0):
        return None
    if field == "batch_size":
        is_grouped = re.search(r"\.[0-9]{3}$", number or "")  # 1.000 may well be a thousand
        return int(value) if value.is_integer() and not is_grouped else None
    return value


def _amount(number: str | None, signed: bool = False) -> float | None:
    if number is None:
        return None
    value = float(number.replace(",", ""))
    return value if is_plausible(value) and (signed or value >= 0) else None
