"""The CUDA provider."""

import os
from typing import Any

from numpy.typing import NDArray

from onnxtop.profiler.backends.nvidia.access import DRIVER
from onnxtop.profiler.backends.nvidia.cuda_driver import CudaDriver, DriverError
from onnxtop.profiler.backends.other_provider import OtherProvider
from onnxtop.profiler.backends.provider import (
    FP16_TWEAK,
    Provider,
    ProviderUnavailableError,
    Remedies,
    SessionModel,
    Tweak,
)
from onnxtop.profiler.frame import Device
from onnxtop.profiler.ort.offers import Offer, offers
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime

_FIRST_MAJOR_WITH_TF32 = 8
_GRAPH = {"enable_cuda_graph": "1"}
_NHWC = {"prefer_nhwc": "1"}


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
        return self.settings.provider_options | self._on_the_device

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
            Tweak("layout", "NHWC", {"provider_options": _NHWC}),
            # Without NHWC, the fused bias costs more changes of layout than it saves.
            Tweak(
                "layout",
                "NHWC with fused bias",
                {"provider_options": _NHWC | {"fuse_conv_bias": "1"}},
            ),
            FP16_TWEAK,
        )

    @property
    def _on_the_device(self) -> dict[str, str]:
        return {"device_id": str(self.settings.device)}


class OtherNvidiaProvider(OtherProvider, CudaProvider):
    """Another provider for NVIDIA's GPUs, such as TensorRT.

    Where the build has the CUDA provider, that takes the nodes which it leaves, and holds the
    inputs and outputs on the device.
    """

    compiles_each_shape = True
    remedies = Remedies()

    def load(self) -> tuple[Device, ...]:
        devices = super().load()
        return devices[: len(self._plugin_devices()) or None]

    def options(self, model: SessionModel | None) -> dict[str, str]:
        options = super().options(model)
        if self.name == "tensorrt" and self.settings.fp16:  # or it widens the converted model again
            options = {"trt_fp16_enable": "True"} | options
        return options if self.offer.package else options | self._on_the_device

    def attach(self, session_options: OrtObject, options: dict[str, str]) -> list[Any] | None:
        providers = super().attach(session_options, options)
        if providers and self._has_cuda:
            providers.insert(1, (CudaProvider.runtime_name, self._on_the_device))
        return providers

    def to_device(self, array: NDArray[Any]) -> OrtObject:
        return (CudaProvider if self._has_cuda else Provider).to_device(self, array)

    def bind_output(self, binding: OrtObject, name: str) -> None:
        (CudaProvider if self._has_cuda else OtherProvider).bind_output(self, binding, name)

    def captures_graph(self) -> bool:
        options = self.settings.provider_options
        return any("cuda_graph" in key and options[key].lower() in ("1", "true") for key in options)

    def notes(self) -> tuple[str, ...]:
        copies = "times include copying the outputs: keeping them needs the CUDA provider"
        return () if self._has_cuda else (copies,)

    @property
    def _has_cuda(self) -> bool:
        return Offer(CudaProvider.runtime_name) in offers().values()
