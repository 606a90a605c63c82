"""Which workload the user's model and flags call for."""

from onnxtop.profiler.model.generation.export import can_generate, read_export
from onnxtop.profiler.model.graph.model_file import read_model
from onnxtop.profiler.model.source.exports import is_part_of_export
from onnxtop.profiler.model.source.resolving import locate
from onnxtop.profiler.runner.session.bench import Bench
from onnxtop.profiler.runner.workloads.generating import Generating
from onnxtop.profiler.runner.workloads.serving import Serving
from onnxtop.profiler.stages import Stage

_ONE_STEP = "this times one fixed step of a decoder: --generate runs it as it is used"


def load_workload(bench: Bench, *, one_feed: bool = False) -> Serving | Generating:
    """Read the model, start the provider and say what will run. No session is open yet.

    With `one_feed`, a mix gives only its commonest request.
    """
    settings = bench.settings
    located = locate(settings.model, bench.enter_stage, generates=settings.generates)
    bench.enter_stage(Stage.READING)
    model = read_model(located.path)
    is_decoder = can_generate(model)
    is_part = located.is_whole and is_part_of_export(model.path, model.path.parent.iterdir())
    if settings.generates or is_part or (located.is_whole and is_decoder):
        settings.refuse_load_on_generation()
        return Generating(bench, read_export(model), located.notes)
    return Serving(bench, model, (*located.notes, *[_ONE_STEP] * is_decoder), one_feed=one_feed)
