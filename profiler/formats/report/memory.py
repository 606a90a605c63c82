"""A report's lines and JSON figures on memory."""

from collections.abc import Iterator

from onnxtop.profiler.analysis.memory import Fit, fullest, largest_fit
from onnxtop.profiler.formats.report.dialect import MemoryFigures
from onnxtop.profiler.frame import Allocator, Frame, Memory
from onnxtop.profiler.units import duration, size

LABELS = ("Load time", "Allocator", "Estimate")


def memory_figures(frame: Frame) -> MemoryFigures | None:
    if frame.memory is None:
        return None
    _, peak = fullest(frame) or ("", None)
    fit = largest_fit(frame, peak.peak_bytes if peak else 0)
    return MemoryFigures(
        weights_bytes=frame.memory.weights_bytes,
        cache_bytes=frame.generation.cache_bytes if frame.generation else 0,
        peak_activation_bytes=peak.peak_bytes if peak else None,
        peak_node=peak.peak_node if peak else None,
        held_bytes=frame.sensors.run_memory_bytes if frame.sensors else None,
        largest_batch=fit.batch if fit else None,
        largest_context=fit.context if fit else None,
        load_ms=frame.memory.load_ms,
    )


def memory_lines(frame: Frame) -> Iterator[tuple[str, str]]:
    if not (memory := frame.memory):
        return
    if memory.allocator:
        yield "Allocator", describe_allocator(memory.allocator)
    parts = [f"{size(memory.weights_bytes)} of weights"]
    phase, peak = fullest(frame) or ("", None)
    if peak:
        where = f"{peak.peak_node} in {phase}" if phase else peak.peak_node
        parts.append(f"{size(peak.peak_bytes)} of activations at their peak, at {where}")
    yield "Estimate", ", and ".join(parts)
    if fit := largest_fit(frame, peak.peak_bytes if peak else 0):
        yield "Estimate", describe_fit(fit)
    yield "Load time", describe_load_time(memory)


def describe_allocator(allocator: Allocator) -> str:
    return f"holds {size(allocator.held_bytes)}, and had up to {size(allocator.peak_bytes)} in use"


def describe_fit(fit: Fit) -> str:
    sizes = []
    if fit.batch:
        sizes.append(f"a batch of about {_roughly(fit.batch)}")
    if fit.context:
        sizes.append(f"a cache of about {_roughly(fit.context)} tokens a sequence")
    return f"{' or '.join(sizes)} fits the {size(fit.room_bytes)} left after loading"


def describe_load_time(memory: Memory) -> str:
    load, first = duration(memory.load_ms), duration(memory.first_ms)
    return f"{load} to build the session, {first} for the first run"


def _roughly(count: int) -> str:
    """Rounded down to two digits, since the third would be made up."""
    unit = 10 ** max(len(str(count)) - 2, 0)
    return f"{count // unit * unit:,}"
