"""`--layers`: comparing the tensors inside the two sides, a few of them at a time."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from onnx import GraphProto

from onnxtop.profiler.accuracy.layers import compare_tensor, worst_layer
from onnxtop.profiler.accuracy.verdict import Layer
from onnxtop.profiler.model.fp16.converter import FP16_SUFFIX
from onnxtop.profiler.model.graph.protos import in_dependency_order
from onnxtop.profiler.model.shapes.facts import Facts
from onnxtop.profiler.runner.verifying.edits import expose
from onnxtop.profiler.runner.verifying.side import Side
from onnxtop.profiler.units import byte_size

# A run holds all its outputs, so each group of tensors needs a session of its own on both sides.
_GROUP_BYTES = 32 << 20
_MOST_GROUPS = 32


def compare_layers(
    tested: Side,
    reference: Side,
    facts: Facts,
    tolerance: float,
    on_percent: Callable[[int], None],
) -> tuple[list[Layer], Layer | None]:
    """The tensors that both sides have, in order of execution, and where the error enters.

    Exposing a tensor undoes the fusion that it is part of, and that may change the error. So only
    those that outlive the fusions are taken, and then those within the worst of them.
    """
    nodes = in_dependency_order(reference.graph)
    makers = {name: node for node in nodes for name in node.output if name}
    counterparts = _counterparts(tested.graph)
    # The optimiser copies a DequantizeLinear for each reader, so to expose one undoes no fusion.
    restored = {node.output[0] for node in tested.graph.node if node.op_type == "DequantizeLinear"}
    survivors = tested.surviving_values | restored
    shared = [
        name
        for name in makers
        if name in counterparts
        and name not in reference.model.flat_graph.constants
        and (not facts[name].element_type or "float" in facts[name].dtype)
    ]

    def measure(names: Sequence[str]) -> dict[str, Layer]:
        wanted = reference.run(functools.partial(expose, names=names))
        got = tested.run(functools.partial(expose, names=[counterparts[name] for name in names]))
        pairs = {name: (wanted.get(name), got.get(counterparts[name])) for name in names}
        return {
            name: compare_tensor(makers[name].name or name, name, expected, actual)
            for name, (expected, actual) in pairs.items()
            if expected is not None and actual is not None
            if expected.shape == actual.shape and expected.dtype.kind == actual.dtype.kind == "f"
        }

    layers: dict[str, Layer] = {}
    groups = list(_groups([name for name in shared if counterparts[name] in survivors], facts))
    for done, group in enumerate(groups):
        on_percent(100 * done // len(groups))
        layers |= measure(group)

    if worst := worst_layer(layers, nodes, tolerance):
        inside = _hidden_before(worst.tensor, {n: makers[n].input for n in makers}, layers)
        for group in _groups([name for name in shared if name in inside], facts):
            layers |= measure(group)
        worst = worst_layer(layers, nodes, tolerance)
    return [layers[name] for name in makers if name in layers], worst


def _counterparts(graph: GraphProto) -> dict[str, str]:
    """For each name that a tensor may have in the reference, the tensor that stands for it here."""
    makers = {name: node for node in graph.node for name in node.output}
    # Where a value has both forms, the converter made the one and cast it to the other.
    names = {name.removesuffix(FP16_SUFFIX): name for name in reversed(makers)}
    for node in graph.node:
        rounding = makers.get(node.input[0]) if node.op_type == "DequantizeLinear" else None
        if rounding and rounding.op_type == "QuantizeLinear":
            names[rounding.input[0].removesuffix(FP16_SUFFIX)] = node.output[0]
    return names


def _hidden_before(
    tensor: str, operands: Mapping[str, Sequence[str]], measured: Mapping[str, Layer]
) -> set[str]:
    """The values between a tensor and the nearest measured ones that it is made of."""
    hidden: set[str] = set()
    pending = list(operands[tensor])
    while pending:
        if (name := pending.pop()) in operands and name not in measured and name not in hidden:
            hidden.add(name)
            pending += operands[name]
    return hidden


def _groups(names: Sequence[str], facts: Facts) -> Iterator[list[str]]:
    sizes = {name: byte_size("float32", facts[name].shape or ()) for name in names}
    typical = max(sum(sizes.values()) // max(len(sizes), 1), _GROUP_BYTES // _MOST_GROUPS)
    sizes |= {name: typical for name in names if facts[name].shape is None}
    room = max(_GROUP_BYTES, sum(sizes.values()) // _MOST_GROUPS)
    group: list[str] = []
    held = 0
    for name in names:
        if group and held + sizes[name] > room:
            yield group
            group, held = [], 0
        group.append(name)
        held += sizes[name]
    if group:
        yield group
