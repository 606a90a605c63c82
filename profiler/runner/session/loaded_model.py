"""One graph with its inputs, and its session once that is open."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from onnxtop.profiler.backends.provider import SessionModel
from onnxtop.profiler.errors import OnnxtopError
from onnxtop.profiler.model.graph.model_file import Model, read_model
from onnxtop.profiler.model.inputs.making import Inputs, uniform_dims
from onnxtop.profiler.ort.options import session_options
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime
from onnxtop.profiler.runner.session.bench import Bench
from onnxtop.profiler.runner.session.binding import BoundSession, Places
from onnxtop.profiler.runner.session.building import build_session
from onnxtop.profiler.runner.session.failures import explain_load_failure, explain_run_failure
from onnxtop.profiler.stages import Stage


class LoadedModel:
    """A graph on the bench. `open` gives it a session, and `stage` another feed."""

    bound: BoundSession

    def __init__(
        self, bench: Bench, model: Model, inputs: Inputs, source: Model | None = None
    ) -> None:
        """`source` is the user's own model, where `model` is a copy that we have changed."""
        self.bench, self.model, self.inputs = bench, model, inputs
        self.settings, self.provider = bench.settings, bench.provider
        self.scratch = bench.new_folder()
        self.path = model.path
        """The file that the session is of."""
        self.optimised: Path | None = None
        """The graph as the session executes it, if that has been saved."""
        self.load_s = 0.0
        self._source = source or model
        self._feed = dict(inputs.values)
        self._places: Places | None = None

    @property
    def is_open(self) -> bool:
        return hasattr(self, "bound")

    def as_run(self) -> Model:
        """The model in the session's file, which may be a converted copy."""
        return self.model if self.path == self.model.path else read_model(self.path)

    def for_other_shapes(self, inputs: Inputs) -> "LoadedModel":
        """The same graph, to have sessions of its own."""
        other = LoadedModel(self.bench, self.model, inputs, self._source)
        other.path = self.path
        return other

    def options(self, *, profiled: bool = False) -> OrtObject:
        """Options for a session. Its profiler can start only with it, so `profiled` says now."""
        options = session_options(self.settings)
        if profiled:
            options.enable_profiling = True
            options.profile_file_prefix = str(self.scratch / "profile")
        for name, size in self._fixed_dims().items():
            options.add_free_dimension_override_by_name(name, size)
        return options

    def open(self, options: OrtObject, *, on_device: bool = True) -> None:
        self.bench.enter_stage(Stage.COMPILING if self.provider.compiles else Stage.LOADING)
        began = time.monotonic()
        self.bound = self.bind(self.path, options, on_device=on_device)
        self.load_s = time.monotonic() - began
        for note in self.provider.notes():
            self.bench.note(note)

    def bind(self, path: Path, options: OrtObject, *, on_device: bool = True) -> BoundSession:
        """A session of this model, or of a copy of it, with the feed that is staged."""
        folder = self.model.weights_folder if path == self.model.path else None
        try:
            session = build_session(path, options, self.provider, self._described, folder)
        except OnnxtopError:
            raise
        except Exception as error:
            raise explain_load_failure(self._source, str(error)) from None
        with self.explaining_failures():
            on_device &= not self.settings.offload_copy
            return BoundSession(session, self._feed, self.provider, on_device, self._places)

    def stage(self, values: Mapping[str, Any], places: Places | None = None) -> None:
        """Change these inputs and, with `places`, which outputs are asked for."""
        self._feed |= values
        self._places = places or self._places
        self.bound.rebind(values, places)

    def saved_programs(self) -> Sequence[Path]:
        """The files that the provider compiled it to. Complete after a first run."""
        return self.provider.saved_programs(self._described)

    def without_capture(self) -> OrtObject | None:
        """Run options under which nodes execute one by one, and no graph comes to exist."""
        if not self.provider.captures_graph():
            return None  # even empty options cost a run some 50 µs
        options = load_runtime().RunOptions()
        options.add_run_config_entry("gpu_graph_id", "-1")
        return options

    def run_without_capture(self) -> float:
        """Run once, and return the seconds that it took."""
        began = time.monotonic()
        with self.explaining_failures():
            self.bound.release_outputs()
            self.bound.run(self.without_capture())
        return time.monotonic() - began

    @contextlib.contextmanager
    def explaining_failures(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self.explained(error) from None

    def explained(self, error: Exception) -> Exception:
        """For an error of ONNX Runtime, one that names the cause. Any other stays as it is."""
        # Its classes have no common base, and it lets C++ errors through as RuntimeError.
        if "onnxruntime" in type(error).__module__ or type(error) is RuntimeError:
            return explain_run_failure(self._source, self.inputs, str(error))
        return error

    @property
    def _described(self) -> SessionModel:
        return SessionModel(self._source.files, self.inputs, self._declared_shapes())

    def _fixed_dims(self) -> dict[str, int]:
        return uniform_dims(self.model, self.inputs) if self.settings.fixed_shapes else {}

    def _declared_shapes(self) -> dict[str, tuple[int | str | None, ...]]:
        fixed = self._fixed_dims()
        return {
            name: tuple(
                dim.dim_value
                if dim.dim_value > 0
                else fixed.get(dim.dim_param, dim.dim_param or None)
                for dim in value.type.tensor_type.shape.dim
            )
            for name, value in self.model.inputs.items()
            if value.type.tensor_type.HasField("shape")
        }
