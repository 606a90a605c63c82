"""A program's instructions as text, in the words of `migraphx-driver`."""

from collections.abc import Iterator, Sequence

from onnxtop.profiler.backends.amd.program.instructions import (
    PARAMETER,
    RETURN,
    Instruction,
    Program,
    Shape,
)

_POOLING_MODES = {0: "average", 1: "max", 2: "lpnorm"}


def listing(program: Program) -> Iterator[str]:
    """The lines that `migraphx-driver read` prints, less the values of small literals."""
    for module, instructions in program.modules.items():
        yield f'module: "{module}"'
        yield from (f"{each.name} = {instruction_text(each)}" for each in instructions)
        yield ""


def instruction_text(instruction: Instruction) -> str:
    """All of its line that follows `@7 = `."""
    text = _operator_text(instruction)
    if instruction.arguments:
        text += f"({','.join(instruction.arguments)})"
    if instruction.modules:
        text += f", [{', '.join(instruction.modules)}]"
    if instruction.operator != RETURN:
        text += f" -> {shape_text(instruction.shape)}"
    if instruction.debug_symbols:
        text += f" # {', '.join(instruction.debug_symbols)}"
    return text


def signature(result: Shape, arguments: Sequence[Shape]) -> str:
    """What `perf --detailed` adds to a group: `<half_type(1x8:0x1, 1x8)>`."""
    return f"<{result.type}({', '.join(map(_sizes_text, arguments))})>"


def shape_text(shape: Shape) -> str:
    if shape.sub_shapes:
        return f"[{', '.join(map(shape_text, shape.sub_shapes))}]"
    if shape.dynamic_dimensions:
        return f"dynamic, {shape.type}, {attribute_text('', shape.dynamic_dimensions)}"
    return f"{shape.type}, {_braced(shape.lens or ())}, {_braced(shape.strides or ())}"


def attribute_text(key: str, value: object) -> str:
    """The value of an operator's field, as C++ streams it."""
    match value:
        case int() if key == "mode":
            return _POOLING_MODES.get(value, str(value))
        case bool():
            return str(int(value))
        case float():
            return f"{value:g}"
        case list():
            return _braced([attribute_text("", each) for each in value])
        case dict():
            fields = (f"{name}={attribute_text(name, each)}" for name, each in value.items())
            return f"{{{','.join(fields)}}}"
        case bytes():
            return f"{{binary_object: {len(value)}}}"
    return "nullopt" if value is None else str(value)


def _operator_text(instruction: Instruction) -> str:
    operator, attributes = instruction.operator, instruction.attributes
    if operator == PARAMETER:
        return f"{operator}:{attributes.get('parameter', instruction.name)}"
    if operator == "@literal":
        return operator + "{ ... }"
    fields = ",".join(f"{key}={value}" for key, value in attributes.items())
    if instruction.symbol:
        fields += ","
    return f"{operator}[{fields}]" if fields else operator


def _sizes_text(shape: Shape) -> str:
    sizes = "x".join(map(str, shape.lens or ()))
    return sizes if _is_standard(shape) else f"{sizes}:{'x'.join(map(str, shape.strides or ()))}"


def _is_standard(shape: Shape) -> bool:
    """Whether it is dense and row-major. The stride of an axis of one element means nothing."""
    expected = 1
    for size, stride in reversed(list(zip(shape.lens or (), shape.strides or (), strict=False))):
        if size > 1 and stride != expected:
            return False
        expected *= size
    return not shape.sub_shapes


def _braced(values: Sequence[object]) -> str:
    return f"{{{', '.join(map(str, values))}}}"
