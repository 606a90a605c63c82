"""How the timed loop traces: what bursts on the CPU and on a GPU have in common."""

from abc import ABC, abstractmethod
from pathlib import Path

from onnxtop.profiler.errors import OnnxtopError
from onnxtop.profiler.ort.runtime import OrtObject
from onnxtop.profiler.protocol.messages import Burst
from onnxtop.profiler.runner.session.loaded_model import LoadedModel
from onnxtop.profiler.runner.tracing.node_table import NodeTable

_LARGEST_COPY_BYTES = 1 << 30  # the scratch folder may be in memory
_GRAPH_FILE, _WEIGHTS_FILE = "optimised.onnx", "optimised.weights"
_ERRORS_ONLY = 3


class Bursts(ABC):
    """A way to trace a model.

    Call `open`, `early_run` and `survey` in that order, then `burst` at will.
    """

    def __init__(self, loaded: LoadedModel) -> None:
        self.untraced_bytes: int | None = None
        """The resident set before a burst first built a session, much of which the heap keeps."""
        self._loaded = loaded
        self._optimised: Path | None = None

    def open(self) -> None:
        """Load the model, and if possible save its graph as it will be executed."""
        loaded = self._loaded
        size = sum(file.stat().st_size for file in loaded.model.files)
        can_save = not (loaded.provider.compiles or loaded.model.is_ort_format)
        if can_save and size <= _LARGEST_COPY_BYTES:
            try:
                self._open_and_save()
                self._optimised = loaded.scratch / _GRAPH_FILE
            except OnnxtopError:  # perhaps the disk is full; any other cause comes up again
                for name in (_GRAPH_FILE, _WEIGHTS_FILE):
                    (loaded.scratch / name).unlink(missing_ok=True)
        if not self._optimised:
            loaded.open(self._session_options())
        self._nodes = NodeTable(loaded.model, self._optimised, on_gpu=loaded.provider.on_gpu)

    def early_run(self) -> None:
        """Run the model once before the survey."""
        self._loaded.bound.time_runs(0)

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
        """The options for the session of the clean runs."""

    def _open_and_save(self) -> None:
        self._loaded.open(self._saving_options())

    def _saving_options(self) -> OrtObject:
        """Options that also save the optimised graph, with its weights apart to load by mapping."""
        options = self._session_options()
        options.optimized_model_filepath = str(self._loaded.scratch / _GRAPH_FILE)
        options.log_severity_level = _ERRORS_ONLY  # or it warns that the copy suits this CPU alone
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", _WEIGHTS_FILE
        )
        return options
