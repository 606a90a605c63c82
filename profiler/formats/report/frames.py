"""A frame from the text of a report, so that the panes and `compare` can use anyone's."""

import math
import re
from collections.abc import Iterator, Sequence

import msgspec

from onnxtop.profiler.formats.report.details import DEVICE_CLOCK
from onnxtop.profiler.formats.report.dialect import (
    KERNEL_GROUP_PREFIX,
    KERNEL_OPERATOR,
    TYPE_NAMES,
    InstructionLine,
    Report,
    SummaryLine,
)
from onnxtop.profiler.formats.report.serving import read_load
from onnxtop.profiler.frame import (
    Frame,
    Instruction,
    Kernel,
    Node,
    Profile,
    Status,
    Tensor,
    Timing,
    Tracing,
)

UNLISTED = "(not listed in the report)"
"""The name of the row for instruction time that none of the report's lines accounts for."""

_PRINTING_ERROR = 1e-4  # of a sum of figures that have six digits each
_DTYPES = {theirs: ours for ours, theirs in TYPE_NAMES.items()}
_OPERATOR = re.compile(r"@param|@literal|[^\[(]*")
_ATTRIBUTE = re.compile(r"(?:^|,)(\w{1,100})=")
_SHAPE = re.compile(r"\b(\w{1,20})_type, \{([0-9, ]{0,200})\}, \{")


def frame_of_report(report: Report) -> Frame:
    profile = _profile(report)
    is_listed = profile is not None and bool(profile.instructions)
    return Frame(
        status=Status("finished"),
        batch=report.batch_size,
        timing=_timing(report),
        profile=profile,
        tracing=Tracing(unavailable=None if is_listed else "the report lists no instructions"),
        load=read_load(report.details),
    )


def _timing(report: Report) -> Timing | None:
    """A report's timing, if it gives a total time or enough to work one out.

    Rate and total time follow from each other. Without a batch size, a rate counts runs.
    """
    batch, rate, total_ms = report.batch_size, report.rate, report.total_time_ms
    if total_ms is None and batch and rate:
        total_ms = batch * 1000 / rate
    if total_ms is None:
        return None
    return Timing(
        total_ms=total_ms,
        rate=rate or (batch or 1) * 1000 / total_ms,
        min_ms=report.min_ms,
        max_ms=report.max_ms,
        mean_ms=report.mean_ms,
        median_ms=report.median_ms,
        p90_ms=report.p90_ms,
        p95_ms=report.p95_ms,
        p99_ms=report.p99_ms,
        empty_run_ms=report.empty_run_ms,
    )


def _profile(report: Report) -> Profile | None:
    """A profile from the instruction lines, or from the Summary if that holds more of the time."""
    listed_ms, summed_ms = (
        math.fsum(line.time_ms for line in lines) for lines in (report.instructions, report.summary)
    )
    if report.instructions and listed_ms >= summed_ms * (1 - _PRINTING_ERROR):
        instructions, known_ms = list(map(_instruction, report.instructions)), listed_ms
    else:
        instructions, known_ms = list(map(_summary_group, report.summary)), summed_ms
    total_ms = report.total_instructions_time_ms
    if total_ms is None and not instructions:
        return None
    if total_ms is None or total_ms < known_ms * (1 - _PRINTING_ERROR):
        total_ms = known_ms
    if instructions and known_ms < total_ms * (1 - _PRINTING_ERROR):
        instructions.append(Instruction(UNLISTED, UNLISTED, total_ms - known_ms, calls=0))
    # The driver times each instruction from the host, with a wait for the device after it.
    on_device = any(line.startswith(f"Instructions: {DEVICE_CLOCK}") for line in report.details)
    return Profile("device" if on_device else "host", tuple(uniquely_named(instructions)), total_ms)


def _instruction(line: InstructionLine) -> Instruction:
    operation, _, result = line.text.rpartition(" -> ")
    operation = operation or line.text
    shapes, _, node_name = result.partition(" # ")
    operator = next(_OPERATOR.finditer(operation))[0].strip()
    attributes = _attributes(operation[len(operator) :])
    outputs = tuple(
        Tensor(_DTYPES.get(dtype, dtype), tuple(map(int, re.findall("[0-9]+", sizes))))
        for dtype, sizes in _SHAPE.findall(shapes)
    )
    symbol = attributes.get("symbol_name") if operator == KERNEL_OPERATOR else None
    name = f"{line.name} {node_name or symbol or operator}"
    kernels = (_kernel(symbol, 1, line.time_ms, attributes.get("library")),) if symbol else ()
    node = Node(name, operator, outputs=outputs, attributes=attributes)
    on_cpu = attributes.get("provider") == "cpu"
    group = symbol or operator
    return Instruction(name, group, line.time_ms, node=node, kernels=kernels, on_cpu=on_cpu)


def _attributes(text: str) -> dict[str, str]:
    """Read the attributes from text such as `[axis=1,dims={1, 128}](@8)`."""
    if not text.startswith("["):
        return {}
    words = _ATTRIBUTE.split(text[1:].rpartition("]")[0].removesuffix(","))
    return dict(zip(words[1::2], words[2::2], strict=True))


def _summary_group(line: SummaryLine) -> Instruction:
    """A line of the Summary as an instruction. Its calls are 0 where the dialect has no counts."""
    name, calls = line.name.removeprefix(KERNEL_GROUP_PREFIX), float(line.count or 0)
    group = name.partition("<")[0] or name  # less the shapes of `--detailed`
    kernels = (_kernel(group, calls, line.time_ms),) if name != line.name else ()
    return Instruction(name, group, line.time_ms, calls, kernels=kernels)


def _kernel(symbol: str, calls: float, time_ms: float, library: str | None = None) -> Kernel:
    return Kernel(symbol, symbol, "kernel", calls, time_ms, library=library)


def uniquely_named(instructions: Sequence[Instruction]) -> Iterator[Instruction]:
    taken = set()
    for index, each in enumerate(instructions):
        name = each.name
        while name in taken:
            name += f" ({index})"
        taken.add(name)
        yield msgspec.structs.replace(each, name=name)
