"""One side of a comparison: a model on a provider, run as it is or with its graph edited."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import onnx
import onnx.inliner

from onnxtop.profiler.accuracy.outputs import Outputs
from onnxtop.profiler.backends.provider import Provider, SessionModel
from onnxtop.profiler.backends.registry import provider_named
from onnxtop.profiler.errors import InputError, OnnxtopError, RunError
from onnxtop.profiler.model.graph.model_file import Model, read_model
from onnxtop.profiler.model.graph.protos import all_nodes, numpy_type
from onnxtop.profiler.ort.causes import plain_cause
from onnxtop.profiler.ort.options import save_optimised, session_options, set_optimisation
from onnxtop.profiler.ort.runtime import OrtObject
from onnxtop.profiler.runner.session.binding import BoundSession
from onnxtop.profiler.runner.session.building import build_session
from onnxtop.profiler.runner.session.loaded_model import LoadedModel
from onnxtop.profiler.runner.session.outputs import as_arrays

Edit: TypeAlias = Callable[[onnx.GraphProto], None]

_RUNS_BEFORE_A_REPLAY = 3
# ONNX Runtime renames the values that it widens to fp32, and those of a branch that it inlines.
_ADDED_PREFIX = re.compile(r"^(InsertedPrecisionFreeCast_|_if_(then|else)_branch_)+")


class SideError(RunError):
    """ONNX Runtime could not load or run a side."""


@dataclass(frozen=True)
class Side:
    """A model and where it runs, with the inputs of the model under test."""

    loaded: LoadedModel
    model: Model
    provider: Provider
    is_reference: bool = False
    """A reference runs just as it is written, with no optimisation."""

    @classmethod
    def reference(cls, loaded: LoadedModel, model: Model) -> "Side":
        if lacking := [name for name in model.inputs if name not in loaded.inputs.values]:
            raise InputError(
                f"--against: {model.path.name} takes the input {lacking[0]!r}, "
                f"and {loaded.model.path.name} does not"
            )
        settings = loaded.settings.without("provider_options", "session_options")
        return cls(loaded, model, provider_named("cpu")(settings), is_reference=True)

    @cached_property
    def graph(self) -> onnx.GraphProto:
        """The graph as an edit will find it, but for its weights."""
        return _inlined(self.model.proto).graph

    @cached_property
    def optimised_graph(self) -> onnx.GraphProto:
        """The graph after ONNX Runtime's fusions, short of changes of layout, which rename all."""
        options, copy = self._options(), self.loaded.scratch / "optimised.onnx"
        level = self.loaded.settings.optimization
        set_optimisation(options, level if level in ("none", "basic") else "extended")
        save_optimised(options, copy)
        # A compiled graph cannot be saved, so the CPU's fusions stand in for a compiler's.
        side = Side.reference(self.loaded, self.model) if self.provider.compiles else self
        side._bind(self.model.path, options)
        return read_model(copy).proto.graph

    @cached_property
    def surviving_values(self) -> set[str]:
        """The values that still exist after the fusions."""
        nodes = all_nodes(self.optimised_graph)
        return {_ADDED_PREFIX.sub("", name) for node in nodes for name in node.output}

    def run(self, edit: Edit | None = None) -> Outputs:
        path = self._edited(edit) if edit else self.model.path
        bound = self._bind(path, self._options())
        try:
            return outputs_of(bound, self.provider)
        except Exception as error:  # ONNX Runtime's errors have no common base
            raise SideError(plain_cause(str(error))) from None

    def _edited(self, edit: Edit) -> Path:
        proto = _inlined(onnx.load_model(self.model.path, "protobuf", load_external_data=False))
        edit(proto.graph)
        path = self.loaded.scratch / "edited.onnx"
        path.write_bytes(proto.SerializeToString())
        return path

    def _options(self) -> OrtObject:
        if not self.is_reference:
            return self.loaded.options()
        options = session_options(self.loaded.settings.without("session_options"))
        set_optimisation(options, "none")
        return options

    def _bind(self, path: Path, options: OrtObject) -> BoundSession:
        inputs, folder = self.loaded.inputs, self.model.weights_folder
        if self.model.files[1:] and path != self.model.path:
            folder = folder or self.model.path.parent
        # With no shapes declared, a provider keeps no compiled program of this passing copy.
        described = SessionModel((path,), inputs, declared_shapes={})
        feed = {name: self._as_input(name, value) for name, value in inputs.values.items()}
        try:
            session = build_session(path, options, self.provider, described, folder)
            on_device = self.provider.captures_graph()
            return BoundSession(session, feed, self.provider, on_device=on_device)
        except OnnxtopError:
            raise
        except Exception as error:
            raise SideError(plain_cause(str(error))) from None

    def _as_input(self, name: str, value: Any) -> Any:
        """A value in the type that this side takes, which a conversion may have changed."""
        kind = (
            self.model.inputs[name].type.tensor_type.elem_type if name in self.model.inputs else 0
        )
        return value.astype(numpy_type(kind), copy=False) if kind else value


def outputs_of(bound: BoundSession, provider: Provider) -> Outputs:
    for _ in range(_RUNS_BEFORE_A_REPLAY if provider.captures_graph() else 0):
        bound.outputs()
    return as_arrays(bound.outputs())


def _inlined(proto: onnx.ModelProto) -> onnx.ModelProto:
    return onnx.inliner.inline_local_functions(proto) if proto.functions else proto
