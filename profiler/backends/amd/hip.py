"""The few calls that onnxtop makes to HIP, AMD's GPU runtime."""

import ctypes
from typing import NamedTuple

from onnxtop.profiler.backends.amd.access import explain_no_gpu
from onnxtop.profiler.backends.amd.rocm_install import HIP_LIBRARY, loaded_library


class DeviceProperties(ctypes.Structure):
    """`hipDeviceProp_tR0600`, whose layout is fixed from ROCm 6 on."""

    _fields_ = (
        ("name", ctypes.c_char * 256),
        ("_before", ctypes.c_char * 904),
        ("gcnArchName", ctypes.c_char * 256),
        ("_after", ctypes.c_char * 56),
    )


class HipError(Exception):
    """A call failed. The message is written for the user."""


class Gpu(NamedTuple):
    name: str
    pci_address: str
    architecture: str
    """Such as `gfx942`."""


class Hip:
    """The HIP that is already in this process."""

    def __init__(self) -> None:
        file = loaded_library(HIP_LIBRARY)
        if file is None:
            raise HipError("the provider has not loaded HIP")
        self._library = ctypes.CDLL(str(file))
        self._library.hipGetErrorString.restype = ctypes.c_char_p

    def rocm_version(self) -> tuple[int, int]:
        version = ctypes.c_int()
        self._call("hipRuntimeGetVersion", ctypes.byref(version))
        return version.value // 10_000_000, version.value // 100_000 % 100

    def gpus(self) -> list[Gpu]:
        """The GPUs that this process may use, in the order of `--device`."""
        count = ctypes.c_int()
        status = self._library.hipGetDeviceCount(ctypes.byref(count))
        if status or not count.value:
            raise HipError(f"HIP finds no GPU: {explain_no_gpu() or self._describe(status)}")
        return [self._gpu(ordinal) for ordinal in range(count.value)]

    def free_bytes(self, ordinal: int) -> int:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self._call("hipSetDevice", ordinal)
        self._call("hipMemGetInfo", ctypes.byref(free), ctypes.byref(total))
        return free.value

    def synchronize(self) -> None:
        """Wait for the current device."""
        self._call("hipDeviceSynchronize")

    def _gpu(self, ordinal: int) -> Gpu:
        properties = DeviceProperties()
        self._call("hipGetDevicePropertiesR0600", ctypes.byref(properties), ordinal)
        address = ctypes.create_string_buffer(64)
        self._call("hipDeviceGetPCIBusId", address, len(address), ordinal)
        architecture = properties.gcnArchName.decode().partition(":")[0]
        # The name comes from libdrm's table of cards, which containers often lack.
        name = properties.name.decode(errors="replace").strip() or f"AMD {architecture}"
        return Gpu(name, address.value.decode().lower(), architecture)

    def _call(self, name: str, *arguments: object) -> None:
        if not hasattr(self._library, name):
            raise HipError(f"this HIP has no {name}: onnxtop needs ROCm 6 or later")
        if status := getattr(self._library, name)(*arguments):
            raise HipError(f"{name} failed: {self._describe(status)}")

    def _describe(self, status: int) -> str:
        text: bytes = self._library.hipGetErrorString(status)
        return text.decode(errors="replace")
