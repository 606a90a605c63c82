"""What the text of a report tells of how it was run, for comparing reports that have no JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator

from onnxtop.profiler.analysis.compare import differences
from onnxtop.profiler.formats.report.dialect import Report

_STATED = {  # in onnxtop's own section
    "device": re.compile(r"Device: (?:GPU \d+, )?([^,]*)"),
    "provider": re.compile(r"Provider: ([^,]*)"),
    "input shape": re.compile(r"Input: (.{1,200}?), \w+ (\[[\d, ]*\]), "),
    "precision": re.compile(r"Model: .*, (\S+)$"),
}
_THROTTLING = "Throttling: "
_RESULT = re.compile(r" -> (\w{1,20})_type, (\{[\d, ]{0,200}\})")
_NOT_AN_INPUT = re.compile(r"(?:.*:)?(?:#output_\d+|output|scratch)")


def caveats(old: Report, new: Report) -> Iterator[str]:
    """Warnings of what makes two reports unlike.

    Where one is the driver's and the other onnxtop's, conditions are not compared: the two word
    things too differently to tell.
    """
    conditions = _stated if old.details or new.details else _of_instructions
    yield from differences(conditions(old), conditions(new))
    for side, report in (("old", old), ("new", new)):
        for line in report.details:
            if line.startswith(_THROTTLING):
                yield f"the {side} run was throttled {line.removeprefix(_THROTTLING)}"


def _stated(report: Report) -> dict[str, str]:
    """The conditions that onnxtop's own section states."""
    conditions = {}
    for subject, pattern in _STATED.items():
        if found := list(filter(None, map(pattern.match, report.details))):
            conditions[subject] = ", ".join(" ".join(each.groups()) for each in found)
    return conditions


def _of_instructions(report: Report) -> dict[str, str]:
    """The conditions that can be told from the driver's instruction lines."""
    inputs: list[str] = []
    times: defaultdict[str, float] = defaultdict(float)
    for line in report.instructions:
        if (result := _RESULT.search(line.text)) is None:
            continue
        if not line.text.startswith("@param:"):
            times[result[1]] += line.time_ms
        elif not _NOT_AN_INPUT.fullmatch(line.name):
            inputs.append(f"{line.name} {result[2]}")
    conditions = {"input shape": ", ".join(sorted(inputs))} if inputs else {}
    if times:
        conditions["precision"] = f"mostly {max(times, key=times.__getitem__)}"
    return conditions
