"""Putting a decoder's graphs on the bench."""

from onnxtop.profiler import frame
from onnxtop.profiler.errors import InputError, OnnxtopError
from onnxtop.profiler.model.fp16.converter import convert_to_fp16
from onnxtop.profiler.model.generation.cache import Kind
from onnxtop.profiler.model.generation.export import DECODE, Export
from onnxtop.profiler.model.generation.greedy import with_greedy_choice
from onnxtop.profiler.model.generation.script import Script
from onnxtop.profiler.model.generation.wiring import Wiring
from onnxtop.profiler.model.graph.model_file import Model, read_model
from onnxtop.profiler.runner.session.bench import Bench
from onnxtop.profiler.runner.session.calibration import measure_bandwidth
from onnxtop.profiler.runner.session.loaded_model import LoadedModel
from onnxtop.profiler.stages import Stage

_SHARED_EXPORT = (
    "an export whose cache is written in place by GroupQueryAttention, such as those of "
    "`python -m onnxruntime_genai.models.builder`"
)


def plan_generation(bench: Bench, export: Export, notes: tuple[str, ...]) -> Script:
    """Start the provider, choose the lengths that it has room for, and say what will run."""
    provider, settings = bench.start_provider(), bench.settings
    static = bench.needs_one_program_each or provider.captures_graph()
    halved = bench.needs_fp16_copy
    script = Script(export, settings, provider.free_bytes(), static=static, halved=halved)
    _refuse_changing_shapes(bench, script)
    bench.watch(script.files)
    inputs = {name: script.first_inputs(name) for name in script.phases}
    last = script.phases[-1]
    bench.announce(
        export.graphs[last].model,
        inputs[last],
        (*notes, *script.notes),
        tuple(frame.Phase(name, each.specs) for name, each in inputs.items()),
        script.outline(_peak_bandwidth(bench)),
    )
    return script


def load_graphs(bench: Bench, script: Script) -> dict[str, LoadedModel]:
    """The graph of each phase. Phases share a session where they can, and so their weights."""
    runnable: dict[Wiring, Model] = {}
    shared: dict[Wiring, LoadedModel] = {}
    graphs = {}
    for name in script.phases:
        wiring = script.sized.export.graphs[name]
        if wiring not in runnable:
            runnable[wiring] = _runnable(bench, wiring)
        if wiring not in shared or bench.needs_one_program_each:
            inputs = script.first_inputs(name)
            shared[wiring] = LoadedModel(bench, runnable[wiring], inputs, source=wiring.model)
        graphs[name] = shared[wiring]
    return graphs


def _refuse_changing_shapes(bench: Bench, script: Script) -> None:
    sized, provider = script.sized, bench.provider
    name = sized.graphs[DECODE].wiring.model.path.name
    if DECODE in script.phases and sized.has(Kind.GROWING) and bench.needs_one_program_each:
        harm = f"{provider.label} would compile again for every token"
        harm = harm if provider.compiles_each_shape else "its shapes cannot be fixed"
        raise InputError(f"the cache of {name} grows, so {harm}. Use {_SHARED_EXPORT}")
    if provider.captures_graph() and any(c.kind is not Kind.SHARED for c in sized.carried.values()):
        raise InputError(
            f"a step of {name} cannot be captured as a graph, since its cache moves. "
            f"Use {_SHARED_EXPORT}"
        )


def _peak_bandwidth(bench: Bench) -> float | None:
    try:
        return measure_bandwidth(bench.provider)
    except OnnxtopError:
        raise
    except Exception:  # such as too little memory; the model may still fit
        return None


def _runnable(bench: Bench, wiring: Wiring) -> Model:
    """The graph as it will run: in fp16 if that was asked, and choosing its own token."""
    model = wiring.model
    if bench.needs_fp16_copy:
        bench.enter_stage(Stage.CONVERTING)
        halved = wiring.takes.keys() | wiring.gives.keys()
        model = read_model(convert_to_fp16(model, bench.new_folder(), halved))
    if wiring.logits:
        model = read_model(with_greedy_choice(model, wiring.logits, bench.new_folder()))
    return model
