"""How much of the GPU really works, from NVML's performance monitoring (GPM)."""

import contextlib
import math
import time
from typing import Any

METRICS = {
    "sm_percent": "NVML_GPM_METRIC_SM_UTIL",
    "tensor_percent": "NVML_GPM_METRIC_ANY_TENSOR_UTIL",
    "bandwidth_percent": "NVML_GPM_METRIC_DRAM_BW_UTIL",
}
"""By their fields in a `Reading`."""

_SHORTEST_INTERVAL_S = 0.11  # the driver refreshes its counters every 100 ms


class NotMeasuredError(Exception):
    """A metric has no value. The message gives the reason."""


class Gpm:
    """Gives each metric for the time between the last two calls of `sample`."""

    def __init__(self, nvml: Any, gpu: Any) -> None:
        self._nvml, self._gpu = nvml, gpu
        self._buffers: list[Any] = []
        self._sampled_at: float | None = None
        self._outcome: Any = NotMeasuredError("it takes two polls")

    def sample(self) -> None:
        """A failure is kept for `percent` to raise."""
        try:
            self._sample()
        except Exception as error:  # an older driver or package lacks the calls altogether
            self._sampled_at, self._outcome = None, error

    def percent(self, field: str) -> float:
        if isinstance(self._outcome, Exception):
            raise self._outcome.with_traceback(None)
        metric = self._outcome.metrics[list(METRICS).index(field)]
        if metric.nvmlReturn:
            raise self._nvml.NVMLError(metric.nvmlReturn)
        if not math.isfinite(metric.value):
            raise NotMeasuredError("the driver gives no number")
        return float(min(max(metric.value, 0), 100))

    def close(self) -> None:
        with contextlib.suppress(self._nvml.NVMLError):
            while self._buffers:
                self._nvml.nvmlGpmSampleFree(self._buffers.pop())

    def _sample(self) -> None:
        nvml, now, before = self._nvml, time.monotonic(), self._sampled_at
        if before is not None and now - before < _SHORTEST_INTERVAL_S:
            return
        if not self._buffers and not nvml.nvmlGpmQueryDeviceSupport(self._gpu).isSupportedDevice:
            raise NotMeasuredError("this GPU has no GPM, which came with Hopper")
        while len(self._buffers) < 2:
            self._buffers.append(nvml.nvmlGpmSampleAlloc())
        self._buffers.reverse()
        nvml.nvmlGpmSampleGet(self._gpu, self._buffers[1])
        self._sampled_at = now
        if before is not None:
            self._outcome = nvml.nvmlGpmMetricsGet(self._request())

    def _request(self) -> Any:
        request = self._nvml.c_nvmlGpmMetricsGet_t()
        request.version, request.numMetrics = self._nvml.NVML_GPM_METRICS_GET_VERSION, len(METRICS)
        request.sample1, request.sample2 = self._buffers
        for metric, name in zip(request.metrics, METRICS.values(), strict=False):
            metric.metricId = getattr(self._nvml, name)
        return request
