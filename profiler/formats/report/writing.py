"""A frame as the report that `migraphx-driver perf` prints."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from onnxtop.profiler.analysis.findings.program import is_fairly_traced
from onnxtop.profiler.formats.report.details import describe
from onnxtop.profiler.formats.report.dialect import (
    KERNEL_GROUP_PREFIX,
    KERNEL_OPERATOR,
    TYPE_NAMES,
    GenerationFigures,
    InstructionLine,
    PhaseFigures,
    Report,
    SummaryLine,
    percent_of_instructions,
    percent_of_run,
    report_text,
)
from onnxtop.profiler.formats.report.memory import memory_figures
from onnxtop.profiler.frame import Compiled, Frame, Instruction, Kernel, Phase, Profile, Tensor
from onnxtop.profiler.units import MISSING

_BRACES = str.maketrans("[]", "{}")
_OUTSIDE_PROGRAM = "ort:"  # keeps our numbers apart from a compiled program's


def write_report(frame: Frame, *, detailed: bool = False, units_in_labels: bool = False) -> str:
    """The text of the report. `detailed` splits the Summary's groups by type and shapes."""
    return report_text(build_report(frame, detailed=detailed), units_in_labels=units_in_labels)


def build_report(frame: Frame, *, detailed: bool = False) -> Report:
    """A frame's figures as a `Report`. `detailed` splits the Summary by type and shapes."""
    report = Report(
        batch_size=frame.batch,
        details=describe(frame),
        generation=generation_figures(frame),
        phases=tuple(_phase_figures(phase, detailed) for phase in frame.phases),
        load=frame.load,
        memory=memory_figures(frame),
        program=frame.program,
    )
    profile, timing = frame.profile, frame.timing
    if profile:
        report = msgspec.structs.replace(
            report,
            total_instructions_time_ms=profile.total_ms,
            summary=_summary(profile, detailed),
            # Someone else's report may have held only a Summary, whose lines are no instructions.
            instructions=tuple(instruction_lines(profile)) if frame.setup else (),
        )
    if timing is None:
        return report
    empty_ms, run_ms = timing.empty_run_ms, frame.run_ms or timing.total_ms
    overhead_ms = run_ms - profile.total_ms if profile and is_fairly_traced(frame) else None
    return msgspec.structs.replace(
        report,
        rate=timing.rate,
        total_time_ms=timing.total_ms,
        min_ms=timing.min_ms,
        max_ms=timing.max_ms,
        mean_ms=timing.mean_ms,
        median_ms=timing.median_ms,
        p90_ms=timing.p90_ms,
        p95_ms=timing.p95_ms,
        p99_ms=timing.p99_ms,
        empty_run_ms=empty_ms,
        overhead_ms=overhead_ms,
        empty_run_percent=percent_of_run(empty_ms, run_ms),
        overhead_percent=percent_of_run(overhead_ms, run_ms),
    )


def generation_figures(frame: Frame) -> GenerationFigures | None:
    if frame.generation is None:
        return None
    return msgspec.convert(frame.generation, GenerationFigures, from_attributes=True)


def _phase_figures(phase: Phase, detailed: bool) -> PhaseFigures:
    timing, profile = phase.timing, phase.profile
    return PhaseFigures(
        phase.name,
        inputs={each.name: each.shape for each in phase.inputs},
        runs=timing.runs if timing else None,
        first_ms=phase.first_ms,
        median_ms=timing.median_ms if timing else None,
        summary=_summary(profile, detailed) if profile else (),
    )


def _summary(profile: Profile, detailed: bool) -> tuple[SummaryLine, ...]:
    members = defaultdict(list)
    for each in profile.instructions:
        name = KERNEL_GROUP_PREFIX + each.group if _lone_kernel(each) else each.group
        members[name + _signature(each) if detailed else name].append(each)
    lines = []
    for name, instructions in members.items():
        time_ms = math.fsum(each.time_ms for each in instructions)
        calls = round(math.fsum(each.calls for each in instructions), 6)
        count = int(calls) if calls.is_integer() else calls
        percent = percent_of_instructions(time_ms, profile.total_ms)
        average_ms = time_ms / count if count else None
        lines.append(SummaryLine(name, time_ms, count or None, average_ms, percent))
    lines.sort(key=lambda line: (line.time_ms, line.count or 0, line.name), reverse=True)
    return tuple(lines)


def _signature(instruction: Instruction) -> str:
    """What `--detailed` adds: `<float_type(1x3x224x224, 64x3x7x7)>`."""
    if instruction.compiled:
        return instruction.compiled.signature
    node = instruction.node
    if node is None or not node.outputs:
        return ""
    shapes = ", ".join("x".join(map(str, each.shape or (1,))) for each in node.inputs)
    return f"<{_type_name(node.outputs[0]) if len(node.outputs) == 1 else 'tuple_type'}({shapes})>"


def instruction_lines(profile: Profile) -> Iterator[InstructionLine]:
    producers: dict[str, str] = {}
    prefix = _OUTSIDE_PROGRAM if profile.is_compiled else ""
    for index, each in enumerate(profile.instructions):
        percent = percent_of_instructions(each.time_ms, profile.total_ms)
        if compiled := each.compiled:
            yield from (
                InstructionLine(idle.name, idle.text, 0.0, 0.0) for idle in compiled.preceding
            )
            yield InstructionLine(compiled.line.name, _compiled(compiled), each.time_ms, percent)
            continue
        name = f"{prefix}@{index}"
        yield InstructionLine(name, _operation(each, producers), each.time_ms, percent)
        if each.node:
            producers.update((tensor.name, name) for tensor in each.node.outputs)


def _compiled(compiled: Compiled) -> str:
    """The compiler's own line, and after it any nodes that the compiler did not name."""
    if not compiled.is_inferred:
        return compiled.line.text
    names = ", ".join(source.name or source.op_type for source in compiled.sources)
    return f"{compiled.line.text} # {names} (inferred)"


def _operation(instruction: Instruction, producers: Mapping[str, str]) -> str:
    """The text of an instruction's line, between its name and its time.

    An example is `Conv[group=1](@3,weight) -> float_type, {1, 8}, {8, 1} # the node's name`.
    """
    if kernel := _lone_kernel(instruction):
        return f"{KERNEL_OPERATOR}[{_launch_attributes(kernel)}] -> {MISSING}"
    node = instruction.node
    if node is None:
        return f"{instruction.group} -> {MISSING}"
    text = instruction.group
    attributes = node.attributes | ({"provider": "cpu"} if instruction.on_cpu else {})
    if attributes:
        pairs = (f"{key}={value}".translate(_BRACES) for key, value in attributes.items())
        text += f"[{','.join(pairs)}]"
    if arguments := [producers.get(each.name, each.name) for each in node.inputs if each.name]:
        text += f"({','.join(arguments)})"
    return f"{text} -> {_shapes(node.outputs)} # {node.name or instruction.name}"


def _lone_kernel(instruction: Instruction) -> Kernel | None:
    """The kernel of an instruction that is one launch, and not a node or a copy."""
    kernel = next(iter(instruction.kernels), None)
    is_launch = kernel and (kernel.kind == "kernel" or instruction.compiled)
    return kernel if kernel and is_launch and kernel.symbol == instruction.group else None


def _launch_attributes(kernel: Kernel) -> str:
    text = f"symbol_name={kernel.symbol},"
    if kernel.grid and kernel.block:
        local = math.prod(kernel.block)
        text += f"global={math.prod(kernel.grid) * local},local={local},"
    return text + (f"library={kernel.library}," if kernel.library else "")


def _shapes(tensors: Sequence[Tensor]) -> str:
    shapes = ", ".join(map(_shape, tensors))
    return f"[{shapes}]" if len(tensors) > 1 else shapes or MISSING


def _shape(tensor: Tensor) -> str:
    """A tensor's type, sizes and strides. ONNX Runtime's tensors are dense and row-major."""
    sizes = tensor.shape or (1,)
    strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))] if tensor.shape else [0]
    listed = (f"{{{', '.join(map(str, numbers))}}}" for numbers in (sizes, strides))
    return ", ".join([_type_name(tensor), *listed])


def _type_name(tensor: Tensor) -> str:
    return f"{TYPE_NAMES.get(tensor.dtype, tensor.dtype)}_type"
