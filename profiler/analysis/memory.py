"""What fills a run's memory, and how much larger a run would fit. These are estimates."""

import math
from typing import NamedTuple

from onnxtop.profiler.frame import Activations, Frame, Memory
from onnxtop.profiler.model.cost.liveness import live_activations
from onnxtop.profiler.units import byte_size


class Fit(NamedTuple):
    """The largest sizes that the memory has room for, each with all else as it is."""

    batch: int | None
    context: int | None
    """Tokens of each sequence, whether or not the model has that many positions."""
    room_bytes: int
    """What was free once the model had loaded."""


def activations(frame: Frame) -> Activations | None:
    """Those of the frame's last phase: from its nodes as executed, or else from the graph."""
    if frame.memory and frame.memory.from_graph:
        return frame.memory.from_graph.get(frame.phases[-1].name if frame.phases else "")
    if not (frame.setup and frame.profile) or frame.setup.fused:
        return None
    nodes = [each.node for each in frame.profile.instructions if each.node]
    if not any(tensor.name for node in nodes for tensor in node.outputs):
        return None
    edge = {each.name for each in frame.setup.inputs}.union(
        frame.memory.outputs if frame.memory else ()
    )
    return live_activations(nodes, edge, counts_edge=not frame.generation)


def fullest(frame: Frame) -> tuple[str, Activations] | None:
    """The name of the phase whose activations are the largest, and those."""
    names = [phase.name for phase in frame.phases] or [""]
    known = [(name, found) for name in names if (found := activations(frame.of_phase(name)))]
    return max(known, key=lambda each: each[1].peak_bytes, default=None)


def largest_fit(frame: Frame, peak_bytes: int) -> Fit | None:
    """Scale what this run needs beyond the loaded model, as if all of it grew with the batch."""
    memory, setup, generation = frame.memory, frame.setup, frame.generation
    if not (memory and setup and frame.batch and frame.timing) or memory.grown_bytes is None:
        return None
    if frame.is_mix or (frame.load and frame.load.concurrency > 1):
        return None  # what it holds is not of one run
    cache_bytes = 0
    if generation:  # one that is copied exists twice during a step
        cache_bytes = generation.cache_bytes * (1 if generation.cache_is_shared else 2)
    need, room = _need_and_room(memory, memory.grown_bytes, on_gpu=setup.device.is_gpu)
    if not generation:  # the feed was there before the model
        feed = sum(byte_size(each.dtype, each.shape) for each in setup.inputs)
        need, room = need + feed, room + feed
    if not (need := max(need, peak_bytes + cache_bytes)):
        return None
    batch = max(math.floor(frame.batch * room / need), frame.batch) if setup.batch_is_free else None
    context = None
    if generation and cache_bytes:
        tokens = generation.prompt_tokens + generation.new_tokens
        context = tokens + math.floor(tokens * max(room - need, 0) / cache_bytes)
    return Fit(batch, context, memory.free_bytes) if batch or context else None


def _need_and_room(memory: Memory, grown_bytes: int, *, on_gpu: bool) -> tuple[int, int]:
    """On a GPU, the first runs also load libraries, and the allocator takes more than it needs.

    Neither grows with the batch, so only what the allocator has had in use counts.
    """
    allocator = memory.allocator
    if not (on_gpu and allocator):
        return grown_bytes, memory.free_bytes
    libraries = max(grown_bytes - (allocator.held_bytes - allocator.loaded_bytes), 0)
    return allocator.peak_bytes - allocator.loaded_bytes, memory.free_bytes - libraries
