"""The CUDA provider."""

import os
from typing import Any

from numpy.typing import NDArray

from onnxtop.profiler.backends.nvidia.access import DRIVER
from onnxtop.profiler.backends.nvidia.cuda_driver import CudaDriver, DriverError
from onnxtop.profiler.backends.provider import (
    Provider,
    ProviderUnavailableError,
    Remedies,
    SessionModel,
    Tweak,
)
from onnxtop.profiler.frame import Device
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime

_FIRST_MAJOR_WITH_TF32 = 8
_GRAPH = {"enable_cuda_graph": "1"}


class CudaProvider(Provider):
    name = "cuda"
    label = "CUDA"
    runtime_name = "CUDAExecutionProvider"
    vendor = "nvidia"
    features = frozenset({"fp16"})
    starts_slowly = True
    graph_capture_option = "enable_cuda_graph"
    remedies = Remedies(
        graph_capture=graph_capture_option, channels_last="prefer_nhwc", fused_bias="fuse_conv_bias"
    )

    def load(self) -> tuple[Device, ...]:
        try:
            self._driver = CudaDriver()
            gpus = self._driver.gpus()
        except DriverError as error:
            raise ProviderUnavailableError(str(error)) from None
        load_runtime().preload_dlls()  # finds CUDA and cuDNN where pip puts them
        return tuple(
            Device(self.vendor, name, ordinal, address)
            for ordinal, (name, address) in enumerate(gpus)
        )

    def options(self, model: SessionModel | None) -> dict[str, str]:
        return self.settings.provider_options | {"device_id": str(self.settings.device)}

    def to_device(self, array: NDArray[Any]) -> OrtObject:
        return load_runtime().OrtValue.ortvalue_from_numpy(array, "cuda", self.settings.device)

    def bind_output(self, binding: OrtObject, name: str) -> None:
        binding.bind_output(name, "cuda", self.settings.device)

    def free_bytes(self) -> int:
        return self._driver.free_bytes(self.settings.device)

    def driver_version(self) -> str:
        return ", ".join(filter(None, [DRIVER.version(), f"CUDA {self._driver.cuda_version()}"]))

    def uses_tf32(self) -> bool:
        return (
            self.settings.provider_options.get("use_tf32", "1").lower() in ("1", "true")
            and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
            and self._driver.compute_capability_major(self.settings.device)
            >= _FIRST_MAJOR_WITH_TF32
        )

    def tweaks(self) -> tuple[Tweak, ...]:
        return (
            Tweak("capture", "CUDA graph", {"provider_options": _GRAPH}),
            # Fixed shapes fold away the shape arithmetic on the CPU, which forbids capture.
            Tweak(
                "capture",
                "CUDA graph with fixed shapes",
                {"provider_options": _GRAPH, "fixed_shapes": True},
            ),
            Tweak("layout", "NHWC", {"provider_options": {"prefer_nhwc": "1"}}),
            Tweak("precision", "fp16", {"fp16": True}, lowers_precision=True),
        )
