"""Why a card is slower than another: what its sensors, its host and its kernels show."""

from collections.abc import Iterator

from onnxtop.profiler import units
from onnxtop.profiler.analysis.compare import Cause, compare
from onnxtop.profiler.analysis.findings.reliability import (
    LOST_CPU_SHARE,
    THROTTLED_SHARE,
    describe_throttled_share,
    gpu_processes,
    lost_cpu_share,
)
from onnxtop.profiler.frame import Frame, Reading

_LOW_CLOCK = 0.95
_MOST_KERNELS = 2
_MAIN_SHARE = 0.5


def conditions_behind(slow: Frame, usual: Frame) -> Iterator[str]:
    """What is amiss with a card, and is not with the usual one."""
    now, normal = (f.sensors.latest if f.sensors else Reading() for f in (slow, usual))
    if slow.sensors and _throttled(slow) >= _throttled(usual) + THROTTLED_SHARE:
        causes = " and ".join(slow.sensors.throttle_causes) or "an unnamed cause"
        yield f"throttled by {causes} in {describe_throttled_share(slow.sensors)}"
    for name, own, other, unit in (
        ("clock", now.clock_mhz, normal.clock_mhz, "MHz"),
        ("memory clock", now.memory_clock_mhz, normal.memory_clock_mhz, "MHz"),
        ("power cap", now.power_cap_w, normal.power_cap_w, "W"),
    ):
        if own and other and own < _LOW_CLOCK * other:
            yield f"{name} {own:.0f} {unit}, not {other:.0f}"
    if gpu_processes(slow) > max(gpu_processes(usual), 1):
        yield "another process is on the GPU"
    if (lost := lost_cpu_share(slow)) >= lost_cpu_share(usual) + LOST_CPU_SHARE:
        yield f"the host's CPU is short: it waited for {units.percent(lost)} of its time"


def kernels_behind(slow: Frame, usual: Frame) -> str | None:
    """Where the extra time goes. Both frames must be whole."""
    comparison = compare("", usual, slow, threshold=0)
    causes = [cause for cause in comparison.causes if cause.change_ms > 0]
    if not (causes and comparison.change_ms and slow.profile):
        return None
    outside_ms = sum(cause.change_ms for cause in causes if cause.kind == "overhead")
    if outside_ms > _MAIN_SHARE * comparison.change_ms:
        return f"the host's CPU: {units.duration(outside_ms)} more is outside the kernels"
    kind = "kernel" if any(cause.kind == "kernel" for cause in causes) else "operator"
    named = [_in_words(cause) for cause in causes if cause.kind == kind]
    return ", ".join(named[:_MOST_KERNELS]) or None


def _in_words(cause: Cause) -> str:
    now = f"{cause.name} takes {units.duration(cause.new_ms or 0)}"
    return f"{now}, not {units.duration(cause.old_ms)}" if cause.old_ms else f"{now}, only here"


def _throttled(frame: Frame) -> float:
    return (frame.sensors and frame.sensors.throttled_share) or 0.0
