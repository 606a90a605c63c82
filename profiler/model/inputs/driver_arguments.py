"""The file that `migraphx-driver --load-arg` takes: one array, as MIGraphX saves it in msgpack."""

import math
from typing import Annotated

import msgspec
import numpy as np
from onnx import TensorProto

from onnxtop.profiler.model.graph.protos import Array, numpy_type

ARGUMENT_MAGIC = b"\x82\xa5shape"
"""The start of a map of two keys, of which MIGraphX writes the shape first."""

_ONNX_NAMES = {"HALF": "FLOAT16", "BF16": "BFLOAT16"}
_Sizes = Annotated[
    tuple[Annotated[int, msgspec.Meta(ge=0, lt=2**40)], ...], msgspec.Meta(max_length=32)
]


class _Shape(msgspec.Struct):
    type: str
    lens: _Sizes
    strides: _Sizes
    """In elements. They may transpose the data, or repeat it."""


class _Argument(msgspec.Struct):
    shape: _Shape
    data: bytes | list[bytes]
    """In pieces, since one of msgpack's holds under 4 GiB."""


def read_argument(content: bytes, most_bytes: int) -> Array:
    """The array in such a file. Raises `ValueError` with the cause."""
    try:
        argument = msgspec.msgpack.decode(content, type=_Argument)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"it is not one whole array as MIGraphX saves it: {error}") from None
    shape = argument.shape
    dtype = numpy_type(_element_type(shape.type))
    if math.prod(shape.lens) * dtype.itemsize > most_bytes:
        raise ValueError(f"its shape is over the limit of {most_bytes >> 30} GiB of input")
    data = argument.data if isinstance(argument.data, bytes) else b"".join(argument.data)
    strides = [stride * dtype.itemsize for stride in shape.strides]
    last = sum((size - 1) * stride for size, stride in zip(shape.lens, strides, strict=False))
    needed = last + dtype.itemsize if all(shape.lens) else 0
    if len(strides) != len(shape.lens) or needed != len(data):
        raise ValueError(f"its {len(data):,} bytes do not fit its shape, {list(shape.lens)}")
    return np.ndarray(shape.lens, dtype, data, strides=strides).copy()


def _element_type(name: str) -> int:
    """ONNX's number for one of MIGraphX's types, such as `int64_type` or `fp8e5m2_type`."""
    stem = name.removesuffix("_type").upper().replace("FP8", "FLOAT8")
    stem = _ONNX_NAMES.get(stem, stem)
    if stem not in TensorProto.DataType.keys() or stem in ("UNDEFINED", "STRING"):  # noqa: SIM118
        raise ValueError(f"its type, {name[:40]!r}, is not one that onnxtop reads")
    return TensorProto.DataType.Value(stem)
