"""The backend of the host's processor."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from onnxtop.profiler.backends.backend import Backend, Build

if TYPE_CHECKING:
    from onnxtop.profiler.backends.provider import Provider
    from onnxtop.profiler.backends.sensor import Sensor
    from onnxtop.profiler.frame import Device


class Cpu(Backend):
    vendor = "cpu"
    label = "CPU"
    builds = {"cpu": Build("onnxruntime")}
    adopts = ".*"
    tracer_names = ("nodes",)

    def providers(self) -> "Sequence[type[Provider]]":
        from onnxtop.profiler.backends.cpu.provider import CpuProvider

        return (CpuProvider,)

    def other_provider(self) -> "type[Provider]":
        from onnxtop.profiler.backends.cpu.provider import OtherHostProvider

        return OtherHostProvider

    def sensors(self) -> "Sequence[Callable[[Device], Sensor]]":
        from onnxtop.profiler.backends.cpu.sensor import HostSensor

        return (HostSensor,)
