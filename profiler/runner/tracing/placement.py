"""Where the nodes really ran, under any provider but the CPU's.

A provider leads a session's list even if it has taken no node, so only a profile tells.
"""

import functools
import math
import statistics
from collections import Counter
from collections.abc import Sequence

from onnxtop.profiler.backends.provider import CPU_PROVIDER
from onnxtop.profiler.backends.tracer import TracerUnavailableError
from onnxtop.profiler.errors import RunError
from onnxtop.profiler.frame import Node, Placement
from onnxtop.profiler.model.cost.counting import flops_by_type
from onnxtop.profiler.model.cost.executed import describe_nodes
from onnxtop.profiler.ort.log import ERRORS_ONLY
from onnxtop.profiler.ort.node_profile import allocator_in
from onnxtop.profiler.protocol.messages import Allocated, Placed
from onnxtop.profiler.runner.session.building import build_session
from onnxtop.profiler.runner.session.giving_up import GivenUpError
from onnxtop.profiler.runner.session.loaded_model import LoadedModel
from onnxtop.profiler.runner.tracing.ort_profile import NodeEvent, ProfiledRun, take_profile
from onnxtop.profiler.units import counted, tally

_LONGEST_SHAPE = 64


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
    events = {_identity(event): event for run in runs for event in run.nodes}
    on_cpu = {key: e.node() for key, e in events.items() if e.arguments.provider == CPU_PROVIDER}
    is_idle = bool(events) and all(
        key in on_cpu or event.arguments.op_name.startswith("Memcpy")
        for key, event in events.items()
    )
    working = {key: node for key, node in on_cpu.items() if is_idle or not _computes_shapes(node)}
    placement = Placement(
        loaded.provider.label,
        dict(Counter(node.op_type for node in working.values()).most_common()),
        statistics.median_low(
            sum(event.own_ns for event in run.nodes if _identity(event) in working) / 1e6
            for run in runs
        ),
        took_nothing=is_idle,
    )
    loaded.bench.tell(Placed(placement, _flops_by_type(loaded, list(working.values()))))
    if is_idle:
        raise _refusal(loaded, placement)


def _identity(event: NodeEvent) -> tuple[str, str, str]:
    return event.name, event.arguments.op_name, event.arguments.provider


def _computes_shapes(node: Node) -> bool:
    """Whether it handles only scalars and short lists, which stay on the CPU on purpose."""
    shapes = [tensor.shape for tensor in (*node.inputs, *node.outputs)]
    is_small = all(len(shape) <= 1 and math.prod(shape) <= _LONGEST_SHAPE for shape in shapes)
    return bool(node.outputs) and is_small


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
