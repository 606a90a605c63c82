"""Findings that put a run's figures in doubt."""

from collections.abc import Iterator

from onnxtop.profiler.analysis.precision import audit, promised_types
from onnxtop.profiler.frame import Finding, Frame, Setup
from onnxtop.profiler.units import duration, percent, rate

THROTTLED_SHARE = 0.10
"""The share of the sensor's polls that must see throttling for it to count."""
RESIDUAL = 0.03
"""The slowdown from a tracer that cannot detach, as a share, from which it counts."""
INFLATION = 1.5
"""The ratio of the nodes' total time to a clean run's, from which they count as inflated."""


def find_unreliability(frame: Frame, setup: Setup) -> Iterator[Finding]:
    yield from _tracer_residual(frame)
    yield from _shared_gpu(frame, setup)
    yield from _throttling(frame)
    yield from _unsettled(frame)
    yield from _inflated_nodes(frame)
    yield from _precision_mismatch(frame, setup)


def gpu_processes(frame: Frame) -> int:
    """How many processes hold memory on the device. 0 where that is not known."""
    return (frame.sensors and frame.sensors.latest.processes) or 0


def _tracer_residual(frame: Frame) -> Iterator[Finding]:
    residual, untouched_ms = frame.tracing.residual or 0, frame.tracing.untouched_run_ms
    if residual < RESIDUAL or not (untouched_ms and frame.batch):
        return
    clean = f"{rate(frame.batch * 1000 / untouched_ms)} inferences/sec"
    yield Finding(
        "tracer-residual",
        f"The tracer slows this graph by {percent(residual)}: {clean} without",
        f"A run took {duration(untouched_ms)} before it attached; it cannot detach from a graph",
        "For the clean rate use perf, which traces afterwards, or --tracer none",
    )


def _shared_gpu(frame: Frame, setup: Setup) -> Iterator[Finding]:
    processes = gpu_processes(frame)
    if processes <= 1 or not setup.device.is_gpu:
        return
    others = [each.ordinal for each in setup.visible_devices if each != setup.device]
    move = f", or use another GPU: --device {others[0]}" if others else ""
    yield Finding(
        "shared-gpu",
        "Another process is on this GPU",
        f"{processes} processes hold memory on it; any work of theirs is in the time and power",
        f"Measure again when it is gone{move}",
    )


def _throttling(frame: Frame) -> Iterator[Finding]:
    sensors = frame.sensors
    if sensors is None or (share := sensors.throttled_share or 0) < THROTTLED_SHARE:
        return
    causes = " and ".join(sensors.throttle_causes) or "an unnamed cause"
    evidence = f"{percent(share)} of the sensor's polls saw throttling"
    if sensors.mean_power_w and sensors.latest.power_cap_w:
        evidence += f", at {sensors.mean_power_w:.0f} of {sensors.latest.power_cap_w:.0f} W"
    if sensors.latest.temperature_c is not None:
        evidence += f"; it is at {sensors.latest.temperature_c:.0f} C"
    yield Finding(
        "throttling",
        f"The device is throttled by {causes}",
        evidence,
        "Check its power cap and cooling, and take the sustained rate: perf --duration 60",
    )


def _unsettled(frame: Frame) -> Iterator[Finding]:
    timing = frame.timing
    if timing is None or timing.settled is not False or not timing.drift:
        return
    direction = "slower" if timing.drift > 0 else "faster"
    yield Finding(
        "unsettled",
        "The run has not settled",
        f"The later half of the runs was {percent(abs(timing.drift))} {direction} than the earlier",
        "Measure for longer (perf --duration 30), with nothing else running",
    )


def _inflated_nodes(frame: Frame) -> Iterator[Finding]:
    profile, timing = frame.profile, frame.timing
    if not (profile and timing) or profile.clock != "host":
        return
    if profile.total_ms >= INFLATION * timing.total_ms:
        yield Finding(
            "inflated-nodes",
            "Node times are inflated by recording them; the rate is not",
            f"They add up to {duration(profile.total_ms)}, and a clean run takes"
            f" {duration(timing.total_ms)}: each node's time includes the profiler's own",
            f"Trust only the largest, or give them more work: --batch {8 * (frame.batch or 1)}",
        )


def _precision_mismatch(frame: Frame, setup: Setup) -> Iterator[Finding]:
    asked = frame.settings.precisions if frame.settings else ()
    precision = audit(frame) if promised_types(setup, asked) else None  # slow for a large graph
    if precision is None or not precision.warnings:
        return
    if "f16" in precision.promised and "fp16" not in asked and setup.device.is_gpu:
        advice = "--fp16, or export the model again in that type"
    else:
        advice = "See which operators keep the wider type (perf --detailed); tune for that type"
    for warning in precision.warnings:
        headline = f"The heavy operators do not run in {' or '.join(precision.promised)}"
        yield Finding("precision", headline, warning[0].upper() + warning[1:], advice)
