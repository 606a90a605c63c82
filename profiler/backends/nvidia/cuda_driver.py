"""The few calls that onnxtop makes to the CUDA driver."""

import ctypes

from onnxtop.profiler.errors import RunError

_COMPUTE_CAPABILITY_MAJOR = 75


class DriverError(RunError):
    """The driver is missing, or a call to it failed."""


class CudaDriver:
    """libcuda. Any call may raise `DriverError`."""

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libcuda.so.1")
        except OSError:
            raise DriverError("libcuda.so.1 cannot be found: install the NVIDIA driver") from None
        self._call("cuInit", 0)

    def gpus(self) -> list[tuple[str, str]]:
        """The name and PCI address of each GPU that this process may use."""
        return list(map(self._gpu, range(self._integer("cuDeviceGetCount"))))

    def cuda_version(self) -> str:
        """The latest CUDA that the driver supports, such as `13.0`."""
        major, rest = divmod(self._integer("cuDriverGetVersion"), 1000)
        return f"{major}.{rest // 10}"

    def compute_capability_major(self, ordinal: int) -> int:
        handle = self._integer("cuDeviceGet", ordinal)
        return self._integer("cuDeviceGetAttribute", _COMPUTE_CAPABILITY_MAJOR, handle)

    def free_bytes(self, ordinal: int) -> int:
        """Asked in the context that ONNX Runtime uses, so that no other takes memory."""
        handle, context = self._integer("cuDeviceGet", ordinal), ctypes.c_void_p()
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), handle)
        self._call("cuCtxSetCurrent", context)
        self._call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        return free.value

    def _gpu(self, ordinal: int) -> tuple[str, str]:
        handle = self._integer("cuDeviceGet", ordinal)
        name = self._text("cuDeviceGetName", handle)
        return name, self._text("cuDeviceGetPCIBusId", handle).lower()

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
            raise DriverError(f"the NVIDIA driver says: {cause}")
