"""Patterns among the nodes that were executed: arithmetic on shapes, and attention in pieces."""

from collections.abc import Iterator, Mapping, Sequence

from onnxtop.profiler.frame import Instruction

_LONGEST_SHAPE = 64
_SHAPE_TYPES = ("int64", "int32", "bool")
_SOFTMAXES = ("Softmax", "BiasSoftmax", "QLinearSoftmax")
# What exporters put between attention's two products, to scale, mask, cast and reshape the scores.
_ON_SCORES = frozenset((
    "Add", "Cast", "Clip", "DequantizeLinear", "Div", "Dropout", "DynamicQuantizeLinear", "Max",
    "Mul", "QuantizeLinear", "Reshape", "Sub", "Tanh", "Where",
))  # fmt: skip
_MOST_STEPS = 6


def computes_shapes(instruction: Instruction) -> bool:
    """Whether a node reads a shape, or works on nothing but short lists of integers."""
    if not (node := instruction.node) or not node.outputs or len(node.outputs[0].shape) > 1:
        return False
    if node.op_type in ("Shape", "Size"):
        return True
    has_integers = False
    for tensor in node.inputs + node.outputs:  # a plain loop, as it runs for each node and frame
        if (shape := tensor.shape) and (len(shape) > 1 or shape[0] > _LONGEST_SHAPE):
            return False
        has_integers = has_integers or tensor.dtype in _SHAPE_TYPES
    return has_integers


def unfused_attention(instructions: Sequence[Instruction]) -> list[list[Instruction]]:
    """Each chain of nodes that goes from one product, through a softmax, to another."""
    if not any(each.group in _SOFTMAXES for each in instructions):
        return []
    makers = {
        tensor.name: each
        for each in instructions
        if each.node
        for tensor in each.node.outputs
        if tensor.name
    }
    chains = (
        chain
        for each in instructions
        if _is_product(each)
        for chain in _chains_to_a_product([each], makers)
        if any(step.group in _SOFTMAXES for step in chain) and _has_no_weight(chain[0], makers)
    )
    return list({chain[-1].name: chain for chain in chains}.values())


def _chains_to_a_product(
    chain: list[Instruction], makers: Mapping[str, Instruction]
) -> Iterator[list[Instruction]]:
    """The ways in which `chain` goes back, by work on scores alone, to the product before it."""
    assert chain[0].node
    operands = chain[0].node.inputs
    for maker in filter(None, (makers.get(tensor.name) for tensor in operands)):
        if _is_product(maker):
            yield [maker, *chain]
        elif len(chain) <= _MOST_STEPS and (maker.group in _ON_SCORES or maker.group in _SOFTMAXES):
            yield from _chains_to_a_product([maker, *chain], makers)


def _is_product(instruction: Instruction) -> bool:
    is_named_so = "MatMul" in instruction.group or instruction.group == "Einsum"
    return is_named_so and instruction.node is not None


def _has_no_weight(product: Instruction, makers: Mapping[str, Instruction]) -> bool:
    """A product with a weight before a softmax is a classifier or a router."""
    assert product.node
    return all(tensor.name in makers for tensor in product.node.inputs[:2])
