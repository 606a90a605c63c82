"""Running what is to be verified, and setting up the run that it is judged by."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from onnxtop.profiler.accuracy.outputs import Outputs
from onnxtop.profiler.model.fp16.converter import convert_to_fp16
from onnxtop.profiler.model.generation.export import ENCODE, PREFILL, Export, read_export
from onnxtop.profiler.model.generation.script import Script
from onnxtop.profiler.model.graph.model_file import Model, read_model
from onnxtop.profiler.model.graph.protos import Array
from onnxtop.profiler.model.inputs.making import Inputs
from onnxtop.profiler.model.source.resolving import locate
from onnxtop.profiler.runner.session.bench import Bench
from onnxtop.profiler.runner.session.loaded_model import LoadedModel
from onnxtop.profiler.runner.tracing.placement import check_placement
from onnxtop.profiler.runner.verifying.side import Side, outputs_of
from onnxtop.profiler.runner.workloads.choosing import load_workload
from onnxtop.profiler.runner.workloads.generating import Generating
from onnxtop.profiler.stages import Stage
from onnxtop.profiler.units import counted

_MOST_JUDGED_STEPS = 64  # the last ones, which rest on all that came before
_ONE_OF_A_MIX = "of the mix, one request of the commonest shape was checked"


@dataclass(frozen=True)
class Subject:
    """The outputs under test, and the graph and inputs from which the same must come."""

    outputs: Outputs
    loaded: LoadedModel
    """It has no session: one at a time is in memory."""
    reference: Model
    judged: Callable[[Outputs], Outputs] = lambda outputs: outputs
    """Picks, from all that the reference gives, what `outputs` stand for."""
    notes: tuple[str, ...] = ()


def run_subject(bench: Bench, against: str | None) -> Subject:
    """Run the model under test. Its reference is the model at `against`, or else itself."""
    workload = load_workload(bench, one_feed=True)
    generates = isinstance(workload, Generating)
    other = against and read_model(locate(against, bench.enter_stage, generates=generates).path)
    if other:
        bench.files.add(other.files)
    may_leave_nodes = bench.provider.may_leave_nodes
    for loaded in workload.graphs:
        on_device = generates or bench.provider.captures_graph()
        loaded.open(loaded.options(profiled=may_leave_nodes), on_device=on_device)
    if may_leave_nodes:
        deque(workload.rehearse(), maxlen=0)
        for loaded in workload.graphs:
            check_placement(loaded)
    if isinstance(workload, Generating):
        return _generated(bench, workload, read_export(other) if other else None)
    loaded = workload.loaded
    with loaded.explaining_failures():
        outputs = outputs_of(loaded.bound, bench.provider)
    del loaded.bound
    notes = (_ONE_OF_A_MIX,) if bench.settings.mix else ()
    return Subject(outputs, loaded, other or loaded.model, notes=notes)


def _generated(bench: Bench, workload: Generating, other: Export | None) -> Subject:
    """The logits of the last steps, to be judged by one pass over the sequence with no cache."""
    script, export = workload.script, workload.script.sized.export
    reference = other or export
    keeps_all = reference.graphs[PREFILL].gives_all_logits
    logits: deque[Array] = deque(maxlen=_MOST_JUDGED_STEPS if keeps_all else 1)
    tokens = [script.opening]
    for token, step_logits in workload.generate_once():
        tokens.append(token)
        logits.append(step_logits)
    for loaded in workload.graphs:
        del loaded.bound

    inputs = _uncached_inputs(bench, script, np.concatenate(tokens[:-1], axis=1), reference)
    whole = LoadedModel(bench, export.graphs[PREFILL].model, inputs)
    if bench.needs_fp16_copy:
        whole.path = convert_to_fp16(whole.model, whole.scratch)

    def judged(outputs: Outputs) -> Outputs:
        found = outputs[reference.graphs[PREFILL].logits or ""]
        return {"logits": found.reshape(len(found), -1, found.shape[-1])[:, -len(logits) :]}

    steps = f"the last {counted(len(logits), 'step')} of a generation"
    note = f"the logits of {steps} are judged by one pass over all its tokens, with no cache"
    outputs = {"logits": np.stack(logits, axis=1)}
    return Subject(outputs, whole, reference.graphs[PREFILL].model, judged, (note,))


def _uncached_inputs(bench: Bench, script: Script, tokens: Array, reference: Export) -> Inputs:
    """The inputs of a prefill of all these tokens. The reference's own encoder gives its part."""
    inputs = script.first_inputs(PREFILL, tokens)
    if not (encoder := reference.graphs.get(ENCODE)):
        return inputs
    bench.enter_stage(Stage.RUNNING_REFERENCE)
    encoding = LoadedModel(bench, encoder.model, script.first_inputs(ENCODE))
    outputs = Side.reference(encoding, encoder.model).run()
    given = {key: outputs[name] for name, key in encoder.gives.items()}
    takes = script.sized.export.graphs[PREFILL].takes
    encoded = {name: given[key] for name, key in takes.items() if key in given}
    return replace(inputs, values=inputs.values | encoded)
