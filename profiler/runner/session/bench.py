"""What all the sessions of a runner share: settings, a provider, a tracer, and who is told."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from onnxtop.profiler.backends.provider import Provider
from onnxtop.profiler.frame import Generation, Phase, Setup
from onnxtop.profiler.model.cost.counting import flops_by_type
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.inputs.making import Inputs
from onnxtop.profiler.model.source.resolving import display_name
from onnxtop.profiler.ort.runtime import load_runtime
from onnxtop.profiler.protocol.channel import Outbox
from onnxtop.profiler.protocol.messages import InStage, Loaded, Message, Notice, Suspect
from onnxtop.profiler.runner.session.loaded_files import LoadedFiles
from onnxtop.profiler.runner.session.provider_selection import select_provider
from onnxtop.profiler.runner.session.tracer_selection import TracerSelection
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.stages import Stage
from onnxtop.profiler.version import VERSION


class Bench:
    """Where a model is put to be measured.

    A workload calls `watch`, `start_provider` and `announce`, each once.
    """

    files: LoadedFiles
    provider: Provider

    def __init__(self, settings: RunSettings, given_up: dict[str, str], outbox: Outbox) -> None:
        load_runtime()  # its absence is worth knowing before a download
        self.settings = settings
        self.tracers = TracerSelection(settings, given_up, outbox)
        self._given_up, self.outbox = given_up, outbox

    @property
    def needs_one_program_each(self) -> bool:
        """Whether a session takes one set of shapes alone, unless it compiles again."""
        return self.provider.compiles_each_shape or self.settings.fixed_shapes

    @property
    def needs_fp16_copy(self) -> bool:
        return self.settings.fp16 and not self.provider.converts_precision

    def tell(self, message: Message) -> None:
        self.outbox.send(message)

    def enter_stage(self, stage: Stage, percent: int | None = None) -> None:
        self.tell(InStage(stage, percent))

    def note(self, text: str) -> None:
        self.tell(Notice(text))

    def new_folder(self) -> Path:
        """An empty folder, which is removed with the runner."""
        return Path(tempfile.mkdtemp())

    def watch(self, files: Iterable[Path]) -> None:
        """Take these to be the files that the figures are of."""
        self.files = LoadedFiles(files, self.settings)

    def start_provider(self) -> Provider:
        self.enter_stage(Stage.STARTING_PROVIDER)
        self._selection = select_provider(self.settings, self._given_up, self._before_load)
        self.tell(Suspect(self.tracers.hooked))
        self.provider = self._selection.provider
        return self.provider

    def announce(
        self,
        model: Model,
        inputs: Inputs,
        notes: Iterable[str],
        phases: tuple[Phase, ...] = (),
        generation: Generation | None = None,
    ) -> None:
        """Say what will run. `model` and `inputs` are those of the phase that stands for all."""
        provider, settings, selection = self.provider, self.settings, self._selection
        setup = Setup(
            model_name=display_name(settings.model),
            model_path=str(model.path.absolute()),
            provider=provider.name,
            provider_label=provider.label,
            runtime_version=load_runtime().__version__,
            device=selection.devices[settings.device],
            precision="+".join(settings.precisions) or model.precision,
            inputs=inputs.specs,
            dims=dict(inputs.dims),
            batch_dims=inputs.batch_dims,
            batch_is_free=inputs.batch_is_free,
            tf32=provider.uses_tf32(),
            fused=provider.hides_nodes,
            graph_capture=provider.captures_graph(),
            flops_by_type=flops_by_type(model, inputs, settings) if provider.hides_nodes else {},
            visible_devices=selection.devices,
            providers=selection.choices,
            notes=(*selection.notes, *provider.notes(), *self.tracers.notes, *notes),
            onnxtop_version=VERSION,
            host=os.uname().nodename,
            driver=provider.driver_version(),
        )
        stamps = self.files.stamps
        self.tell(Loaded(setup, inputs.batch, selection.empty_run_ms, stamps, phases, generation))

    def _before_load(self, provider: Provider) -> None:
        self.tracers.open_for(provider)
        self.tell(Suspect(self.tracers.hooked or provider.name))
