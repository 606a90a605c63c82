"""What is known of a value without running the model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, cast

import onnx
from onnx import helper

from onnxtop.profiler.model.graph.protos import Array, Shape, type_name

MAX_TRACKED = 64
"""The most elements that a tensor may have for its values to be followed.

That takes in all arithmetic on shapes.
"""

Dims = tuple[int | None, ...]


@dataclass(frozen=True, eq=False)
class Fact:
    """What is known of one value: its type and shape and, if it is small, its data."""

    type: onnx.TypeProto = field(default_factory=onnx.TypeProto)
    data: Array | None = None

    @classmethod
    def tensor(cls, element_type: int, dims: Sequence[int | None] | None) -> Self:
        """The fact of a tensor whose data is not known."""
        return cls(helper.make_tensor_type_proto(element_type, dims))

    @classmethod
    def of(cls, array: Array, most: int = MAX_TRACKED) -> Self:
        """The fact of an array, which keeps its data if that is a few numbers."""
        element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        tracked = array.size <= most and array.dtype.kind in "biuf"
        kind = helper.make_tensor_type_proto(element_type, array.shape)
        return cls(kind, array if tracked else None)

    @cached_property
    def is_typed(self) -> bool:
        return self.type.WhichOneof("value") is not None

    @property
    def element_type(self) -> int:
        return self.type.tensor_type.elem_type

    @property
    def dtype(self) -> str:
        return type_name(self.element_type)

    @cached_property
    def dims(self) -> Dims | None:
        """The size of each axis, or None for one that is not known.

        The whole is None where not even the rank is known.
        """
        if not self.type.tensor_type.HasField("shape"):
            return None
        dims = self.type.tensor_type.shape.dim
        return tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in dims)

    @cached_property
    def shape(self) -> Shape | None:
        """The dims if every one is known, or else None."""
        return None if self.dims is None or None in self.dims else cast(Shape, self.dims)

    @property
    def size(self) -> int | None:
        """The number of elements, or None if the shape is not known."""
        return None if self.shape is None else math.prod(self.shape)

    def dim(self, axis: int) -> int | None:
        """The size of one axis, or None if it is not known or there is no such axis."""
        return self.dims[axis] if self.dims and -len(self.dims) <= axis < len(self.dims) else None

    @cached_property
    def key(self) -> tuple[bytes, bytes | None]:
        """A key for caches, which is equal for facts that say the same."""
        return self.type.SerializeToString(), None if self.data is None else self.data.tobytes()


UNKNOWN = Fact()


class Facts(dict[str, Fact]):
    """The fact of each value, by its name in the flat graph. A missing one is `UNKNOWN`."""

    def __missing__(self, name: str) -> Fact:
        return UNKNOWN
