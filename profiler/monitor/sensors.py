"""Sensors: power, load, memory, clocks and temperature."""

import contextlib
from collections.abc import Callable

from onnxtop.profiler.backends.amd.sensors import sysfs
from onnxtop.profiler.backends.amd.sensors.amdsmi import AmdsmiSensor
from onnxtop.profiler.backends.cpu.sensor import HostSensor
from onnxtop.profiler.backends.nvidia import nvml
from onnxtop.profiler.backends.sensor import Sensor, SensorUnavailableError
from onnxtop.profiler.frame import Device, Vendor

_SOURCES: dict[Vendor, tuple[Callable[[Device], Sensor], ...]] = {
    "amd": (AmdsmiSensor, sysfs.SysfsSensor),
    "nvidia": (nvml.NvmlSensor,),
    "cpu": (HostSensor,),
}


def open_sensor(device: Device) -> Sensor:
    """The best source that works for `device`, or `SensorUnavailableError` with every cause."""
    causes = []
    for source in _SOURCES[device.vendor]:
        try:
            return source(device)
        except SensorUnavailableError as error:
            causes.append(str(error))
    raise SensorUnavailableError("; ".join(causes))


def list_gpus() -> tuple[Device, ...]:
    """Every GPU of the node, whether or not the visibility variables hide it from a run."""
    devices = sysfs.list_devices()
    with contextlib.suppress(SensorUnavailableError):
        devices += nvml.list_devices()
    return devices
