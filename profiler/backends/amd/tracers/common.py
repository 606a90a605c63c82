"""What AMD's two tracers share."""

import ctypes
import time
from collections.abc import Callable, Sequence

from onnxtop.profiler.activity import FILL, OTHER_COPY, Activity, ActivityKind
from onnxtop.profiler.backends.amd.hip import Hip, HipError
from onnxtop.profiler.backends.amd.rocm_install import (
    LibraryNotFoundError,
    how_to_add,
    load_tracer_library,
)
from onnxtop.profiler.backends.tracer import TracerUnavailableError

_FLUSH_PAUSE_S = 0.001
_QUIET_FLUSHES = 2
_MAX_FLUSHES = 200
_MIGRAPHX_MOVES: dict[str, ActivityKind] = {"hip_copy_kernel": "copy", "fill_kernel": "fill"}


def load_library(names: Sequence[str], package: str, mode: int = ctypes.RTLD_LOCAL) -> ctypes.CDLL:
    try:
        return load_tracer_library(names, mode)
    except LibraryNotFoundError as error:
        raise TracerUnavailableError(f"{error}. {how_to_add(package)}") from None
    except OSError as error:
        raise TracerUnavailableError(str(error)) from None


def loaded_hip() -> Hip:
    try:
        return Hip()
    except HipError as error:
        raise TracerUnavailableError(str(error)) from None


def classify_kernel(name: str) -> tuple[ActivityKind, str]:
    """What a kernel really is, and its name as such.

    HIP does many of its copies and all of its fills with kernels of its own. So does MIGraphX,
    whose kernels keep their names, since its programs list them.
    """
    if name.startswith("__amd_rocclr_copy"):
        return "copy", OTHER_COPY
    if name.startswith("__amd_rocclr_fill"):
        return "fill", FILL
    return _MIGRAPHX_MOVES.get(name.removesuffix(".kd"), "kernel"), name


class BurstRecords:
    """The records of one burst, which a thread of the vendor's library delivers."""

    def __init__(self) -> None:
        self._activities: list[tuple[int, Activity]] = []
        self._launches: dict[int, int] = {}

    def add(self, correlation_id: int, activity: Activity) -> None:
        if 0 < activity.start_ns <= activity.end_ns:  # else the device never timed it
            self._activities.append((correlation_id, activity))

    def add_launch(self, correlation_id: int, time_ns: int) -> None:
        self._launches[correlation_id] = time_ns

    def collect(self, hip: Hip, flush: Callable[[], None]) -> None:
        """Flush until nothing more comes: work is reported some time after it has finished."""
        try:
            hip.synchronize()
        except HipError as error:
            raise TracerUnavailableError(str(error)) from None
        flush()
        quiet = 0
        for _ in range(_MAX_FLUSHES):
            before = len(self._activities)
            time.sleep(_FLUSH_PAUSE_S)
            flush()
            quiet = quiet + 1 if len(self._activities) == before else 0
            if quiet == _QUIET_FLUSHES:
                break

    def activities(self) -> list[Activity]:
        if not self._launches:
            return [activity for _, activity in self._activities]
        return [
            activity._replace(launched_ns=self._launches.get(correlation_id))
            for correlation_id, activity in self._activities
        ]
