"""The ROCm provider, which runs node by node. ONNX Runtime 1.22 is the last to have it."""

from typing import Any

from numpy.typing import NDArray

from onnxtop.profiler.backends.amd.providers.base import (
    GEMM_TWEAKS,
    TUNING_TWEAK,
    AmdProvider,
    device_type,
)
from onnxtop.profiler.backends.provider import FP16_TWEAK, Remedies, SessionModel, Tweak
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime

_TUNING_OPTIONS = ("miopen_conv_exhaustive_search", "tunable_op_enable", "tunable_op_tuning_enable")
_TUNING_VARIABLES = ("ORT_ROCM_TUNABLE_OP_ENABLE", "ORT_ROCM_TUNABLE_OP_TUNING_ENABLE")


class RocmProvider(AmdProvider):
    name = "rocm"
    label = "ROCm"
    runtime_name = "ROCMExecutionProvider"
    features = frozenset({"fp16", "exhaustive_tune", "gemm"})
    graph_capture_option = "enable_hip_graph"
    remedies = Remedies(graph_capture=graph_capture_option, fusing_provider="migraphx")

    def options(self, model: SessionModel | None) -> dict[str, str]:
        self._choose_gemm_library()
        for name in _TUNING_VARIABLES:
            self._drop_variable(name, "--exhaustive-tune")
        options = {"device_id": str(self.settings.device)}
        if self.settings.exhaustive_tune:
            options |= dict.fromkeys(_TUNING_OPTIONS, "1")
        return options | self.settings.provider_options

    def to_device(self, array: NDArray[Any]) -> OrtObject:
        """On the device itself, since a captured graph needs buffers that never move."""
        values = load_runtime().OrtValue
        return values.ortvalue_from_numpy(array, device_type(), self.settings.device)

    def tweaks(self) -> tuple[Tweak, ...]:
        graph = Tweak("graph", "HIP graph", {"provider_options": {"enable_hip_graph": "1"}})
        return (graph, FP16_TWEAK, *GEMM_TWEAKS, TUNING_TWEAK)
