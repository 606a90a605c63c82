"""Where the nodes really ran, under any provider but the CPU's.

A provider leads a session's list even if it has taken no node, so only a profile tells.
"""

import functools
from collections.abc import Sequence

from onnxtop.profiler.attribution.placement import placement_of
from onnxtop.profiler.backends.tracer import TracerUnavailableError
from onnxtop.profiler.errors import RunError
from onnxtop.profiler.frame import Node, Placement
from onnxtop.profiler.model.cost.counting import flops_by_type
from onnxtop.profiler.model.cost.executed import describe_nodes
from onnxtop.profiler.ort.log import ERRORS_ONLY
from onnxtop.profiler.ort.node_profile import ProfiledRun, allocator_in
from onnxtop.profiler.protocol.messages import Allocated, Placed
from onnxtop.profiler.runner.session.building import build_session
from onnxtop.profiler.runner.session.giving_up import GivenUpError
from onnxtop.profiler.runner.session.loaded_model import LoadedModel
from onnxtop.profiler.runner.tracing.ort_profile import take_profile
from onnxtop.profiler.units import counted, tally


def check_placement(loaded: LoadedModel) -> list[ProfiledRun]:
    """Turn the session's profiler off, say what stayed on the CPU, and return the runs.

    If the provider took no node, it fails where it was named, and is given up under `auto`.
    """
    try:
        runs = take_profile(loaded.bound.session)
    except TracerUnavailableError as error:
        loaded.bench.note(f"it is not known where the nodes ran: {error}")
        return []
    if loaded.provider.may_leave_nodes:
        _judge(loaded, runs)
    tell_allocator(loaded, runs)
    return runs


def tell_allocator(loaded: LoadedModel, runs: Sequence[ProfiledRun]) -> None:
    if (allocator := allocator_in(runs, loaded.provider.runtime_name)) and allocator.held_bytes:
        loaded.bench.tell(Allocated(allocator))


def _judge(loaded: LoadedModel, runs: Sequence[ProfiledRun]) -> None:
    placement, on_cpu = placement_of(loaded.provider.label, runs)
    loaded.bench.tell(Placed(placement, _flops_by_type(loaded, on_cpu)))
    if placement.took_nothing:
        raise _refusal(loaded, placement)


def _flops_by_type(loaded: LoadedModel, on_cpu: Sequence[Node]) -> dict[str, float] | None:
    if not (on_cpu and loaded.provider.hides_nodes):
        return None
    described = describe_nodes(on_cpu, None, loaded.model)
    return flops_by_type(loaded.model, loaded.inputs, loaded.settings, described)


def _refusal(loaded: LoadedModel, placement: Placement) -> Exception:
    provider, operators = loaded.provider, placement.cpu_operators
    nodes = f"{counted(sum(operators.values()), 'node')} ({tally(operators)})"
    cause = f"it left the whole model to the CPU, {nodes}. {_why(loaded)}"
    if loaded.settings.provider == "auto":
        return GivenUpError(provider.name, cause)
    return RunError(f"the {provider.label} provider cannot run this model: {cause}")


def _why(loaded: LoadedModel) -> str:
    del loaded.bound  # or the weights would be in memory twice
    model, options = loaded.model, loaded.options()
    options.log_severity_level = ERRORS_ONLY
    open_session = functools.partial(
        build_session, model.path.absolute(), options, loaded.provider, None, model.weights_folder
    )
    return loaded.provider.why_it_takes_nothing(model, open_session)
