"""The estimate of the largest batch, against what larger runs really take."""

import bisect
import contextlib
from collections.abc import Iterator

import numpy as np

from benchmarks.common import Options, case_name, heading, row
from onnxtop.profiler.analysis.memory import Fit, fullest, largest_fit
from onnxtop.profiler.backends.registry import provider_named
from onnxtop.profiler.errors import OnnxtopError
from onnxtop.profiler.frame import Frame, Tensor
from onnxtop.profiler.model.cost.liveness import tensor_bytes
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.settings import RunSettings

_FACTOR = 8
_GPU_ROOM_BYTES = 6 << 30  # with more, a batch meets the libraries' limit of 2**31 elements first
_BALLAST_BYTES = 1 << 28


def run(options: Options) -> None:
    heading("Model", "Estimated", "Real", "Estimated / real")
    for case in options.cases:
        estimated, real = _on_gpu(case) if options.on_gpu else _on_cpu(case)
        row(case_name(case), f"{estimated:,.0f}", f"{real:,.0f}", f"{estimated / real:.2f}")


def _on_cpu(case: RunSettings) -> tuple[float, float]:
    """Filling a host is slow, so the room is whatever a run of eight times the batch takes."""
    batch = _FACTOR * (case.batch or 1)
    small, large = _measure(case), _measure(case.changed(batch=batch))
    if not (large.memory and large.memory.grown_bytes and large.setup):
        raise SystemExit("the larger run took no memory that could be measured")
    feed = sum(tensor_bytes(Tensor(each.dtype, each.shape)) for each in large.setup.inputs)
    fit = _fit(small)
    return (fit.batch or 0) * (large.memory.grown_bytes + feed) / fit.room_bytes, batch


def _on_gpu(case: RunSettings) -> tuple[float, float]:
    """Search for the batch at which the run fails, on a GPU that is nearly full."""

    def fails(batch: int) -> bool:
        with contextlib.suppress(OnnxtopError):
            return not _measure(case.changed(batch=batch, tracer="none"))
        return True

    with _nearly_full(_measure(case), case):
        estimated = _fit(_measure(case)).batch or 0
        batches = range(1, 4 * estimated, max(estimated // 50, 1))
        return estimated, batches[max(bisect.bisect(batches, False, key=fails) - 1, 0)]


@contextlib.contextmanager
def _nearly_full(frame: Frame, case: RunSettings) -> Iterator[None]:
    assert frame.setup
    provider = provider_named(frame.setup.provider)(case)
    provider.load()
    block = np.zeros(_BALLAST_BYTES, np.uint8)
    ballast = [provider.to_device(block)]
    for _ in range((provider.free_bytes() - _GPU_ROOM_BYTES) // _BALLAST_BYTES):
        ballast.append(provider.to_device(block))
    yield


def _measure(case: RunSettings) -> Frame:
    return measure(case, iterations=3)


def _fit(frame: Frame) -> Fit:
    found = fullest(frame)
    if not (fit := largest_fit(frame, found[1].peak_bytes if found else 0)):
        raise SystemExit("there is no estimate for this model")
    return fit
