"""NVIDIA's backend."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from onnxtop.profiler.backends.backend import Backend, Build
from onnxtop.profiler.backends.nvidia.access import DRIVER

if TYPE_CHECKING:
    from onnxtop.profiler.backends.provider import Provider
    from onnxtop.profiler.backends.sensor import Sensor
    from onnxtop.profiler.backends.tracer import DeviceTracer
    from onnxtop.profiler.frame import Device

_WITH_LIBRARIES = "'onnxruntime-gpu[cuda,cudnn]'"


class Nvidia(Backend):
    vendor = "nvidia"
    label = "NVIDIA"
    brand = "NVIDIA "
    builds = {"cuda": Build("onnxruntime-gpu", f"{_WITH_LIBRARIES} nvidia-cuda-cupti")}
    adopts = ".*(tensorrt|cuda).*"
    tracer_names = ("cupti",)
    driver = DRIVER
    visibility_variables = ("CUDA_VISIBLE_DEVICES",)
    profiler_variables = ("CUDA_INJECTION64_PATH",)

    library_errors = ("(CUDA|CUDNN|CUBLAS) failure",)
    fixes = {
        r"NVML:|driver version": "install or update the NVIDIA driver, then restart the machine",
        r"lib(?!cuda\.|cupti)(cu|nv)\w+\.so": f"pip install {_WITH_LIBRARIES}",
    }
    kernel_libraries = {
        "cuDNN": r"cudnn|_xmma_(fprop|dgrad|wgrad)|implicit_convolve_",
        "cuBLAS": r"cublas|^nvjet_|^(volta|turing|ampere|hopper)_\w*gemm_",
        "CUTLASS": r"^(void )?cutlass(::|_|3x_)",
    }
    kernel_launchers = ("Kernel2?", "device_kernel")  # CUTLASS's
    elementwise_kernels = (
        "op_(generic_)?tensor_kernel",
        "activation_fw_",
        "_(Un|Bin)aryElementWise",
    )

    def providers(self) -> "Sequence[type[Provider]]":
        from onnxtop.profiler.backends.nvidia.provider import CudaProvider

        return (CudaProvider,)

    def other_provider(self) -> "type[Provider]":
        from onnxtop.profiler.backends.nvidia.provider import OtherNvidiaProvider

        return OtherNvidiaProvider

    def device_tracers(self) -> "Mapping[str, type[DeviceTracer]]":
        from onnxtop.profiler.backends.nvidia.cupti import Cupti

        return {"cupti": Cupti}

    def sensors(self) -> "Sequence[Callable[[Device], Sensor]]":
        from onnxtop.profiler.backends.nvidia.nvml import NvmlSensor

        return (NvmlSensor,)

    def list_gpus(self) -> "Sequence[Device]":
        from onnxtop.profiler.backends.nvidia.nvml import list_devices

        return list_devices()

    def gpu_in_use(self, ordinal: int) -> tuple[str, str] | None:
        from onnxtop.profiler.backends.nvidia.cuda_driver import CudaDriver, DriverError

        try:
            return CudaDriver().gpus()[ordinal]
        except (DriverError, IndexError):
            return None
