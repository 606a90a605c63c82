"""The CUDA provider."""

import ctypes
import os
from typing import Any

from numpy.typing import NDArray

from onnxtop.profiler.backends.provider import (
    Provider,
    ProviderUnavailableError,
    SessionModel,
    Tweak,
)
from onnxtop.profiler.frame import Device
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime

_FIRST_MAJOR_WITH_TF32 = 8
_COMPUTE_CAPABILITY_MAJOR = 75
_GRAPH = {"enable_cuda_graph": "1"}


class CudaProvider(Provider):
    name = "cuda"
    label = "CUDA"
    runtime_name = "CUDAExecutionProvider"
    vendor = "nvidia"
    tracers = ("cupti",)
    features = frozenset({"fp16"})
    graph_capture_option = "enable_cuda_graph"

    def load(self) -> tuple[Device, ...]:
        self._driver = _Driver()
        load_runtime().preload_dlls()  # finds CUDA and cuDNN where pip puts them
        return self._driver.devices()

    def options(self, workload: SessionModel | None) -> dict[str, str]:
        return self.settings.provider_options | {"device_id": str(self.settings.device)}

    def to_device(self, array: NDArray[Any]) -> OrtObject:
        return load_runtime().OrtValue.ortvalue_from_numpy(array, "cuda", self.settings.device)

    def bind_output(self, binding: OrtObject, name: str) -> None:
        binding.bind_output(name, "cuda", self.settings.device)

    def uses_tf32(self) -> bool:
        return (
            self.settings.provider_options.get("use_tf32", "1").lower() in ("1", "true")
            and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
            and self._driver.major_version(self.settings.device) >= _FIRST_MAJOR_WITH_TF32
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


class _Driver:
    """The few calls of the CUDA driver that need no context."""

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise ProviderUnavailableError(
                "libcuda.so.1 cannot be found: install the NVIDIA driver"
            ) from None
        self._call("cuInit", 0)

    def devices(self) -> tuple[Device, ...]:
        return tuple(map(self._device, range(self._integer("cuDeviceGetCount"))))

    def major_version(self, ordinal: int) -> int:
        handle = self._integer("cuDeviceGet", ordinal)
        return self._integer("cuDeviceGetAttribute", _COMPUTE_CAPABILITY_MAJOR, handle)

    def _device(self, ordinal: int) -> Device:
        handle = self._integer("cuDeviceGet", ordinal)
        name = self._text("cuDeviceGetName", handle)
        return Device("nvidia", name, ordinal, self._text("cuDeviceGetPCIBusId", handle).lower())

    def _integer(self, function: str, *arguments: int) -> int:
        result = ctypes.c_int()
        self._call(function, ctypes.byref(result), *arguments)
        return result.value

    def _text(self, function: str, handle: int) -> str:
        result = ctypes.create_string_buffer(256)
        self._call(function, result, len(result), handle)
        return result.value.decode(errors="replace")

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            text = ctypes.c_char_p()
            self._library.cuGetErrorString(status, ctypes.byref(text))
            cause = (text.value or b"error %d" % status).decode()
            raise ProviderUnavailableError(f"the NVIDIA driver says: {cause}")
