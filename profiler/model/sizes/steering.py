"""The inputs whose values decide shapes: by choosing a branch, or by being sizes themselves."""

from collections.abc import Iterator

from onnx import TensorProto

from onnxtop.profiler.model.graph.flat_graph import MERGE, FlatGraph, Step
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import operators
from onnxtop.profiler.model.shapes.evaluation import EVALUATED
from onnxtop.profiler.model.sizes.symbols import Role

_SIZE_SLOTS = {"ConstantOfShape": 0, "Expand": 1, "Range": 1, "Reshape": 1, "Resize": 3}
_WITH_SHAPE_OPERANDS = operators("Pad Slice Split Squeeze Tile TopK Unsqueeze Upsample")
_KEEP_SIZES = operators(
    "Cast Ceil Concat Flatten Floor Identity Max Min ReduceMax Reshape Round Squeeze Unsqueeze"
) | {MERGE}
_PICKS = ("Gather", "Slice", "Split")
_INTEGERS = (TensorProto.INT32, TensorProto.INT64)
_MAX_SIZES_IN_A_ROW = 5


def steering_inputs(model: Model) -> list[str]:
    """The inputs whose values reach the condition of an If, or an operand that decides a shape."""
    steering: set[str] = set()
    for step in reversed(model.flat_graph.steps):
        passes_on = step.op in EVALUATED or step.op in ("Identity", MERGE)
        if step.op in ("If", "Range", "ConstantOfShape") or (
            passes_on and not steering.isdisjoint(step.outputs)
        ):
            steering.update(step.inputs)
        elif step.op in _SIZE_SLOTS or step.op in _WITH_SHAPE_OPERANDS:
            steering.update(step.inputs[1:])
    return [name for name in model.inputs if name in steering]


def roles_of_values(model: Model, name: str, count: int) -> list[Role]:
    """The role of each of the `count` values in a row of an input, if they are sizes.

    The last two are a height and a width: of a picture if the graph resizes to them, or else of a
    grid. Empty for other inputs, and for those that an operator takes whole, which it constrains.
    """
    if not 0 < count <= _MAX_SIZES_IN_A_ROW:
        return []
    is_whole = model.inputs[name].type.tensor_type.elem_type in _INTEGERS
    sized = {step.op for step in _steps_sized_by(model.flat_graph, name, is_whole=is_whole)}
    plane = Role.IMAGE if "Resize" in sized else Role.GRID
    return [*[Role.OPERAND] * (count - 2), plane, plane][:count] if sized else []


def _steps_sized_by(flat_graph: FlatGraph, name: str, *, is_whole: bool) -> Iterator[Step]:
    """The steps that take a size from an input, once it has been picked out or divided."""
    reached = [(name, False)]
    seen = set(reached)
    for value, is_worked in reached:  # grows as it goes
        for step, slot in flat_graph.consumers(value):
            if is_worked and _SIZE_SLOTS.get(step.op) == slot:
                yield step
            # A fraction that is multiplied is a scale, and no size.
            is_arithmetic = (step.op, slot) == ("Div", 0) or (step.op == "Mul" and is_whole)
            works = is_arithmetic or (step.op in _PICKS and slot == 0)
            if works or (step.op in _KEEP_SIZES and (slot == 0 or step.op != "Reshape")):
                onward = {(output, is_worked or works) for output in step.outputs} - seen
                reached += onward
                seen |= onward
