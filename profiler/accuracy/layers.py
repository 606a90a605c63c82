"""How far the tensors inside a model are from the reference's, and where the error enters."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from onnx import NodeProto

from onnxtop.profiler.accuracy.outputs import FP16_MAX, MASKED, rms
from onnxtop.profiler.accuracy.verdict import MOST_DECIBELS, Layer
from onnxtop.profiler.model.graph.protos import Array, names_read

_ROUNDING_BELOW_TOLERANCE = 0.1


def compare_tensor(node: str, tensor: str, expected: Array, actual: Array) -> Layer:
    want, got = expected.astype(np.float64).ravel(), actual.astype(np.float64).ravel()
    # Any huge number will do for a mask, and fp16 has none as huge as fp32's.
    masks = (want <= MASKED) & (got <= MASKED) | (want > FP16_MAX) & (got == FP16_MAX)
    counted = np.isfinite(want) & ~masks
    want, got = want[counted], got[counted]
    if not np.isfinite(got).all():
        return Layer(node, tensor, None, None)
    if np.array_equal(want, got):
        return Layer(node, tensor, MOST_DECIBELS, 1.0)
    signal, size = rms(want), rms(got)
    cosine = float(np.mean(want / signal * (got / size))) if signal and size else None
    sqnr_db = -_decibels(rms(got - want) / signal) if signal else -MOST_DECIBELS
    return Layer(node, tensor, sqnr_db, cosine and min(max(cosine, -1.0), 1.0))


def worst_layer(
    layers: Mapping[str, Layer], nodes: Sequence[NodeProto], tolerance: float
) -> Layer | None:
    """The layer whose SQNR falls furthest below that of its inputs. `nodes` are in their order."""
    # Or the first node to round at all would always win, by falling from a perfect score.
    ceiling_db = -_decibels(tolerance * _ROUNDING_BELOW_TOLERANCE)
    sqnr_db: dict[str, float] = {}
    drops_db: dict[Layer, float] = {}
    for node in nodes:
        before_db = min([ceiling_db, *(sqnr_db.get(name, math.inf) for name in names_read(node))])
        for name in filter(None, node.output):
            sqnr_db[name] = before_db
            if layer := layers.get(name):
                if layer.sqnr_db is None:
                    return layer
                sqnr_db[name] = layer.sqnr_db
                if layer.sqnr_db < MOST_DECIBELS:
                    drops_db[layer] = before_db - layer.sqnr_db
    return max(drops_db, key=drops_db.__getitem__, default=None)


def _decibels(ratio: float) -> float:
    decibels = 20 * math.log10(ratio) if ratio else -math.inf
    return min(max(decibels, -MOST_DECIBELS), MOST_DECIBELS)
