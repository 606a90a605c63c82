"""How the timed loop traces: what bursts on the CPU and on a GPU have in common."""

from abc import ABC, abstractmethod
from pathlib import Path

from onnxtop.profiler.errors import OnnxtopError
from onnxtop.profiler.ort.runtime import OrtObject
from onnxtop.profiler.protocol.messages import Burst
from onnxtop.profiler.runner.session.loaded_model import Subject
from onnxtop.profiler.runner.tracing.node_table import NodeTable

_LARGEST_COPY_BYTES = 1 << 30  # the scratch folder may be in memory
_GRAPH_FILE, _WEIGHTS_FILE = "optimised.onnx", "optimised.weights"
_ERRORS_ONLY = 3


class Bursts(ABC):
    """Call `open`, `early_run` and `survey` in that order, then `burst` at will."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._optimised: Path | None = None

    def open(self) -> None:
        """Load the model, and if possible save its graph as it will be executed."""
        subject = self._subject
        size = sum(file.stat().st_size for file in subject.model.files)
        can_save = not (subject.provider.fuses_graph or subject.model.is_ort_format)
        if can_save and size <= _LARGEST_COPY_BYTES:
            try:
                subject.open(self._saving_options())
                self._optimised = subject.scratch / _GRAPH_FILE
            except OnnxtopError:  # perhaps the disk is full; any other cause comes up again
                for name in (_GRAPH_FILE, _WEIGHTS_FILE):
                    (subject.scratch / name).unlink(missing_ok=True)
        if not self._optimised:
            subject.open(self._session_options())
        on_gpu = subject.provider.vendor != "cpu"
        self._nodes = NodeTable(subject.model, self._optimised, on_gpu=on_gpu)

    def early_run(self) -> None:
        """A run before the survey."""
        self._subject.bound.time_runs(0)

    @abstractmethod
    def survey(self, run_s: float) -> Burst | None:
        """Learn what bursts need to know. It may yield a first picture of the kernels."""

    @abstractmethod
    def burst(self, runs: int, run_s: float) -> Burst:
        """Trace that many runs, which take about `run_s` each."""

    def expected_s(self, run_s: float) -> float:
        """Roughly how long a burst takes."""
        return run_s

    @abstractmethod
    def _session_options(self) -> OrtObject:
        """For the session of the clean runs."""

    def _profiling_options(self) -> OrtObject:
        options = self._subject.options()
        options.enable_profiling = True
        options.profile_file_prefix = str(self._subject.scratch / "profile")
        return options

    def _saving_options(self) -> OrtObject:
        """The copy's weights go apart, where they load by mapping."""
        options = self._session_options()
        options.optimized_model_filepath = str(self._subject.scratch / _GRAPH_FILE)
        options.log_severity_level = _ERRORS_ONLY  # or it warns that the copy suits this CPU alone
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", _WEIGHTS_FILE
        )
        return options
