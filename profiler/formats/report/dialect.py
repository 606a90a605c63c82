"""What a `migraphx-driver perf` report says, and how its current dialect writes it."""

import math
import re
from collections.abc import Iterator

import msgspec

from onnxtop.profiler.frame import Load, Program
from onnxtop.profiler.text import printable
from onnxtop.profiler.units import MISSING

KERNEL_OPERATOR = "gpu::code_object"
KERNEL_GROUP_PREFIX = KERNEL_OPERATOR + "::"
TYPE_NAMES = {
    "float32": "float",
    "float16": "half",
    "float64": "double",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8e4m3fn",
    "float8_e4m3fnuz": "fp8e4m3fnuz",
    "float8_e5m2": "fp8e5m2",
    "float8_e5m2fnuz": "fp8e5m2fnuz",
}
"""MIGraphX's names, less `_type`, for the types that numpy names otherwise."""

GREPPED_WORDS = re.compile("R(?=ate)|T(?=otal time)")
"""The first letter of what scripts look for, anywhere in any line, to find the rate and time."""


class InstructionLine(msgspec.Struct, frozen=True):
    """The line of a report that times one instruction."""

    name: str
    """The instruction's name: `@7`, or an input's own name."""
    text: str
    """All between the name and the time: operator, attributes, arguments and shape."""
    time_ms: float
    percent: float | None = None


class SummaryLine(msgspec.Struct, frozen=True):
    """The line of a report's Summary that times one group of instructions."""

    name: str
    time_ms: float
    count: int | float | None = None
    """The calls in a run. It is a fraction where runs differ in what they execute."""
    average_ms: float | None = None
    percent: float | None = None


class GenerationFigures(msgspec.Struct, frozen=True):
    """What scripts may rely on of a frame's `Generation`, whose fields have the same names."""

    prompt_tokens: int
    new_tokens: int
    ttft_ms: float | None = None
    tpot_ms: float | None = None
    tokens_per_s: float | None = None
    prefill_tokens_per_s: float | None = None
    token_ids: tuple[int, ...] = ()
    text: str | None = None


class PhaseFigures(msgspec.Struct, frozen=True):
    """One kind of step, such as `prefill`."""

    name: str
    inputs: dict[str, tuple[int, ...]] = {}
    """The shapes of its first step."""
    runs: int | None = None
    first_ms: float | None = None
    median_ms: float | None = None
    summary: tuple[SummaryLine, ...] = ()


class MemoryFigures(msgspec.Struct, frozen=True):
    """All but `held_bytes` and `load_ms` are estimates."""

    weights_bytes: int
    cache_bytes: int = 0
    peak_activation_bytes: int | None = None
    peak_node: str | None = None
    held_bytes: int | None = None
    largest_batch: int | None = None
    largest_context: int | None = None
    load_ms: float | None = None


class Report(msgspec.Struct, frozen=True):
    """The figures of one report, with None for each that it lacks. These are a snapshot's keys."""

    batch_size: int | None = None
    rate: float | None = None
    total_time_ms: float | None = None
    min_ms: float | None = None
    max_ms: float | None = None
    mean_ms: float | None = None
    median_ms: float | None = None
    p90_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    total_instructions_time_ms: float | None = None
    empty_run_ms: float | None = None
    """The time of a run that computes nothing. It is overhead `a`, the first of the two."""
    overhead_ms: float | None = None
    """The total time less that of all instructions. It is overhead `b`, the second."""
    empty_run_percent: float | None = None
    overhead_percent: float | None = None
    summary: tuple[SummaryLine, ...] = ()
    instructions: tuple[InstructionLine, ...] = ()
    details: tuple[str, ...] = ()
    """The lines of onnxtop's own section."""
    generation: GenerationFigures | None = None
    phases: tuple[PhaseFigures, ...] = ()
    load: Load | None = None
    memory: MemoryFigures | None = None
    program: Program | None = None


def report_text(report: Report, *, units_in_labels: bool = False) -> str:
    """The report as text. A line is left out when all of its figures are missing."""
    instructions = [
        f"{line.name} = {line.text}: {line.time_ms:g}ms, {_figure(line.percent, '%')}"
        for line in report.instructions
    ]
    summary = ["Summary:", *map(_summary_line, report.summary)] if report.summary else []
    sections = (
        map(_harmless, instructions),
        map(_harmless, summary),
        _footer(report, units_in_labels),
        map(_harmless, report.details),
    )
    return "\n\n".join(filter(None, map("\n".join, sections))) + "\n"


def is_plausible(number: float) -> bool:
    """Whether a number is finite, and of a size at which no product or ratio of two overflows."""
    return number == 0 or 1e-30 <= abs(number) <= 1e30


def percent_of_instructions(time_ms: float, total_ms: float) -> float:
    """A time as a whole percentage of all instructions. It is rounded up, so any time shows."""
    # Without the inner rounding, the error of a sum can make the only group 101%.
    return float(math.ceil(round(100 * time_ms / total_ms, 9))) if total_ms else 0.0


def percent_of_run(time_ms: float | None, total_ms: float) -> float | None:
    """A time as a whole percentage of a run.

    It is rounded half away from zero, as C++ does and Python's `round` does not.
    """
    if time_ms is None:
        return None
    percent = 100 * time_ms / total_ms
    return math.copysign(math.floor(abs(percent) + 0.5), percent)


def _summary_line(line: SummaryLine) -> str:
    text = f"{line.name}: {line.time_ms:g}ms"
    if line.count is not None:
        count = line.count if isinstance(line.count, int) else f"{line.count:g}"
        text += f" / {count} = {_figure(line.average_ms, 'ms')}"
    return f"{text}, {_figure(line.percent, '%')}"


def _footer(report: Report, units_in_labels: bool) -> Iterator[str]:
    ms, in_ms = ("", " (ms)") if units_in_labels else ("ms", "")

    def line(layout: str, unit: str, *values: float | None) -> str:
        missing = all(value is None for value in values)
        return "" if missing else layout.format(*(_figure(value, unit) for value in values))

    spread = (report.min_ms, report.max_ms, report.mean_ms, report.median_ms)
    total = line(f"Total time{in_ms}: {{}}", ms, report.total_time_ms)
    percentiles = (report.p90_ms, report.p95_ms, report.p99_ms)
    lines = (
        "" if report.batch_size is None else f"Batch size: {report.batch_size}",
        line(
            "Rate (inf/sec): {}" if units_in_labels else "Rate: {} inferences/sec", "", report.rate
        ),
        total and total + line(" (Min: {}, Max: {}, Mean: {}, Median: {})", ms, *spread),
        line(f"Percentiles (90%, 95%, 99%){in_ms}: ({{}}, {{}}, {{}})", ms, *percentiles),
        line(f"Total instructions time{in_ms}: {{}}", ms, report.total_instructions_time_ms),
        line(f"Overhead time{in_ms}: {{}}, {{}}", ms, report.empty_run_ms, report.overhead_ms),
        line("Overhead: {}, {}", "%", report.empty_run_percent, report.overhead_percent),
    )
    return filter(None, lines)


def _figure(value: float | None, unit: str) -> str:
    return MISSING if value is None else f"{value:g}{unit}"


def _harmless(line: str) -> str:
    """Escape a line's control characters, and the words that scripts look for.

    A line with other people's names in it must neither drive a terminal nor fool a script.
    """
    return GREPPED_WORDS.sub(lambda letter: f"\\x{ord(letter[0]):x}", printable(line))
