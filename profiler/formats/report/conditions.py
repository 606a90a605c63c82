"""What the text of a report tells of how it was run, for comparing reports that have no JSON."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from onnxtop.profiler.analysis.compare import (
    LENGTHS,
    ONLY_LAST_PHASE,
    SHAPES,
    differences,
    listed_shapes,
)
from onnxtop.profiler.formats.report.dialect import Report
from onnxtop.profiler.layers import unfold_layers

_STATED = {  # in onnxtop's own section
    "device": re.compile(r"Device: (?:GPU \d+, )?([^,]*)"),
    "provider": re.compile(r"Provider: ([^,]*)"),
    "precision": re.compile(r"Model: .*, (\S+)$"),
    LENGTHS: re.compile(r"Generation: ([^;]*)"),
    "load": re.compile(r"Load: ([^;]*)"),
    "mix": re.compile(r"Shape: ([^;]*) of requests"),
}
_INPUT = re.compile(r"Input: (.{1,1000}?), \w+ (\[[\d, ]{0,200}\]), ")
_MOST_INPUTS = 20_000  # one short line can stand for thousands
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
    if any(line.startswith("Phase: ") for line in (*old.details, *new.details)):
        yield ONLY_LAST_PHASE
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
    if conditions:
        conditions = dict.fromkeys((LENGTHS, "load", "mix"), "none") | conditions
    inputs = filter(None, map(_INPUT.match, report.details))
    shapes = ((name, found[2]) for found in inputs for name in unfold_layers(found[1]))
    if listed := listed_shapes(islice(shapes, _MOST_INPUTS)):
        conditions[SHAPES] = listed
    return conditions


def _of_instructions(report: Report) -> dict[str, str]:
    """The conditions that can be told from the driver's instruction lines."""
    inputs: list[tuple[str, str]] = []
    times: defaultdict[str, float] = defaultdict(float)
    for line in report.instructions:
        if (result := _RESULT.search(line.text)) is None:
            continue
        if not line.text.startswith("@param:"):
            times[result[1]] += line.time_ms
        elif not _NOT_AN_INPUT.fullmatch(line.name):
            inputs.append((line.name, result[2]))
    conditions = {SHAPES: listed_shapes(inputs)} if inputs else {}
    if times:
        conditions["precision"] = f"mostly {max(times, key=times.__getitem__)}"
    return conditions
