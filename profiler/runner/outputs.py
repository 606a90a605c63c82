"""The runner's side of `jobs.evaluate`: one run, for its results."""

import ctypes
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from onnxtop.profiler.model.graph.protos import byte_size
from onnxtop.profiler.ort.options import turn_off_optimisation
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime
from onnxtop.profiler.protocol.channel import Outbox
from onnxtop.profiler.protocol.evaluation import Evaluate, Output
from onnxtop.profiler.runner.session.loaded_model import LoadedModel

_RUNS_BEFORE_A_REPLAY = 3


def send_outputs(request: Evaluate, outbox: Outbox) -> None:
    loaded = LoadedModel(request.settings.changed(tracer="none"), {}, outbox)
    options = loaded.options()
    if not request.optimise:
        turn_off_optimisation(options)
    captures = loaded.provider.captures_graph()
    loaded.open(options, on_device=captures)
    with loaded.explaining_failures():
        for _ in range(_RUNS_BEFORE_A_REPLAY if captures else 0):
            loaded.bound.outputs()
        outputs = loaded.bound.outputs()
    for output, value in outputs.items():
        for name, array in _arrays(output, value):
            file = io.BytesIO()
            np.save(file, array.astype(str) if array.dtype == object else array)
            outbox.send(Output(name, file.getvalue()))
            outbox.drain()


def _arrays(name: str, value: Any) -> Iterator[tuple[str, NDArray[Any]]]:
    if isinstance(value, list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _arrays(f"{name}[{key}]", item)
    elif isinstance(value, load_runtime().OrtValue):
        yield name, _decoded(value)
    elif value is not None:  # an optional output may be absent
        yield name, np.asarray(value)


def _decoded(value: OrtObject) -> NDArray[Any]:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(value.element_type())
    data = ctypes.string_at(value.data_ptr(), byte_size(dtype.name, value.shape()))
    tensor = onnx.TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=data)
    return onnx.numpy_helper.to_array(tensor).astype(np.float32)
