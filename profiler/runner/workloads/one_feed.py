"""The same inputs, again and again."""

from collections.abc import Container, Iterator

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.fp16.converter import convert_to_fp16
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.inputs.making import make_inputs
from onnxtop.profiler.runner.session.bench import Bench
from onnxtop.profiler.runner.session.binding import can_bind
from onnxtop.profiler.runner.session.loaded_model import LoadedModel
from onnxtop.profiler.runner.workloads.workload import Phase, Steps, Workload
from onnxtop.profiler.stages import Stage


class OneFeed(Workload):
    """Each round is one run. Its one phase has no name."""

    def __init__(self, bench: Bench, model: Model, notes: tuple[str, ...]) -> None:
        settings = bench.settings
        inputs = make_inputs(model, settings)
        bench.watch([*model.files, *inputs.files, *inputs.configs])
        provider = bench.start_provider()
        stays = can_bind(inputs.values)
        if provider.captures_graph() and (settings.offload_copy or not stays):
            raise InputError(
                "graph capture needs inputs that stay on the device: "
                "numeric tensors, and no --enable-offload-copy"
            )
        notes += inputs.notes
        if not stays:
            notes += ("times include passing inputs and outputs: only numeric tensors can stay",)
        bench.announce(model, inputs, notes)

        self.loaded = loaded = LoadedModel(bench, model, inputs)
        if settings.fp16 and not provider.converts_precision:
            bench.enter_stage(Stage.CONVERTING)
            loaded.path = convert_to_fp16(model, loaded.scratch)
        self._phase = Phase("", loaded, is_replayed=provider.captures_graph())
        self.phases = [self._phase]

    def rehearse(self) -> Iterator[tuple[Phase, float]]:
        yield self._phase, self.loaded.run_without_capture()

    def stage_rehearsed(self) -> Iterator[Phase]:
        yield self._phase

    def time_steps(
        self, seconds: float, rounds: int | None = None, until: Container[Phase] = ()
    ) -> dict[Phase, Steps]:
        with self.loaded.explaining_failures():
            durations_ns = self.loaded.bound.time_runs(seconds, rounds)
        self.rounds += len(durations_ns)
        return {self._phase: Steps(durations_ns)}

    def stage_next(self, wanted: Container[Phase]) -> Phase | None:
        return self._phase if self._phase in wanted else None
