"""A vendor's tracer as a guest in a program: when it may record, and when it may detach."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.backends.registry import backend_of
from onnxtop.profiler.backends.tracer import DeviceTracer, TracerUnavailableError, clock_skew_ns

MEMORY_BUDGET = 256 << 20
"""What a tracer may take from one process, over all bursts."""

_ONE_BURST_BYTES = 16 << 20
# They launch work when they please, and may hold captured graphs.
_GPU_LIBRARIES = ("torch", "cupy", "jax", "tensorflow", "paddle", "numba.cuda", "onnxruntime_genai")


class GuestTracer:
    """The first of a vendor's tracers that loads. Any method may raise `TracerUnavailableError`."""

    def __init__(self, vendor: str, asked: str) -> None:
        self._backend = backend = backend_of(vendor)
        self.attached_at: float | None = None
        """Since when it has been waiting to be detached."""
        self.must_stay = ""
        """Why it was not detached, and never will be."""
        self._grown_bytes = self._leaked_bytes = 0
        self._refuse_beside_another()
        causes = []
        for name in (each for each in backend.ranked_tracers() if asked in ("auto", each)):
            try:
                self.name, self._tracer = name, backend.device_tracers()[name]()
                return
            except TracerUnavailableError as error:
                causes.append(f"{name}: {error}")
        known = f"--tracer {asked}: {backend.label} has {' or '.join(backend.tracer_names)}"
        raise TracerUnavailableError("; ".join(causes) or known)

    def start(self, *, launches: bool) -> int:
        """Begin to record. Returns the system clock minus the tracer's."""
        self._refuse_beside_another()
        if max(self._grown_bytes, self._leaked_bytes) >= MEMORY_BUDGET - _ONE_BURST_BYTES:
            raise TracerUnavailableError(f"bursts have used their {MEMORY_BUDGET >> 20} MiB")
        with self._charged() as tracer:
            if self.attached_at is None and not self.must_stay:
                tracer.refuse_if_in_use()
                self.attached_at = time.monotonic()
            tracer.start(launches=launches)
            return clock_skew_ns(tracer)

    def stop(self) -> list[Activity]:
        with self._charged() as tracer:
            return tracer.stop()

    def detach(self, *, has_graph: bool, works_outside_calls: bool) -> None:
        """Leave the process if that is safe. No call may be under way."""
        self.attached_at = None
        if self._tracer.detach_leak_bytes is None:
            return
        if library := next((name for name in _GPU_LIBRARIES if name in sys.modules), None):
            self.stay(f"{library} may be using the GPU")
        elif has_graph:
            self.stay("a captured graph exists")
        elif works_outside_calls and len(sys._current_frames()) > 1:
            self.stay("other threads may be copying to the GPU")
        else:
            self._leaked_bytes += self._tracer.detach_leak_bytes
            with self._charged() as tracer:
                tracer.detach()

    def stay(self, cause: str) -> None:
        self.attached_at = None
        if self._tracer.detach_leak_bytes is not None:
            self.must_stay = cause

    def _refuse_beside_another(self) -> None:
        if variable := next(filter(os.environ.get, self._backend.profiler_variables), None):
            raise TracerUnavailableError(f"another profiler is in the program ({variable} is set)")
        if getattr(sys.modules.get("torch.autograd.profiler"), "_is_profiler_enabled", False):
            raise TracerUnavailableError("the program uses PyTorch's profiler")

    @contextlib.contextmanager
    def _charged(self) -> Iterator[DeviceTracer]:
        """Count what the process grows by meanwhile. It may also shrink, as buffers are freed."""
        before = _resident_bytes()
        yield self._tracer
        self._grown_bytes += _resident_bytes() - before


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_bytes().split()[1]) * os.sysconf("SC_PAGE_SIZE")
