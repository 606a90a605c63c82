"""Reading a snapshot's JSON. It may have been edited, so nothing in it is taken on trust."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.inspect import type_info
from msgspec.structs import replace

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.report.dialect import Report, is_plausible
from onnxtop.profiler.formats.report.writing import generation_figures
from onnxtop.profiler.formats.snapshot.later_releases import drop_unknown
from onnxtop.profiler.formats.snapshot.writing import FORMAT_VERSION
from onnxtop.profiler.frame import Frame, Instruction, Profile, Span
from onnxtop.profiler.version import VERSION

MAX_NESTING = 32
MAX_AXES = 64
MAX_PHASES = 256
MAX_UNKNOWN_KEYS = 1000

_MOST_LISTED = 5
_LAST_DATE = 2**35
# Sensors can glitch, and a snapshot that holds a glitch must still open. These cannot.
_NEVER_NEGATIVE = frozenset((
    "batch_size", "rate", "total_time_ms", "time_ms", "samples_ms", "kernel_ms", "copy_ms", "calls",
    "count", "launches", "flops", "bytes_moved", "total_instructions_time_ms", "taken_at",
    "generation", "total_ms", "first_ms", "rounds_ms", "memory",
))  # fmt: skip


class Stored(NamedTuple):
    """What one snapshot's JSON holds. A report that was read from text has no frame."""

    report: Report
    frame: Frame | None


class _UnusableError(Exception):
    """The snapshot cannot be opened. The message says what is wrong, and where."""


def decode_snapshots(text: str, name: str, note: Callable[[str], None]) -> list[Stored]:
    """Read one snapshot's object, or the array that `show --json` prints.

    `note` is told of what a later release has added, which is left out.
    """
    try:
        document = json.loads(text)
        objects = document if isinstance(document, list) else [document]
        return [_decode(each, lambda text: note(f"{name}: {text}")) for each in objects]
    except RecursionError:
        cause = f"it is nested more than {MAX_NESTING} deep"
    except json.JSONDecodeError as error:
        cause = f"its JSON is broken at line {error.lineno}, column {error.colno} ({error.msg})"
    except (_UnusableError, msgspec.ValidationError) as error:
        cause = str(error)
    except ValueError:
        cause = "it holds a number of thousands of digits"
    raise InputError(f"cannot open the snapshot {name}: {cause}")


def frame_problem(frame: Frame) -> str | None:
    """What makes a frame from elsewhere unfit to show, by the rules for a snapshot's."""
    try:
        _check_numbers(msgspec.to_builtins(frame), "$.frame", signed=True, depth=0)
    except _UnusableError as error:
        return str(error)
    return next(_frame_problems(frame), None)


def _decode(fields: Any, note: Callable[[str], None]) -> Stored:
    version = fields.get("format_version") if isinstance(fields, dict) else None
    if type(version) is not int or version < 1:
        raise _UnusableError("it has no valid format_version, so onnxtop did not write it")
    if version > FORMAT_VERSION:
        raise _UnusableError(
            f"it has format version {version}, and this onnxtop reads up to {FORMAT_VERSION}:"
            " upgrade onnxtop"
        )
    # An older version is to be migrated here, as plain JSON, one version at a time.
    _check_numbers(fields, "$", signed=True, depth=0)
    unknown = _drop_unknown(fields)
    report = msgspec.convert(fields, Report)
    frame = msgspec.convert(fields, _Document).frame
    if problem := next(_problems(report, frame), None):
        raise _UnusableError(problem)
    if unknown:
        note(remark := _left_out(unknown))
        if frame and (setup := frame.setup):  # so that the screen shows it too
            frame = replace(frame, setup=replace(setup, notes=(*setup.notes, remark)))
    return Stored(report, frame)


class _Document(Report, frozen=True):
    """The keys of a snapshot's JSON object: a report's, and two more."""

    format_version: int = FORMAT_VERSION
    frame: Frame | None = None


_DOCUMENT_TYPE = type_info(_Document)


def _drop_unknown(fields: dict[str, Any]) -> list[str]:
    """Take out what a later release has added, and return its places, each once."""
    places: dict[str, None] = {}
    for place in drop_unknown(fields, _DOCUMENT_TYPE, "$"):
        places[place] = None
        if len(places) > MAX_UNKNOWN_KEYS:
            raise _UnusableError(f"it has more than {MAX_UNKNOWN_KEYS:,} keys that no snapshot has")
    return list(places)


def _left_out(places: Sequence[str]) -> str:
    listed = ", ".join(f"`{place[:100]}`" for place in places[:_MOST_LISTED])
    more = f" and {len(places) - _MOST_LISTED} more" if len(places) > _MOST_LISTED else ""
    return f"onnxtop {VERSION} does not know {listed}{more}: upgrade it to open all of the snapshot"


def _check_numbers(value: Any, place: str, signed: bool, depth: int) -> None:
    if depth > MAX_NESTING:
        raise RecursionError
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        may_be_negative = signed and key not in _NEVER_NEGATIVE
        if isinstance(item, dict | list | tuple):
            _check_numbers(item, _within(place, key), may_be_negative, depth + 1)
        elif isinstance(item, int | float) and not (
            is_plausible(item) and (item >= 0 or may_be_negative)
        ):
            raise _UnusableError(f"`{_within(place, key)}` cannot be {str(item)[:30]}")


def _within(place: str, key: str | int) -> str:
    return f"{place}[{key}]" if isinstance(key, int) else f"{place}.{key[:50]}"


def _problems(report: Report, frame: Frame | None) -> Iterator[str]:
    figures = {key: getattr(report, key) for key in ("batch_size", "rate", "total_time_ms")}
    yield from (f"`$.{key}` cannot be 0" for key, value in figures.items() if value == 0)
    if frame is None:
        if report == Report():
            yield "it holds no figures"
        return
    timing = frame.timing
    measured = (frame.batch, timing.rate, timing.total_ms) if timing else (frame.batch, None, None)
    for (key, value), in_frame in zip(figures.items(), measured, strict=True):
        if (value is None) != (in_frame is None) or not math.isclose(value or 0, in_frame or 0):
            yield f"`$.{key}` is {value} but its frame says {in_frame}, so it has been edited"
    if report.generation != generation_figures(frame):
        yield "`$.generation` is not what its frame says, so it has been edited"
    if report.load != frame.load:
        yield "`$.load` is not what its frame says, so it has been edited"
    if report.program != frame.program:
        yield "`$.program` is not what its frame says, so it has been edited"
    medians = [(each.name, each.timing and each.timing.median_ms) for each in frame.phases]
    if [(each.name, each.median_ms) for each in report.phases] != medians:
        yield "`$.phases` is not what its frame says, so it has been edited"
    yield from _frame_problems(frame)


def _frame_problems(frame: Frame) -> Iterator[str]:
    if (frame.taken_at or 0) > _LAST_DATE:
        yield "`$.frame.taken_at` is not a date"
    if frame.load and not 0 <= (frame.load.within_budget or 0) <= 1:
        yield "`$.load.within_budget` is not a share"
    if len(frame.phases) > MAX_PHASES:
        yield f"it has more than {MAX_PHASES} phases"
    if len({each.name for each in frame.phases}) < len(frame.phases):
        yield "two of its phases have the same name"
    phases = {f"$.frame.phases[{index}]": each for index, each in enumerate(frame.phases)}
    for place, part in ({"$.frame": frame} | phases).items():
        if part.timing and not (part.timing.total_ms and part.timing.rate):
            yield f"`{place}.timing` cannot have a time or rate of 0"
        if part.profile:
            yield from _profile_problems(part.profile, f"{place}.profile")


def _profile_problems(profile: Profile, place: str) -> Iterator[str]:
    instructions = profile.instructions
    if len({each.name for each in instructions}) < len(instructions):
        yield "two of its instructions have the same name"
    if len({len(each.samples_ms) for each in instructions} - {0}) > 1:
        yield "its instructions differ in their number of samples"
    for node in (each.node for each in instructions if each.node):
        if any(len(tensor.shape) > MAX_AXES for tensor in (*node.inputs, *node.outputs)):
            yield f"a shape has more than {MAX_AXES} axes"
    yield from _timeline_problems(profile.timeline, instructions, place)
    for index, run in enumerate(profile.earlier_runs):
        yield from _timeline_problems(run.timeline, instructions, f"{place}.earlier_runs[{index}]")


def _timeline_problems(
    timeline: tuple[Span, ...], instructions: tuple[Instruction, ...], owner: str
) -> Iterator[str]:
    for index, span in enumerate(timeline):
        place = f"`{owner}.timeline[{index}]`"
        if span.duration_ms < 0:
            yield f"{place} has a negative duration"
        if not 0 <= span.instruction < len(instructions):
            yield f"{place} points to an instruction that is not there"
        elif span.kernel is not None and not (
            0 <= span.kernel < len(instructions[span.instruction].kernels)
        ):
            yield f"{place} points to a kernel that is not there"
