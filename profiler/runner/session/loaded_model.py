"""The model under measurement, from the user's settings to a session that is ready to run."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from onnxtop.profiler.backends.provider import Provider, SessionModel
from onnxtop.profiler.backends.tracer import TracerUnavailableError
from onnxtop.profiler.errors import InputError, OnnxtopError
from onnxtop.profiler.frame import Setup
from onnxtop.profiler.model.cost.counting import flops_by_type
from onnxtop.profiler.model.fp16.converter import convert_to_fp16
from onnxtop.profiler.model.graph.model_file import read_model
from onnxtop.profiler.model.inputs.making import make_inputs, uniform_dims
from onnxtop.profiler.model.source.resolving import display_name, resolve
from onnxtop.profiler.ort.options import session_options
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime
from onnxtop.profiler.protocol.channel import Outbox
from onnxtop.profiler.protocol.messages import InStage, Loaded, Message, Notice, Suspect
from onnxtop.profiler.runner.session.binding import BoundSession, can_bind
from onnxtop.profiler.runner.session.building import build_session
from onnxtop.profiler.runner.session.failures import explain_load_failure, explain_run_failure
from onnxtop.profiler.runner.session.loaded_files import LoadedFiles
from onnxtop.profiler.runner.session.provider_selection import Selection, select_provider
from onnxtop.profiler.runner.session.tracer_selection import TracerSelection
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.stages import Stage
from onnxtop.profiler.version import VERSION


class LoadedModel:
    """The user's model with its inputs, provider and tracer.

    Building one reads the model, makes its inputs and picks the provider. `open` then gives it a
    session.
    """

    bound: BoundSession

    def __init__(self, settings: RunSettings, given_up: dict[str, str], outbox: Outbox) -> None:
        self.settings = settings
        self.tracers = TracerSelection(settings, given_up, outbox)
        self.load_s = 0.0
        self.scratch = Path(tempfile.gettempdir())  # the runner's own, and removed with it
        self._outbox = outbox

        load_runtime()  # its absence is worth knowing before a download
        path = resolve(settings.model, self.enter_stage)
        self.enter_stage(Stage.READING)
        self.model = read_model(path)
        self.path = self.model.path
        self.inputs = make_inputs(self.model, settings)
        self.files = LoadedFiles(
            [*self.model.files, *self.inputs.files, *self.inputs.configs], settings
        )

        self.enter_stage(Stage.STARTING_PROVIDER)
        selection = select_provider(settings, given_up, self._before_load)
        outbox.send(Suspect(self.tracers.hooked))
        self.provider = selection.provider
        self._on_device = not settings.offload_copy and can_bind(self.inputs.values)
        if self.provider.captures_graph() and not self._on_device:
            raise InputError(
                "graph capture needs inputs that stay on the device: "
                "numeric tensors, and no --enable-offload-copy"
            )
        setup = self._setup(selection)
        outbox.send(Loaded(setup, self.inputs.batch, selection.empty_run_ms, self.files.stamps))

        if settings.fp16 and not self.provider.converts_precision:
            self.enter_stage(Stage.CONVERTING)
            self.path = convert_to_fp16(self.model, self.scratch)

    def enter_stage(self, stage: Stage, percent: int | None = None) -> None:
        self._outbox.send(InStage(stage, percent))

    def note(self, text: str) -> None:
        self.tell(Notice(text))

    def tell(self, message: Message) -> None:
        self._outbox.send(message)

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
        self.enter_stage(Stage.COMPILING if self.provider.compiles else Stage.LOADING)
        began = time.monotonic()
        self.bound = self.bind(self.path, options, on_device=on_device)
        self.load_s = time.monotonic() - began
        for note in self.provider.notes():
            self.note(note)

    def bind(self, path: Path, options: OrtObject, *, on_device: bool = True) -> BoundSession:
        """A session of this model, or of a copy of it."""
        model = SessionModel(self.model.files, self.inputs, self._declared_shapes())
        if path == self.model.path and self.model.weights_folder:
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path",
                str(self.model.weights_folder),
            )
        try:
            session = build_session(path, options, self.provider, model)
        except OnnxtopError:
            raise
        except Exception as error:
            raise explain_load_failure(self.model, str(error)) from None
        with self.explaining_failures():
            on_device &= self._on_device
            return BoundSession(session, self.inputs.values, self.provider, on_device=on_device)

    def without_capture(self) -> OrtObject:
        """Run options under which nodes execute one by one, and no graph comes to exist."""
        options = load_runtime().RunOptions()
        if self.provider.captures_graph():
            options.add_run_config_entry("gpu_graph_id", "-1")
        return options

    def run_without_capture(self) -> None:
        self.bound.release_outputs()
        self.bound.run(self.without_capture())

    @contextlib.contextmanager
    def explaining_failures(self) -> Iterator[None]:
        """Turn an error of ONNX Runtime into one that names the cause."""
        try:
            yield
        except (OnnxtopError, TracerUnavailableError, EOFError, OSError):
            raise
        except Exception as error:
            # Its classes have no common base, and it lets C++ errors through as RuntimeError.
            if "onnxruntime" in type(error).__module__ or type(error) is RuntimeError:
                raise explain_run_failure(self.model, self.inputs, str(error)) from None
            raise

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

    def _before_load(self, provider: Provider) -> None:
        self.tracers.open_for(provider)
        self._outbox.send(Suspect(self.tracers.hooked or provider.name))

    def _setup(self, selection: Selection) -> Setup:
        provider, settings = self.provider, self.settings
        notes = [*selection.notes, *provider.notes(), *self.tracers.notes, *self.inputs.notes]
        if not can_bind(self.inputs.values):
            notes.append("times include passing inputs and outputs: only numeric tensors can stay")
        flops = flops_by_type(self.model, self.inputs, settings) if provider.hides_nodes else {}
        return Setup(
            model_name=display_name(settings.model),
            model_path=str(self.path.absolute()),
            provider=provider.name,
            provider_label=provider.label,
            runtime_version=load_runtime().__version__,
            device=selection.devices[settings.device],
            precision="+".join(settings.precisions) or self.model.precision,
            inputs=tuple(self.inputs.specs),
            dims=dict(self.inputs.dims),
            batch_dims=self.inputs.batch_dims,
            batch_is_free=self.inputs.batch_is_free,
            tf32=provider.uses_tf32(),
            fused=provider.hides_nodes,
            graph_capture=provider.captures_graph(),
            flops_by_type=flops,
            visible_devices=selection.devices,
            notes=tuple(notes),
            onnxtop_version=VERSION,
            host=os.uname().nodename,
            driver=provider.driver_version(),
        )
