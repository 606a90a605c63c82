"""A compiled program as plain data, which holds no weights."""

import math
import re
from typing import Annotated

import msgspec

from onnxtop.profiler.units import bits

CODE_OBJECT = "gpu::code_object"
PARAMETER = "@param"
RETURN = "@return"

_MAX_AXES, _MAX_BYTES = 64, 2**50
_Sizes = Annotated[
    tuple[Annotated[int, msgspec.Meta(ge=0)], ...], msgspec.Meta(max_length=_MAX_AXES)
]
_DTYPES = {"float": "float32", "half": "float16", "double": "float64", "bf16": "bfloat16"}
_FP8 = re.compile("^fp8")


class Shape(msgspec.Struct, frozen=True, gc=False):
    """MIGraphX's shape. It writes an empty list as nil at times, so each may be None."""

    type: str
    """Such as `half_type`."""
    lens: _Sizes | None = None
    strides: _Sizes | None = None
    sub_shapes: "tuple[Shape, ...] | None" = None
    dynamic_dimensions: object = None
    """In place of `lens` in a program for several sizes. Its form changes between releases."""

    def __post_init__(self) -> None:
        if math.prod(filter(None, self.lens or ())) * max(_width(self), 1) > _MAX_BYTES:
            raise ValueError("no GPU holds such a tensor")

    @property
    def parts(self) -> "tuple[Shape, ...]":
        """The members of a tuple, or else the shape itself."""
        return self.sub_shapes or (self,)

    @property
    def dtype(self) -> str:
        """The type, as `frame.Tensor` spells it."""
        name = self.type.removesuffix("_type")
        return _DTYPES.get(name) or _FP8.sub("float8_", name)

    @property
    def elements(self) -> int:
        return math.prod(self.lens or (0,))

    @property
    def stored(self) -> int:
        """How many of its elements are in memory: a broadcast repeats the others."""
        axes = zip(self.lens or (), self.strides or (), strict=False)
        return self.elements and math.prod(size for size, stride in axes if stride)

    @property
    def bytes(self) -> int:
        return sum(part.stored * _width(part) for part in self.parts)


class Instruction(msgspec.Struct, frozen=True, gc=False):
    """One line of a program."""

    name: str
    """`@7`, or a parameter's own name."""
    operator: str
    attributes: dict[str, str]
    """Those that the driver prints, as it prints them."""
    arguments: tuple[str, ...]
    """The names of earlier instructions."""
    shape: Shape
    modules: tuple[str, ...] = ()
    """The branches or the body that it runs."""
    debug_symbols: tuple[str, ...] = ()
    """The names of ONNX nodes and weights that went into it, or into its neighbours."""

    @property
    def symbol(self) -> str | None:
        """The name of its kernel, if it is a code object."""
        return self.attributes.get("symbol_name") if self.operator == CODE_OBJECT else None


class Program(msgspec.Struct, frozen=True):
    """What one `.mxr` file holds."""

    modules: dict[str, tuple[Instruction, ...]]
    """The instructions of each, in order of execution. One is named `main`."""
    streams: int = 1

    @property
    def main(self) -> tuple[Instruction, ...]:
        return self.modules["main"]


def _width(shape: Shape) -> int:
    """The bytes of one element. A packed type, such as `fp4x2`, counts its bytes as elements."""
    return 1 if shape.type.startswith("fp4") else bits(shape.dtype) // 8
