"""Findings that put a run's figures in doubt."""

import re
from collections import Counter
from collections.abc import Iterator

from onnxtop.profiler.analysis.findings.advice import Advice, Flags, first_offer
from onnxtop.profiler.analysis.noise import has_settled
from onnxtop.profiler.analysis.precision import HEAVY_OPERATOR, audit, promised_types
from onnxtop.profiler.frame import Finding, Frame, Instruction, Node, Sensors, Setup
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.units import counted, duration, percent, rate, tally

THROTTLED_SHARE = 0.10
"""The share of the time, or of the sensor's polls, that must see throttling for it to count."""
RESIDUAL = 0.03
"""The slowdown from a tracer that cannot detach, as a share, from which it counts."""
INFLATION = 1.5
"""The ratio of the nodes' total time to a clean run's, from which they count as inflated."""
LOST_CPU_SHARE = 0.10
"""The share of the CPU time that the runner asked for and did not get, from which it counts."""
FALLBACK_SHARE = 0.25
"""The share of a GPU run that nodes on the CPU take, from which it is no longer the GPU's."""

_LOOK_UP = re.compile("Gather|Embed")
_INDEX_TYPES = ("int64", "int32", "bool")


def find_unreliability(frame: Frame, setup: Setup) -> Iterator[Finding]:
    for check in (
        _cpu_fallback,
        _empty_work,
        _tracer_residual,
        _shared_gpu,
        _shared_cpu,
        _throttling,
        _unsettled,
        _inflated_nodes,
        _precision_mismatch,
    ):
        yield from check(frame, setup)


def gpu_processes(frame: Frame) -> int:
    """How many processes hold memory on the device. 0 where that is not known."""
    return (frame.sensors and frame.sensors.latest.processes) or 0


def shares_its_gpu(frame: Frame) -> bool:
    """Whether a process is on the device that is no part of the run, nor a program's worker."""
    return gpu_processes(frame) > max(frame.program.processes if frame.program else 0, 1)


def describe_throttled_share(sensors: Sensors) -> str:
    """Such as `40% of polls`, or of the time where the device counts that."""
    whole = "polls" if sensors.latest.throttled_percent is None else "the time"
    return f"{percent(sensors.throttled_share or 0)} of {whole}"


def describe_throttling(sensors: Sensors) -> str:
    """How much and why, such as `in 40% of polls (power)`."""
    causes = ", ".join(sensors.throttle_causes) or "no cause given"
    return f"in {describe_throttled_share(sensors)} ({causes})"


def count_operators(instructions: list[Instruction]) -> str:
    return tally(Counter(each.group for each in instructions))


def falls_back_to_cpu(frame: Frame) -> bool:
    """Whether a large share of what was meant for a GPU runs on the CPU."""
    placement, timing = frame.placement, frame.timing
    if not (placement and timing):
        return False
    return placement.took_nothing or placement.cpu_ms >= FALLBACK_SHARE * timing.total_ms


def _cpu_fallback(frame: Frame, setup: Setup) -> Iterator[Finding]:
    if not (falls_back_to_cpu(frame) and (placement := frame.placement) and frame.timing):
        return
    label, operators = placement.provider_label, placement.cpu_operators
    nodes = f"{counted(sum(operators.values()), 'node')} ({tally(operators)})"
    if placement.took_nothing:
        headline = f"The whole model runs on the CPU: {label} took none of it"
        evidence = f"It left {nodes}, and was passed over"
    else:
        share = min(placement.cpu_ms / frame.timing.total_ms, 1)
        meant = "on the GPU" if setup.device.is_gpu else f"in {label}"
        headline = f"About {percent(share)} of a run is on the CPU, and not {meant}"
        evidence = (
            f"{label} left {nodes} there: {duration(placement.cpu_ms)} of host time, measured at"
            f" start-up, where a run takes {duration(frame.timing.total_ms)}"
        )
    advice = f"Export the model with operators and types that the {label} provider has"
    run_ms = frame.timing.total_ms
    at_stake_ms = None if placement.took_nothing else min(placement.cpu_ms, run_ms)
    yield Finding("cpu-fallback", headline, evidence, advice, at_stake_ms=at_stake_ms)


def _empty_work(frame: Frame, setup: Setup) -> Iterator[Finding]:
    if frame.generation:
        return  # its steps are fed what a program would feed them, an empty cache included
    instructions = frame.profile.instructions if frame.profile else ()
    empty = [each for each in instructions if each.node and _ran_empty(each.node)]
    if not (empty and (first := empty[0].node)):
        return
    shape = next(each.shape for each in (*first.outputs, *first.inputs) if each.is_empty)
    if frame.settings and _asks_for_nothing(frame.settings):
        advice = "Sizes above 0 for the inputs"
    else:
        real = Flags(frame, setup).real_inputs()
        advice = first_offer({"Real data: {}": real}, "Data that gives these nodes work").text
    yield Finding(
        "empty-work",
        f"{counted(len(empty), 'node')} ran on empty tensors, so the rate leaves out work",
        f"The inputs left no work for {count_operators(empty)}."
        f" The first, {empty[0].name}, ran on {list(shape)}",
        advice,
    )


def _asks_for_nothing(settings: RunSettings) -> bool:
    return any(
        0 in sizes for sizes in (settings.dim_params.values(), *settings.input_dims.values())
    )


def _ran_empty(node: Node) -> bool:
    """Whether it is a convolution, product or table look-up that had nothing to compute.

    A later operand may well be empty, as an attention's past is.
    """
    if not (
        (node.inputs and node.inputs[0].is_empty) or (node.outputs and node.outputs[0].is_empty)
    ):
        return False
    if _LOOK_UP.search(node.op_type):  # but not in an empty cache, nor among shapes and indices
        return all(not (t.is_empty or t.dtype in _INDEX_TYPES) for t in node.inputs[:1])
    return HEAVY_OPERATOR.search(node.op_type) is not None


def _tracer_residual(frame: Frame, setup: Setup) -> Iterator[Finding]:
    residual, untouched_ms = frame.tracing.residual or 0, frame.tracing.untouched_run_ms
    if residual < RESIDUAL or not (untouched_ms and frame.batch):
        return
    clean = f"{rate(frame.batch * 1000 / untouched_ms)} {frame.unit}s/sec"
    advice = "For the clean rate use perf, which traces afterwards"
    yield Finding(
        "tracer-residual",
        f"The tracer slows this graph by {percent(residual)}: {clean} without",
        f"A run took {duration(untouched_ms)} before it attached; it cannot detach from a graph",
        *first_offer({advice + ", or {}": Flags(frame, setup).no_tracer()}, advice),
        at_stake_ms=residual * untouched_ms,
    )


def _shared_gpu(frame: Frame, setup: Setup) -> Iterator[Finding]:
    if not (shares_its_gpu(frame) and setup.device.is_gpu):
        return
    processes, advice = gpu_processes(frame), "Measure again when it is gone"
    yield Finding(
        "shared-gpu",
        "Another process is on this GPU",
        f"{processes} processes hold memory on it; any work of theirs is in the time and power",
        *first_offer(
            {advice + ", or use another GPU: {}": Flags(frame, setup).other_gpu()}, advice
        ),
    )


def lost_cpu_share(frame: Frame) -> float:
    """What other processes and a quota took of the CPU time that the runner wanted."""
    cpu = frame.timing.cpu if frame.timing else None
    return cpu.taken_share + cpu.throttled_share if cpu else 0.0


def _shared_cpu(frame: Frame, setup: Setup) -> Iterator[Finding]:
    if not (frame.timing and (cpu := frame.timing.cpu)):
        return
    if (lost := lost_cpu_share(frame)) < LOST_CPU_SHARE:
        return
    wanted = cpu.cores / (1 - lost)
    evidence = f"Its threads were ready to use {wanted:.1f} cores, and got {cpu.cores:.1f}"
    if cpu.taken_share >= cpu.throttled_share:
        headline = f"Other processes took {percent(cpu.taken_share)} of the runner's CPU time"
        advice = Advice(
            "Measure again when they are gone, or on cores that are set aside for the run"
        )
    else:
        headline = f"A CPU quota withheld {percent(cpu.throttled_share)} of the runner's CPU time"
        limit = "Raise the CPU limit of the container or job"
        threads = Flags(frame, setup).fewer_threads(cpu.cores)
        advice = first_offer({limit + ", or use fewer threads: {}": threads}, limit)
    yield Finding(
        "shared-cpu", headline, evidence, *advice, at_stake_ms=lost * frame.timing.total_ms
    )


def _throttling(frame: Frame, setup: Setup) -> Iterator[Finding]:
    sensors = frame.sensors
    if sensors is None or (share := sensors.throttled_share or 0) < THROTTLED_SHARE:
        return
    causes = " and ".join(sensors.throttle_causes) or "an unnamed cause"
    whole = "the sensor's polls" if sensors.latest.throttled_percent is None else "the time"
    evidence = f"{percent(share)} of {whole} saw throttling"
    if sensors.mean_power_w and sensors.latest.power_cap_w:
        evidence += f", at {sensors.mean_power_w:.0f} of {sensors.latest.power_cap_w:.0f} W"
    if sensors.latest.temperature_c is not None:
        evidence += f"; it is at {sensors.latest.temperature_c:.0f} C"
    yield Finding(
        "throttling",
        f"The device is throttled by {causes}",
        evidence,
        "Check its power cap and cooling, and take the sustained rate: "
        + Flags(frame, setup).longer_run(60),
    )


def _unsettled(frame: Frame, setup: Setup) -> Iterator[Finding]:
    timing = frame.timing
    if timing is None or has_settled(frame) is not False or not timing.drift:
        return
    direction = "slower" if timing.drift > 0 else "faster"
    yield Finding(
        "unsettled",
        "The run has not settled",
        f"The later half of the runs was {percent(abs(timing.drift))} {direction} than the earlier",
        f"Measure for longer ({Flags(frame, setup).longer_run(30)}), with nothing else running",
        at_stake_ms=min(abs(timing.drift), 1) * timing.total_ms,
    )


def _inflated_nodes(frame: Frame, setup: Setup) -> Iterator[Finding]:
    profile, timing = frame.profile, frame.timing
    if not (profile and timing) or profile.clock != "host":
        return
    if profile.total_ms >= INFLATION * timing.total_ms:
        advice, batch = "Trust only the largest", Flags(frame, setup).larger_batch()
        yield Finding(
            "inflated-nodes",
            "Node times are inflated by recording them; the rate is not",
            f"They add up to {duration(profile.total_ms)}, and a clean run takes"
            f" {duration(timing.total_ms)}: each node's time includes the profiler's own",
            *first_offer({advice + ", or give them more work: {}": batch}, advice),
        )


def _precision_mismatch(frame: Frame, setup: Setup) -> Iterator[Finding]:
    asked = frame.settings.precisions if frame.settings else ()
    precision = audit(frame) if promised_types(setup, asked) else None  # slow for a large graph
    if precision is None or not precision.warnings:
        return
    fp16 = Flags(frame, setup).fp16() if "f16" in precision.promised else None
    advice = first_offer(
        {"{}, or export the model again in that type": fp16},
        "See which operators keep the wider type; tune for that type",
    )
    for warning in precision.warnings:
        headline = f"The heavy operators do not run in {' or '.join(precision.promised)}"
        yield Finding("precision", headline, warning[0].upper() + warning[1:], *advice)
