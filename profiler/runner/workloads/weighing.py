"""What the runner can tell of memory: the weights, and what loading and running have taken."""

import ctypes
from collections.abc import Iterator

import psutil

from onnxtop.profiler.frame import Activations, Memory
from onnxtop.profiler.model.cost.footprint import graph_nodes, weight_bytes
from onnxtop.profiler.model.cost.liveness import live_activations
from onnxtop.profiler.protocol.messages import Weighed
from onnxtop.profiler.runner.session.bench import Bench
from onnxtop.profiler.runner.workloads.generating import Generating
from onnxtop.profiler.runner.workloads.workload import Workload


class Scales:
    """Make it once the sessions are open, and before their first run."""

    def __init__(self, bench: Bench, workload: Workload) -> None:
        self._provider = bench.provider
        self._graphs = workload.graphs
        self._weights_bytes = sum(weight_bytes(each.as_run()) for each in self._graphs)
        # Traced nodes have the names of their tensors only from the graph as it is executed.
        is_traced = bench.tracers.name and all(each.optimised for each in self._graphs)
        self._from_graph = {} if is_traced else dict(_from_graphs(workload))
        if not self._provider.on_gpu:  # or what loading has freed would count as the model's
            ctypes.CDLL(None).malloc_trim(0)
        self._loaded = psutil.Process().memory_info()
        self._free_bytes = self._provider.free_bytes()

    def after_warm_up(self, first_s: float) -> Weighed:
        on_gpu = self._provider.on_gpu
        outputs = (out.name for each in self._graphs for out in each.model.proto.graph.output)
        memory = Memory(
            weights_bytes=self._weights_bytes,
            free_bytes=self._free_bytes,
            load_ms=1000 * sum(each.load_s for each in self._graphs),
            first_ms=1000 * first_s,
            outputs=tuple(dict.fromkeys(outputs)),
            from_graph=self._from_graph,
            grown_bytes=max(self._free_bytes - self._provider.free_bytes(), 0) if on_gpu else None,
        )
        # Code and mapped weights are read in by the first runs, and belong to the loaded model.
        mapped_bytes = psutil.Process().memory_info().shared - self._loaded.shared
        return Weighed(memory, None if on_gpu else self._loaded.rss + mapped_bytes)


def _from_graphs(workload: Workload) -> Iterator[tuple[str, Activations]]:
    """A graph has the inputs of one phase: its only one, or a generation's first."""
    generates = isinstance(workload, Generating)
    for loaded in workload.graphs:
        first, *others = (phase for phase in workload.phases if phase.loaded is loaded)
        if generates or not others:
            edge = {*loaded.model.inputs, *loaded.model.flat_graph.outputs}
            nodes = list(graph_nodes(loaded.model, loaded.inputs))
            if live := live_activations(nodes, edge, counts_edge=not generates):
                yield first.name, live
