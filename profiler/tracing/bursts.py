"""How the timed loop traces: what bursts on the CPU and on a GPU have in common."""

from abc import ABC, abstractmethod
from pathlib import Path

from onnxtop.profiler.errors import OnnxtopError
from onnxtop.profiler.runtime.messages import Burst
from onnxtop.profiler.runtime.ort import OrtObject
from onnxtop.profiler.runtime.subject import Subject
from onnxtop.profiler.tracing.node_table import NodeTable

_LARGEST_COPY_BYTES = 1 << 30  # the scratch folder may be in memory
_ERRORS_ONLY = 3


class Bursts(ABC):
    """Call `open`, `first_run` and `survey` once and in that order, then `burst` at will."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._optimised: Path | None = None

    def open(self) -> None:
        """Load the model with ONNX Runtime's profiler on, since it cannot be started later."""
        subject = self._subject
        size = sum(file.stat().st_size for file in subject.model.files)
        can_save = not (subject.provider.fuses_graph or subject.model.is_ort_format)
        if can_save and size <= _LARGEST_COPY_BYTES:
            self._optimised = subject.scratch / "optimised.onnx"
            try:
                subject.open(self._saving_options(self._optimised))
            except OnnxtopError:  # perhaps the disk is full; any other cause comes up again
                self._optimised = None
        if not self._optimised:
            subject.open(self._profiling_options())
        on_gpu = subject.provider.vendor != "cpu"
        self._nodes = NodeTable(subject.model, self._optimised, on_gpu=on_gpu)

    def first_run(self) -> float:
        """Run once, and return the seconds that it took."""
        return self._subject.bound.time_runs(0)[0] / 1e9

    @abstractmethod
    def survey(self, first_run_s: float) -> Burst | None:
        """Learn which nodes execute, and turn ONNX Runtime's profiler off."""

    @abstractmethod
    def burst(self, runs: int, run_s: float) -> Burst:
        """Trace that many runs, which take about `run_s` each."""

    def _profiling_options(self) -> OrtObject:
        options = self._subject.options()
        options.enable_profiling = True
        options.profile_file_prefix = str(self._subject.scratch / "profile")
        return options

    def _saving_options(self, path: Path) -> OrtObject:
        """Save the graph as executed. Its weights go apart, where they load by mapping."""
        options = self._profiling_options()
        options.optimized_model_filepath = str(path)
        options.log_severity_level = _ERRORS_ONLY  # or it warns that the copy suits this CPU alone
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", "optimised.weights"
        )
        if self._subject.provider.vendor == "cpu":
            options.add_session_config_entry(
                "session.save_external_prepacked_constant_initializers", "1"
            )
        return options
