"""Which tensors are alive at each node, estimated from their shapes.

A tensor lives from the node that makes it to the last that reads it. Workspaces are not seen, and
nor is what an operator does in place.
"""

import heapq
import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from onnxtop.profiler.frame import Activations, Node, Tensor
from onnxtop.profiler.units import byte_size

_VIEWS = frozenset(("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"))
_MOST_POINTS = 512
_MOST_TENSORS = 30


@dataclass(slots=True)
class _Buffer:
    tensor: Tensor
    first: int
    last: int


def tensor_bytes(tensor: Tensor) -> int:
    return byte_size(tensor.dtype, tensor.shape)


def live_activations(
    nodes: Sequence[Node], edge: Collection[str], *, counts_edge: bool = True
) -> Activations | None:
    """Follow the tensors through `nodes`, which are in order of execution.

    `edge` names the model's inputs and outputs, which the caller holds to the end. Without
    `counts_edge` they are left out, as a generation's cache is.
    """
    if not nodes:
        return None
    buffers = [
        each for each in _buffers(nodes, edge) if counts_edge or each.tensor.name not in edge
    ]
    changes = [0] * (len(nodes) + 1)
    for each in buffers:
        size = tensor_bytes(each.tensor)
        changes[each.first] += size
        changes[each.last + 1] -= size
    live = list(itertools.accumulate(changes[:-1]))
    peak = live.index(max(live))
    alive = [each.tensor for each in buffers if each.first <= peak <= each.last]
    stride = math.ceil(len(live) / _MOST_POINTS)
    return Activations(
        live_bytes=tuple(max(live[n : n + stride]) for n in range(0, len(live), stride)),
        nodes=len(nodes),
        peak_node=nodes[peak].name or nodes[peak].op_type,
        peak_index=peak,
        largest=tuple(heapq.nlargest(_MOST_TENSORS, alive, key=tensor_bytes)),
        tensors=len(alive),
    )


def _buffers(nodes: Sequence[Node], edge: Collection[str]) -> list[_Buffer]:
    """Whatever else no node makes is a weight."""
    buffers: list[_Buffer] = []
    named: dict[str, _Buffer] = {}
    end = len(nodes) - 1
    for index, node in enumerate(nodes):
        for tensor in node.inputs:
            if buffer := named.get(tensor.name):
                buffer.last = max(buffer.last, index)
            elif tensor.name in edge:
                named[tensor.name] = _Buffer(tensor, 0, end)
                buffers.append(named[tensor.name])
        for tensor in node.outputs if node.op_type != "If" else ():  # its branch makes them
            if node.op_type in _VIEWS and node.inputs and tensor.name not in edge:
                if viewed := named.get(node.inputs[0].name):
                    named[tensor.name] = viewed
                continue
            buffers.append(_Buffer(tensor, index, end if tensor.name in edge else index))
            if tensor.name:
                named[tensor.name] = buffers[-1]
    return buffers
