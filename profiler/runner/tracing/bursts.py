"""How the timed loop traces: what bursts on the CPU and on a GPU have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from onnxtop.profiler.attribution.node_table import NodeTable
from onnxtop.profiler.errors import OnnxtopError
from onnxtop.profiler.ort.node_profile import ProfiledRun
from onnxtop.profiler.ort.options import save_optimised
from onnxtop.profiler.ort.runtime import OrtObject
from onnxtop.profiler.protocol.messages import Burst
from onnxtop.profiler.runner.workloads.workload import Phase

_LARGEST_COPY_BYTES = 1 << 30  # the scratch folder may be in memory
_GRAPH_FILE = "optimised.onnx"


class Bursts(ABC):
    """A way to trace the staged step of one phase.

    Call `survey` for each rehearsed step, then `first_picture`, and then `burst` at will.
    """

    def __init__(self, phase: Phase) -> None:
        """Open the phase's session, unless another phase shares it and has."""
        self.untraced_bytes: int | None = None
        """The resident set before a burst first built a session, much of which the heap keeps."""
        self._phase = phase
        self._loaded = loaded = phase.loaded
        if not loaded.is_open:
            self._open()
        self._nodes = NodeTable(
            loaded.model, loaded.optimised, on_gpu=loaded.provider.on_gpu, padded=phase.padded
        )

    @abstractmethod
    def survey(self, run_s: float) -> None:
        """Learn what bursts need to know of a step that has just run."""

    @abstractmethod
    def first_picture(self, profiled: Sequence[ProfiledRun]) -> Burst | None:
        """What the survey saw. `profiled` has the session's runs so far, if it is on a GPU."""

    @abstractmethod
    def burst(self, runs: int, run_s: float) -> Burst:
        """Trace that many runs, which take about `run_s` each."""

    def expected_s(self, run_s: float) -> float:
        """Roughly how long a burst takes."""
        return run_s

    @abstractmethod
    def _session_options(self) -> OrtObject:
        """The options for the session of the clean runs."""

    def _open(self) -> None:
        """Load the model, and if possible save its graph as it will be executed."""
        loaded = self._loaded
        size = sum(file.stat().st_size for file in loaded.model.files)
        can_save = not (loaded.provider.compiles or loaded.model.is_ort_format)
        if can_save and size <= _LARGEST_COPY_BYTES:
            try:
                self._open_and_save()
                loaded.optimised = loaded.scratch / _GRAPH_FILE
            except OnnxtopError:  # perhaps the disk is full; any other cause comes up again
                for file in loaded.scratch.glob("optimised.*"):
                    file.unlink()
        if not loaded.optimised:
            loaded.open(self._session_options())

    def _open_and_save(self) -> None:
        options = self._session_options()
        save_optimised(options, self._loaded.scratch / _GRAPH_FILE)
        self._loaded.open(options)
