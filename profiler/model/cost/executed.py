"""What the graph says about the nodes that ONNX Runtime executed."""

import contextlib
import itertools
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import onnx

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.frame import Node, Tensor
from onnxtop.profiler.model.cost import counting
from onnxtop.profiler.model.cost.rocmlir import InexpressibleError, config_line
from onnxtop.profiler.model.graph.flat_graph import FlatGraph, Step
from onnxtop.profiler.model.graph.model_file import Model, read_model
from onnxtop.profiler.model.graph.origins import Origins, module_in_name
from onnxtop.profiler.model.graph.protos import show_shape, type_name
from onnxtop.profiler.model.shapes.facts import Fact
from onnxtop.profiler.model.shapes.products import Convolution, Operation, Product, products_of

_BLOCKED_LAYOUT = "com.microsoft.nchwc"
_LOOK_AHEAD = 64
_MAX_LISTED = 16
_MAX_TEXT = 200

_Slots = list[Tensor | None]
"""A node's inputs or outputs by position, with None for one that is absent."""


def describe_nodes(observed: Sequence[Node], optimised: Path | None, original: Model) -> list[Node]:
    """Add to the profile's nodes what the graphs tell, keeping their order and names.

    `optimised` is the graph that ONNX Runtime saved after its fusions, if it could.
    """
    flat_graph = original.flat_graph
    if optimised is not None:
        with contextlib.suppress(InputError):
            flat_graph = read_model(optimised).flat_graph
    matcher, origins = _Matcher(flat_graph), Origins(original.flat_graph)
    described = []
    for node in observed:
        try:
            whole = (
                node if node.compiled else _describe(node, matcher, origins, original.flat_graph)
            )
            described.append(whole)
        except (LookupError, TypeError, ValueError, ArithmeticError):
            described.append(node)  # a custom operator can borrow a name and mean anything by it
    return described


def _describe(node: Node, matcher: "_Matcher", origins: Origins, original: FlatGraph) -> Node:
    step, inputs = matcher.take(node)
    operation = Operation(
        node.op_type,
        step.node.domain if step else "",
        step.attributes if step else {},
        inputs,
        _with_names(node.outputs, step.outputs if step else ()),
    )
    origin = origins.find(node.name, step)
    products = products_of(operation)
    flops = counting.flops(operation)
    if products and isinstance(products[-1], Convolution):
        origin = origins.convolution(origin) or origin
        if operation.domain == _BLOCKED_LAYOUT and origin is not None:
            products = [_without_padding(products[-1], origin, original)]
            flops = float(products[0].flops)
        elif step is None:  # its groups, strides and padding are not known
            products, flops = [], None
    compute_type = counting.compute_type(operation, on_cpu=node.provider.startswith("CPU"))
    return msgspec.structs.replace(
        node,
        inputs=tuple(filter(None, operation.inputs)),
        outputs=tuple(filter(None, operation.outputs)),
        attributes={name: _show(value) for name, value in operation.attributes.items()},
        module=origins.module(origin) if origin else module_in_name(node.name),
        flops=flops,
        bytes_moved=counting.bytes_moved(operation),
        compute_type=compute_type,
        config=_config(products, compute_type),
    )


class _Matcher:
    """Finds the step behind each node of the profile, where names may be absent or repeated."""

    def __init__(self, flat_graph: FlatGraph) -> None:
        self._flat_graph = flat_graph
        self._waiting: defaultdict[tuple[str, str], deque[Step]] = defaultdict(deque)
        self._seen: dict[str, Tensor] = {}
        for step in flat_graph.steps:
            self._waiting[step.op, step.node.name].append(step)

    def take(self, node: Node) -> tuple[Step | None, _Slots]:
        """Claim the node's step, and return it with the node's inputs by slot.

        The inputs include the weights that the profile omits.
        """
        named = self._waiting[node.op_type, node.name]
        waiting = named or self._waiting[node.op_type, ""]
        match = None
        for step in itertools.islice(waiting, _LOOK_AHEAD):
            inputs = self._inputs_by_slot(step, node.inputs)
            if inputs is not None and (len(named) == 1 or self._result_agrees(step, node)):
                # The runtime may order nodes otherwise than the graph, or take another branch.
                if all(map(self._is_at_hand, filter(None, inputs))):
                    match = step, inputs
                    break
                match = match or (step, inputs)
        if match is None:
            # The profile lists no sequence or map, so the inputs of their operators never line up.
            return named.popleft() if len(named) == 1 else None, list(node.inputs)
        step, inputs = match
        waiting.remove(step)
        tensors = filter(None, (*inputs, *_with_names(node.outputs, step.outputs)))
        self._seen |= {tensor.name: tensor for tensor in tensors}
        return match

    def _is_at_hand(self, tensor: Tensor) -> bool:
        """Whether the nodes so far have left this value, in this type and shape."""
        if seen := self._seen.get(tensor.name):
            return _alike(seen, tensor)
        maker = self._flat_graph.producer.get(tensor.name)
        return maker is None or maker.op != maker.node.op_type  # no node runs for a subgraph's edge

    def _inputs_by_slot(self, step: Step, observed: Sequence[Tensor]) -> _Slots | None:
        """Line up the observed tensors with a step's inputs. None if they do not match."""
        left = deque(observed)
        omitted = sum(map(bool, step.inputs)) - len(left)
        slots: _Slots = []
        for name in step.inputs:
            stored = self._flat_graph.constants.get(name)
            weight = stored and Tensor(type_name(stored.data_type), tuple(stored.dims), name)
            if not name:
                slots.append(None)
            elif weight and omitted and not (left and _alike(left[0], weight)):
                omitted -= 1
                slots.append(weight)
            elif left and (not weight or left[0].shape == weight.shape):
                slots.append(msgspec.structs.replace(left.popleft(), name=name))
            else:
                return None
        return None if left else slots

    def _result_agrees(self, step: Step, node: Node) -> bool:
        """Whether the result has the shape that the graph declares, as far as it does."""
        if not (step.outputs and node.outputs and step.outputs[0] in self._flat_graph.declared):
            return True
        dims, shape = Fact(self._flat_graph.declared[step.outputs[0]]).dims, node.outputs[0].shape
        return dims is None or (
            len(dims) == len(shape)
            and all(d in (None, s) for d, s in zip(dims, shape, strict=True))
        )


def _alike(first: Tensor, second: Tensor) -> bool:
    return (first.dtype, first.shape) == (second.dtype, second.shape)


def _with_names(tensors: Sequence[Tensor], names: Sequence[str]) -> _Slots:
    if len(tensors) != sum(map(bool, names)):
        return list(tensors)
    left = iter(tensors)
    return [msgspec.structs.replace(next(left), name=name) if name else None for name in names]


def _without_padding(conv: Convolution, origin: Step, original: FlatGraph) -> Convolution:
    """The convolution with the channels that the original model gave it.

    The CPU's blocked layout rounds channels up, and the extra ones are no useful work.
    """
    weight = original.constants.get(origin.input(1))
    if weight is None or tuple(weight.dims[2:]) != conv.kernel:
        return conv
    groups = origin.attributes.get("group", 1)
    return replace(conv, filters=weight.dims[0], channels=weight.dims[1] * groups, groups=groups)


def _config(products: Sequence[Product], compute_type: str | None) -> str | None:
    with contextlib.suppress(InexpressibleError):
        if products and compute_type:
            return config_line(products[-1], compute_type)
    return None


def _show(value: Any) -> str:
    """An attribute as text, short enough for a line of the screen."""
    match value:
        case onnx.TensorProto():
            return f"{type_name(value.data_type)}{show_shape(value.dims)}"
        case onnx.GraphProto():
            return f"graph of {len(value.node)} nodes"
        case list() if len(value) > _MAX_LISTED:
            return f"{len(value)} values"
        case list():
            return show_shape([_show(item) for item in value])
        case float():
            return f"{value:g}"
        case bytes():
            return _show(value.decode(errors="replace"))
        case int() | str():
            text = str(value)
            return text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}..."
    return type(value).__name__
