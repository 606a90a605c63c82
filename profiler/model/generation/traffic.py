"""How many bytes of its weights a decode step reads."""

from onnxtop.profiler.model.generation.limits import ROTARY_TABLE_SLOTS
from onnxtop.profiler.model.graph.flat_graph import Step
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import Shape, type_name
from onnxtop.profiler.model.shapes.branches import Branches
from onnxtop.profiler.model.shapes.facts import Facts
from onnxtop.profiler.units import byte_size

_EXPERTS = ("MoE", "QMoE")
_LOOK_UPS = ("Gather", "GatherBlockQuantized")


def weights_read(model: Model, facts: Facts, batch: int, *, halved: bool) -> int:
    """The bytes read in a step with these facts. `halved` is for fp32 that runs in 16 bits."""
    graph, total = model.flat_graph, 0.0
    branches = Branches(graph)
    for name, tensor in graph.constants.items():
        shape, dtype = tuple(tensor.dims), type_name(tensor.data_type)
        shares = (
            _share_read(step, slot, shape, batch)
            for step, slot in graph.consumers(name)
            if branches.is_certain(step, facts)
        )
        size = byte_size("float16" if halved and dtype == "float32" else dtype, shape)
        total += size * max(shares, default=0)
    return round(total)


def _share_read(step: Step, slot: int, shape: Shape, batch: int) -> float:
    if step.op in _LOOK_UPS or slot in ROTARY_TABLE_SLOTS.get(step.op, ()):
        rows = batch
    elif step.op in _EXPERTS:
        rows = batch * step.attributes.get("k", 1)  # at most: tokens may share an expert
    else:
        return 1
    return min(1, rows / shape[0]) if shape and shape[0] else 1
