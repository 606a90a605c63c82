"""Polling sensors in a thread, since opening or reading one can take long.

A vendor's package can raise anything, and none of it may end that thread: it becomes the reason
for a reading that is missing.
"""

import contextlib
import threading
from collections.abc import Callable, Sequence

from onnxtop.profiler.backends.registry import BACKENDS, backend_of
from onnxtop.profiler.backends.sensor import Sensor, SensorUnavailableError
from onnxtop.profiler.frame import Device, Poll, Reading


def watch_sensors(
    find_devices: Callable[[], Sequence[Device]],
    period_s: float,
    deliver: Callable[[Sequence[Poll]], None],
) -> Callable[[], None]:
    """Give `deliver` a poll of each device every `period_s`. Returns the function that stops it."""
    stopped = threading.Event()

    def watch() -> None:
        sensors = {device: open_sensor(device) for device in find_devices()}
        while not stopped.is_set():
            polls = [Poll(device, each.name, _read(each)) for device, each in sensors.items()]
            if not stopped.is_set():  # or they may show a device that the runner has left
                deliver(polls)
            stopped.wait(period_s)
        for sensor in sensors.values():
            with contextlib.suppress(Exception):
                sensor.close()

    threading.Thread(target=watch, name="sensors", daemon=True).start()
    return stopped.set


def list_gpus() -> list[Device]:
    """Every GPU of the node, whether or not the visibility variables hide it from a run."""
    gpus: list[Device] = []
    for backend in BACKENDS:
        with contextlib.suppress(Exception):  # most nodes lack all but one vendor's library
            gpus += backend.list_gpus()
    return gpus


def open_sensor(device: Device) -> Sensor:
    """The best source that works for `device`, or else one whose readings give every cause."""
    causes = []
    for source in backend_of(device.vendor).sensors():
        try:
            return source(device)
        except Exception as error:
            causes.append(_cause(error))
    return _NoSensor("; ".join(causes))


class _NoSensor:
    name = "none"

    def __init__(self, cause: str) -> None:
        self._cause = cause

    def read(self) -> Reading:
        return Reading.failed(self._cause)

    def close(self) -> None:
        pass


def _read(sensor: Sensor) -> Reading:
    try:
        return sensor.read()
    except Exception as error:
        return Reading.failed(_cause(error))


def _cause(error: Exception) -> str:
    is_explained = isinstance(error, SensorUnavailableError)
    return str(error) if is_explained else f"the sensor failed: {error!r}"
