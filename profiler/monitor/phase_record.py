"""The runs and the traces of one phase of a workload."""

from collections.abc import Callable

from msgspec.structs import replace

from onnxtop.profiler.frame import Phase, Profile, Switching, Timing
from onnxtop.profiler.monitor.run_window import RunWindow
from onnxtop.profiler.monitor.scheduling import CpuTime
from onnxtop.profiler.monitor.trace_window import TraceWindow
from onnxtop.profiler.protocol.messages import Burst, Loaded, Runs


class PhaseRecord:
    """One phase's share of a `Record`, whose lock guards it."""

    def __init__(self, outline: Phase, loaded: Loaded, new_window: Callable[[], RunWindow]) -> None:
        self._outline = outline
        self.runs = new_window()
        self.traces = TraceWindow(loaded.setup.device, fused=loaded.setup.fused)
        self.profile: Profile | None = None
        self.burst: Burst | None = None
        """The last one that gave a profile."""
        self._loaded, self._new_window = loaded, new_window
        self._runs_are_outdated = False
        self._timing: Timing | None = None

    def take_first_run(self, duration_ms: float) -> None:
        if self._outline.first_ms is None:  # a renewed runner finds the caches warm
            self._outline = replace(self._outline, first_ms=duration_ms)

    def take_switching(self, switching: Switching) -> None:
        self._outline = replace(self._outline, switching=switching)

    def add_runs(self, runs: Runs, cpu: CpuTime | None) -> None:
        if self._runs_are_outdated:
            self.runs = self._new_window()
        self.runs.add(runs, cpu)
        self._timing, self._runs_are_outdated = None, False

    def reset(self) -> None:
        """Start the statistics again, once there is something to put in their place."""
        self._runs_are_outdated = True
        self.traces.reset()

    def timing(self) -> Timing | None:
        if not self._timing:
            batch = self._outline.batch or self._loaded.batch
            self._timing = self.runs.timing(batch, self._loaded.empty_run_ms)
        return self._timing

    def phase(self) -> Phase:
        return replace(self._outline, timing=self.timing(), profile=self.profile)
