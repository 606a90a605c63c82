"""Giving kernels to the instructions of a compiled program, where the provider hides its nodes."""

from collections.abc import Sequence

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.attribution.kernels import Attribution, KnownSequences
from onnxtop.profiler.attribution.node_table import NodeTable
from onnxtop.profiler.backends.compiled import CompiledModel, MismatchError
from onnxtop.profiler.backends.registry import backend_of
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.protocol.messages import NO_NODE
from onnxtop.profiler.runner.session.loaded_model import LoadedModel

# A slow model's survey has a single run, which may have lost a record.
_RUNS_TO_GIVE_UP = 2


class CompiledRuns:
    """Checks traced runs against the programs that the provider saved.

    Without programs, or with ones that the first runs contradict, kernels keep their own names.
    """

    def __init__(self, loaded: LoadedModel, nodes: NodeTable, other_calls: Sequence[int]) -> None:
        """`other_calls` are the nodes that execute outside the programs."""
        self._loaded, self._other_calls = loaded, tuple(other_calls)
        self._model = self._read()
        self._nodes = nodes
        self._has_agreed = False
        self._mismatches = 0

    def learn(self, runs: Sequence[Sequence[Activity]], known: KnownSequences) -> list[bool]:
        """Teach `known` the runs of a burst, and return whether each is to be kept.

        Once one run has agreed with the programs, another that does not has lost records.
        """
        faults = [self._learn(run, known) for run in runs]
        self._has_agreed |= None in faults
        if self._has_agreed:
            return [fault is None for fault in faults]
        self._mismatches += len(runs)
        if self._model and self._mismatches >= _RUNS_TO_GIVE_UP:
            self._go_without(f"the trace differs from the saved program: {faults[-1]}")
            self._model = None
        return [True] * len(runs)

    def _learn(self, run: Sequence[Activity], known: KnownSequences) -> str | None:
        """Learn one run, or else return why not."""
        if self._model is None:
            return "there is no program"
        if known.recognise(run):
            return None
        try:
            found = self._model.owners(run)
        except MismatchError as error:
            return str(error)
        owners = tuple(NO_NODE if each is None else self._nodes.add(each) for each in found)
        calls = dict.fromkeys(owner for owner in owners if owner != NO_NODE)
        known.learn(run, Attribution((*calls, *self._other_calls), owners))
        return None

    def _read(self) -> CompiledModel | None:
        loaded = self._loaded
        backend, files = backend_of(loaded.provider.vendor), loaded.saved_programs()
        try:
            if not files:
                raise InputError("the provider saved no program")
            return backend.compiled_model(files, loaded.model, loaded.inputs, loaded.settings)
        except InputError as error:
            self._go_without(str(error))
            return None

    def _go_without(self, cause: str) -> None:
        self._loaded.bench.note(f"kernels have no shapes or nodes: {cause}")
