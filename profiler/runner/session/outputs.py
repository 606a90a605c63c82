"""What a session returns, as plain arrays."""

import ctypes
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from onnxtop.profiler.accuracy.outputs import Outputs
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime
from onnxtop.profiler.units import byte_size


def as_arrays(results: Mapping[str, Any]) -> Outputs:
    """Items of sequences and maps are named `output[0]`. Types that numpy lacks are float32."""
    return dict(pair for name, value in results.items() for pair in _arrays(name, value))


def _arrays(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _arrays(f"{name}[{key}]", item)
    elif isinstance(value, load_runtime().OrtValue):
        yield name, _decoded(value)
    elif value is not None:  # an optional output may be absent
        array = np.asarray(value)
        yield name, array.astype(str) if array.dtype == object else array


def _decoded(value: OrtObject) -> NDArray[Any]:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.element_type())
    data = ctypes.string_at(value.data_ptr(), byte_size(dtype.name, value.shape()))
    tensor = onnx.TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=data)
    return onnx.numpy_helper.to_array(tensor).astype(np.float32)
