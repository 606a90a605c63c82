"""Sizes worth trying for a free axis, read from a step whose inputs do not fit together."""

import math
from collections import Counter

from onnxtop.profiler.model.graph.flat_graph import Step
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.shapes.facts import Facts
from onnxtop.profiler.model.sizes.axes import Role


def sizes_nearby(step: Step, facts: Facts, role: Role) -> list[int]:
    """The sizes of a step's operands, as guesses for a free axis.

    The largest of those that they do not share comes first.
    """
    if "Conv" in step.op:
        weight = facts[step.input(1)]
        channels = (weight.dim(1) or 1) * step.attributes.get("group", 1)
        return [weight.dim(0) or 1 if "Transpose" in step.op else channels]
    counts = Counter(size for name in step.inputs for size in facts[name].dims or () if size)
    target = facts[step.input(1)].data if step.op == "Reshape" else None
    if target is not None and -1 not in target:
        counts.update(int(size) for size in target.flat)  # a length that tracing fixed
    usable = (size for size in counts if size > 1 or role is Role.CHANNELS)
    return sorted(usable, key=lambda size: (counts[size], -size))


def ratios_to_weight(step: Step, facts: Facts, model: Model) -> list[float]:
    """By how much a value is too short for the stored positions or classifier that it meets."""
    stored = [is_stored(name, model) for name in step.inputs[:2]]
    if sorted(stored) != [False, True]:
        return []
    value, weight = (facts[step.input(stored.index(each))].shape or () for each in (False, True))
    if step.op in ("Gemm", "MatMul"):
        value, weight = value[-1:], weight if step.attributes.get("transB") else weight[:-1]
    elif step.op != "Add":
        return []
    pairs = zip(reversed(value), reversed(weight), strict=False)
    return [wanted / got for got, wanted in pairs if wanted != got and min(got, wanted) > 1]


def is_stored(name: str, model: Model) -> bool:
    """Whether a value comes from the model's constants alone, and from none of its inputs."""
    step = model.flat_graph.producer.get(name)
    return model.inputs.keys().isdisjoint(model.flat_graph.sources(step) if step else [name])


def scaled(size: int, ratio: float, *, is_picture: bool) -> list[int]:
    """The sizes of an axis that might make a later value `ratio` times as long.

    A picture's patches may stand all in one row, or in rows and columns.
    """
    ratios = (math.sqrt(ratio), ratio) if is_picture else (ratio,)
    return [rounded(size * each) for each in ratios for rounded in (math.ceil, math.floor)]
