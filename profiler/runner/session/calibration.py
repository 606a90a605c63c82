"""Models of one node, which measure the provider and the device themselves."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from onnxtop.profiler.backends.provider import Provider
from onnxtop.profiler.frame import Ceilings
from onnxtop.profiler.options import Trait
from onnxtop.profiler.ort.options import session_options
from onnxtop.profiler.runner.session.binding import BoundSession, host_value
from onnxtop.profiler.runner.session.building import build_session
from onnxtop.profiler.settings import options_with
from onnxtop.profiler.statistics import trimmed_mean

_EMPTY_RUNS = 200
_CEILING_S, _GLANCE_S = 0.4, 0.1
_TILE = 512
_GPU_TYPES = {"f32": TensorProto.FLOAT, "f16": TensorProto.FLOAT16}
_CPU_TYPES = {"f32": TensorProto.FLOAT, "i8": TensorProto.INT8}
# Large enough to fill the device, and to overflow its last cache.
_GPU_MATRIX, _CPU_MATRIX = 8192, 1536
_GPU_STREAM_BYTES, _CPU_STREAM_BYTES = 1 << 29, 1 << 28


def time_empty_run(provider: Provider) -> float:
    """Milliseconds of a run that computes nothing: it hands back one number."""
    bound = _bind(provider, "Identity", np.zeros(1, np.float32))
    return trimmed_mean(np.array(bound.time_runs(0.05, _EMPTY_RUNS))) / 1e6


def measure_ceilings(provider: Provider) -> Ceilings:
    """The fastest large matrix product in each type, and the fastest pass over memory."""
    plain, on_cpu = _plain(provider), not provider.on_gpu
    size = _CPU_MATRIX if on_cpu else _GPU_MATRIX
    tflops = {
        name: 2 * size**3 / _best_ns(_product(plain, element_type, size)) / 1e3
        for name, element_type in (_CPU_TYPES if on_cpu else _GPU_TYPES).items()
    }
    return Ceilings(tflops, measure_bandwidth(provider, _CEILING_S))


def measure_bandwidth(provider: Provider, seconds: float = _GLANCE_S) -> float:
    """The gigabytes a second of the fastest pass over the device's memory."""
    stream = np.ones((_GPU_STREAM_BYTES if provider.on_gpu else _CPU_STREAM_BYTES) // 4, np.float32)
    return 2 * stream.nbytes / _best_ns(_bind(_plain(provider), "Relu", stream), seconds)


def _plain(provider: Provider) -> Provider:
    """The same provider, without what was asked for the model."""
    settings = provider.settings.without(*options_with(Trait.PRECISION | Trait.OF_MODEL))
    plain = type(provider)(settings)
    plain.load()
    return plain


def _product(provider: Provider, element_type: int, size: int) -> BoundSession:
    # Zeros would draw less power, and so run at higher clocks, than real data does.
    tile = np.random.default_rng(0).uniform(-1, 1, (_TILE, _TILE))
    repeats = (size // _TILE,) * 2
    if element_type == TensorProto.INT8:
        weights = np.tile((100 * tile).astype(np.int8), repeats)
        return _bind(provider, "MatMulInteger", weights.view(np.uint8), weights)
    matrix = np.tile(tile.astype(helper.tensor_dtype_to_np_dtype(element_type)), repeats)
    return _bind(provider, "MatMul", matrix)


def _best_ns(bound: BoundSession, seconds: float = _CEILING_S) -> int:
    bound.time_runs(0)
    return min(bound.time_runs(seconds))


def _bind(
    provider: Provider, op_type: str, x: NDArray[Any], weights: NDArray[Any] | None = None
) -> BoundSession:
    operands = {"MatMul": ["x", "x"], "MatMulInteger": ["x", "w"]}.get(op_type, ["x"])
    input_type = helper.np_dtype_to_tensor_dtype(x.dtype)
    output_type = TensorProto.INT32 if op_type == "MatMulInteger" else input_type
    graph = helper.make_graph(
        [helper.make_node(op_type, operands, ["y"])],
        op_type,
        [helper.make_tensor_value_info("x", input_type, x.shape)],
        [helper.make_tensor_value_info("y", output_type, x.shape)],
        [] if weights is None else [numpy_helper.from_array(weights, "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    session = build_session(model.SerializeToString(), session_options(provider.settings), provider)
    # The session's own copy of a host value goes with the session; `to_device` keeps its memory.
    return BoundSession(session, {"x": host_value(x)}, provider, on_device=True)
