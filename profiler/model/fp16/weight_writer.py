"""Writing a converted model's weights, one tensor in memory at a time."""

from pathlib import Path
from typing import Self

import numpy as np
from onnx import TensorProto

from onnxtop.profiler.model.graph.lazy_reader import external_reference
from onnxtop.profiler.model.graph.protos import Array
from onnxtop.profiler.model.graph.weights import is_external, read_bytes, read_tensor

_LARGEST_INLINE = 1024  # shape inference cannot read external data
_ALIGNMENT = 64
_HALF = np.finfo(np.float16)


class WeightWriter:
    """Makes the new model's tensors, and writes the data of the large ones to `path`."""

    def __init__(self, source_folder: Path, path: Path) -> None:
        self._source_folder = source_folder
        self._location = path.name
        self._file = path.open("wb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def copied(self, tensor: TensorProto, name: str) -> TensorProto:
        """The tensor under a new name, with its type and values unchanged."""
        if is_external(tensor):
            content = read_bytes(tensor, self._source_folder)
            return self._stored(tensor, name, tensor.data_type, content)
        copy = TensorProto()
        copy.CopyFrom(tensor)
        copy.name = name
        return copy

    def as_fp16(self, tensor: TensorProto, name: str) -> TensorProto:
        values = _to_half(read_tensor(tensor, self._source_folder))
        return self._stored(tensor, name, TensorProto.FLOAT16, values.tobytes())

    def _stored(self, like: TensorProto, name: str, data_type: int, content: bytes) -> TensorProto:
        tensor = TensorProto(name=name, dims=like.dims, data_type=data_type)
        if len(content) <= _LARGEST_INLINE:
            tensor.raw_data = content
        else:
            self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
            tensor.MergeFrom(external_reference(self._location, self._file.tell(), len(content)))
            self._file.write(content)
        return tensor


def _to_half(values: Array) -> Array:
    """Convert values to a flat array of fp16.

    A finite value stays finite, as a mask's -3e38 must. A lone epsilon stays above zero.
    """
    values = values.reshape(-1)
    with np.errstate(over="ignore"):
        half = values.astype(np.float16)
    if values.size and not (values.min() >= _HALF.min and values.max() <= _HALF.max):
        overflowed = np.isinf(half) & np.isfinite(values)
        half[overflowed] = np.sign(values[overflowed]) * _HALF.max
    if values.size == 1 and values[0] and not half[0]:
        half[0] = np.sign(values[0]) * _HALF.smallest_subnormal
    return half
