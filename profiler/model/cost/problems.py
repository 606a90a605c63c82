"""The convolutions, matrix products and attentions of a model, read from its graph alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from onnxtop.profiler.frame import Tensor
from onnxtop.profiler.model.graph.flat_graph import MAX_HOPS, FlatGraph, Step
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import compute_type_of
from onnxtop.profiler.model.inputs.making import Inputs, infer_shapes
from onnxtop.profiler.model.shapes.facts import Facts
from onnxtop.profiler.model.shapes.products import (
    WITH_PRODUCTS,
    Attention,
    MatrixProduct,
    Operation,
    Product,
    products_of,
)
from onnxtop.profiler.settings import RunSettings

_QUANTISERS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear")
_REARRANGE = ("Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_KEEP_LAYOUT = ("Cast", "Div", "Identity", "Mul", *_QUANTISERS)
# What exporters put between attention's two products: scaling, masking and soft-capping.
_AROUND_SOFTMAX = ("Add", "Dropout", "Max", "Reshape", "Sub", "Tanh", "Where", *_KEEP_LAYOUT)


@dataclass(frozen=True)
class Problem:
    """A convolution, matrix product, attention or recurrent layer, and the steps that do it."""

    steps: tuple[Step, ...]
    product: Product | None
    """What it computes. None where its shapes do not follow from those of the inputs."""
    compute_type: str

    @property
    def is_pattern(self) -> bool:
        """Whether it is an attention made of two matrix products.

        Those two are problems in their own right.
        """
        return len(self.steps) > 1


def find_problems(model: Model, inputs: Inputs, settings: RunSettings) -> list[Problem]:
    """List the model's problems in the order of the graph.

    They have the types that the precision flags would give.
    """
    flat_graph, facts = model.flat_graph, infer_shapes(model, inputs)
    problems: list[Problem] = []
    multiplications: dict[Step, Problem] = {}
    for step in flat_graph.steps:
        if step.op not in WITH_PRODUCTS:
            continue
        operation = operation_of(step, facts)
        computed = lowered_type(
            _compute_type(flat_graph, facts, step, operation.weight_slot), settings
        )
        products: list[Product | None] = [*products_of(operation)] or [None]
        for product in products:
            if isinstance(product, MatrixProduct) and "MatMul" in step.op:
                product = _with_transposes(flat_graph, step, product, operation.weight_slot)
                multiplications[step] = Problem((step,), product, computed)
                problems += _attention_ending_at(flat_graph, step, multiplications)
            problems.append(Problem((step,), product, computed))
    return problems


def operation_of(step: Step, facts: Facts) -> Operation:
    inputs, outputs = _tensors(step.inputs, facts), _tensors(step.outputs, facts)
    return Operation(step.op, step.node.domain, step.attributes, inputs, outputs)


def _tensors(names: tuple[str, ...], facts: Facts) -> list[Tensor | None]:
    return [
        None if (shape := facts[name].shape) is None else Tensor(facts[name].dtype, shape)
        for name in names
    ]


def _compute_type(flat_graph: FlatGraph, facts: Facts, step: Step, weight_slot: int) -> str:
    """The type that a step computes in.

    A product of two dequantised operands runs in their quantised type.
    """
    if step.op.startswith("DynamicQuantize"):
        return "i8"
    quantised = set()
    for name in (step.input(0), step.input(weight_slot)):
        source = flat_graph.behind(name, _REARRANGE)
        is_quantised = source is not None and source.op == "DequantizeLinear"
        quantised.add(source and is_quantised and compute_type_of(facts[source.input(0)].dtype))
    match list(quantised):
        case [str(shared)]:
            return shared
    dtype = facts[step.input(0)].dtype
    return compute_type_of(dtype) or dtype


def lowered_type(compute_type: str, settings: RunSettings) -> str:
    """A compute type after the precision flags, as MIGraphX lowers it.

    The 8-bit flags take convolutions and products of any float type.
    """
    if compute_type in ("f64", "f32", "f16", "bf16") and (settings.int8 or settings.fp8):
        return "i8" if settings.int8 else "fp8"
    if compute_type == "f32" and (settings.fp16 or settings.bf16):
        return "f16" if settings.fp16 else "bf16"
    return compute_type


def _with_transposes(
    flat_graph: FlatGraph, step: Step, product: MatrixProduct, weight_slot: int
) -> MatrixProduct:
    """The product with any Transpose of an operand's last axis folded in, as a compiler does."""

    def is_transposed(slot: int) -> bool:
        source = flat_graph.behind(step.input(slot), _KEEP_LAYOUT)
        if source is None or source.op != "Transpose":
            return False
        order = source.attributes.get("perm") or [1, 0]
        return bool(order[-2:-1] == [len(order) - 1])

    return replace(
        product,
        transposed_a=product.transposed_a != is_transposed(0),
        transposed_b=product.transposed_b != is_transposed(weight_slot),
    )


def _attention_ending_at(
    flat_graph: FlatGraph, last: Step, known: dict[Step, Problem]
) -> list[Problem]:
    """The attention whose second matrix product is `last`, as a list of one or none."""
    weighted = known[last].product
    for softmax in _steps_behind(flat_graph, last.input(0), _AROUND_SOFTMAX):
        if "Softmax" not in softmax.op:
            continue
        for first in _steps_behind(flat_graph, softmax.input(0), _AROUND_SOFTMAX):
            scores = known[first].product if first in known else None
            if (
                isinstance(scores, MatrixProduct)
                and isinstance(weighted, MatrixProduct)
                and (scores.g, scores.m, scores.n) == (weighted.g, weighted.m, weighted.k)
            ):
                attention = Attention(scores.g, scores.m, scores.n, scores.k, weighted.n)
                return [Problem((first, last), attention, known[first].compute_type)]
    return []


def _steps_behind(flat_graph: FlatGraph, name: str, skipped: tuple[str, ...]) -> Iterator[Step]:
    """The steps that lead to a value, the nearest first, looking through the skipped ones.

    Unlike `FlatGraph.behind`, it follows every input.
    """
    names = [name]
    for _ in range(MAX_HOPS):
        steps = dict.fromkeys(
            flat_graph.producer[name] for name in names if name in flat_graph.producer
        )
        yield from (step for step in steps if step.op not in skipped)
        names = [name for step in steps if step.op in skipped for name in step.inputs]
