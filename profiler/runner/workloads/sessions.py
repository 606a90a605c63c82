"""The sessions that requests are spread over, and each worker's own bindings to them."""

from collections.abc import Mapping, Sequence
from typing import Any

from onnxtop.profiler.model.inputs.making import Inputs
from onnxtop.profiler.runner.session.binding import BoundSession
from onnxtop.profiler.runner.session.loaded_model import LoadedModel
from onnxtop.profiler.runner.workloads.traffic import Prepare, Run


class Sessions:
    """Runs feeds, each on its graph. Workers share sessions and inputs, but never outputs."""

    def __init__(self, feeds: Sequence[Inputs], graphs: Sequence[LoadedModel]) -> None:
        """The two have an entry for each feed."""
        self._feeds, self._graphs = feeds, graphs
        self._spare: dict[LoadedModel, list[BoundSession]] = {graph: [] for graph in graphs}
        self._placed: dict[int, Mapping[str, Any]] = {}

    def open(self, count: int) -> None:
        """Have that many sessions of each graph, each of which has run.

        They are built and first run one at a time, since a provider may compile then.
        """
        for graph, spare in self._spare.items():
            del spare[count - 1 :]
            while len(spare) < count - 1:
                with graph.bench.files.being_loaded():
                    spare.append(graph.bind(graph.path, graph.options()))
                with graph.explaining_failures():
                    spare[-1].run()

    def stage(self, feed: int) -> LoadedModel:
        """Bind a feed to its graph's first session, which is the one that is traced."""
        if len(self._feeds) > 1:
            self._graphs[feed].stage(self._values(feed))
        return self._graphs[feed]

    def stages(self, workers: int) -> list[Prepare]:
        """New bindings for that many workers. They must be dropped before a session is rebuilt."""
        if workers > 1 or len(self._feeds) > 1:
            for feed in range(len(self._feeds)):  # now, so that no request waits for a copy
                self._values(feed)
        return [self._stage_of(worker) for worker in range(workers)]

    def _stage_of(self, worker: int) -> Prepare:
        own: dict[LoadedModel, BoundSession] = {}
        for graph, spare in self._spare.items():
            sessions = [graph.bound, *spare]
            own[graph] = sessions[worker % len(sessions)]
            if worker >= len(sessions):
                own[graph] = own[graph].with_own_outputs(self._values(self._graphs.index(graph)))
        bound_to: dict[BoundSession, int] = {}
        varies = len(self._feeds) > 1

        def stage(feed: int) -> Run:
            bound = own[self._graphs[feed]]
            if varies and bound_to.get(bound) != feed:
                bound_to[bound] = feed
                bound.rebind(self._values(feed), None)
            return bound.run_again

        return stage

    def _values(self, feed: int) -> Mapping[str, Any]:
        inputs = self._feeds[feed]
        if id(inputs) not in self._placed:  # a feed may be listed many times
            self._placed[id(inputs)] = self._graphs[feed].bound.place(inputs.values)
        return self._placed[id(inputs)]
