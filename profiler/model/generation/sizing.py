"""The sizes of an export that are not lengths, which one step of each graph shows."""

from dataclasses import dataclass, replace
from functools import cached_property

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.generation.cache import Carried, Kind, find_carried
from onnxtop.profiler.model.generation.export import DECODE, ENCODE, Export
from onnxtop.profiler.model.generation.lengths import Lengths
from onnxtop.profiler.model.generation.wiring import ENCODED, TOKENS, Wiring
from onnxtop.profiler.model.inputs.constraints import Constraint, Indices, find_constraints
from onnxtop.profiler.model.inputs.making import Inputs, infer_shapes, make_inputs
from onnxtop.profiler.model.shapes.facts import Facts
from onnxtop.profiler.model.sizes.axes import Axes
from onnxtop.profiler.model.sizes.symbols import Role
from onnxtop.profiler.settings import OPTIONS, RunSettings
from onnxtop.profiler.text import unknown_name

_NAMING_INPUTS = ("input_dims", "fill0", "fill1", "load_args")
_LENGTHS = (Role.PAST, Role.NEW, Role.TOTAL)
_USE_LENGTHS = "generation sets it, by --prompt-tokens and --new-tokens"


@dataclass(frozen=True)
class SizedGraph:
    """A graph, with inputs for one step of it."""

    wiring: Wiring
    inputs: Inputs

    @cached_property
    def facts(self) -> Facts:
        return infer_shapes(self.wiring.model, self.inputs)

    def table_rows(self, name: str | None) -> int | None:
        """The size of the table that an input's values are looked up in, where the graph tells."""
        indices = self._constraints.get(name or "")
        return indices.high if isinstance(indices, Indices) and indices.high > 1 else None

    @cached_property
    def _constraints(self) -> dict[str, Constraint]:
        return find_constraints(self.wiring.model.flat_graph, self.facts)


class SizedExport:
    """An export at one batch, and how its cache follows from the lengths."""

    def __init__(self, export: Export, settings: RunSettings, *, halved: bool) -> None:
        """With `halved`, the cache is of fp16 where the export's is of fp32."""
        _refuse_ignored_flags(export, settings)
        self.export = export
        self.carried: dict[str, Carried] = {}
        sized: dict[Wiring, SizedGraph] = {}
        for wiring in dict.fromkeys(export.graphs.values()):
            graph = sized[wiring] = _size_graph(wiring, settings, is_first=not sized)
            settings = settings.changed(batch=graph.inputs.batch)
            self.carried |= find_carried(wiring, graph.inputs)
        self.graphs = {phase: sized[wiring] for phase, wiring in export.graphs.items()}
        self.batch = self.graphs[DECODE].inputs.batch
        for key, each in self.carried.items():
            if halved and each.dtype == "float32":
                self.carried[key] = replace(each, dtype="float16")

    def has(self, kind: Kind) -> bool:
        return any(carried.kind is kind for carried in self.carried.values())

    def sequence(self, lengths: Lengths) -> int:
        """How long the decoder's sequence gets."""
        return lengths.new + (1 if self.export.reader == ENCODE else lengths.prompt)

    def encoded(self, lengths: Lengths) -> int:
        """How many states the encoder gives."""
        return lengths.prompt if self.export.reader == ENCODE else self._states_of_other_data

    def cache_bytes(self, lengths: Lengths, tokens: int) -> int:
        """The size of the cache when it holds that many tokens."""
        return sum(
            each.bytes_holding(self.encoded(lengths) if each.kind is Kind.KEPT else tokens)
            for key, each in self.carried.items()
            if key != ENCODED
        )

    @cached_property
    def _states_of_other_data(self) -> int:
        if not (graph := self.graphs.get(ENCODE)):
            return 0
        sizes = [graph.facts[n].dim(1) for n, key in graph.wiring.gives.items() if key == ENCODED]
        sizes += [c.shape[c.axis] for c in self.carried.values() if c.kind is Kind.KEPT and c.axis]
        return next(filter(None, sizes), 0)


def _size_graph(wiring: Wiring, settings: RunSettings, *, is_first: bool) -> SizedGraph:
    """Size a graph by those of the settings that are about it. `--inputs` is the first's."""
    others, dims = wiring.other_inputs, _dims(wiring)
    named = {
        field: {n: v for n, v in value.items() if n in others}
        if isinstance(value, dict)
        else [name for name in value if name in others]
        for field, value in settings.given(*_NAMING_INPUTS).items()
    }
    own = settings.changed(
        **named,
        dim_params={name: size for name, size in settings.dim_params.items() if name in dims},
        inputs=settings.inputs if is_first and others else None,
    )
    inputs = make_inputs(wiring.model, own)
    if wiring.logits:
        given = {*own.fill0, *own.fill1, *own.load_args}
        for name in () if own.inputs else set(others) - given:
            raise InputError(
                f"{wiring.model.path.name} takes {name!r}, which onnxtop cannot work out from the "
                "tokens. If it is the same at every step, give it with --fill0, --fill1 or "
                "--load-arg"
            )
    return SizedGraph(wiring, inputs)


def _refuse_ignored_flags(export: Export, settings: RunSettings) -> None:
    """Raise `InputError` for a flag about inputs that no step would heed."""
    wirings = export.graphs.values()
    inputs = dict.fromkeys(name for wiring in wirings for name in wiring.model.inputs)
    free = {name for wiring in wirings for name in wiring.other_inputs}
    tokens = {wiring.input_for(TOKENS) for wiring in wirings}
    for field, names in settings.given(*_NAMING_INPUTS).items():
        for name in set(names) - free - (tokens if field == "load_args" else set()):
            cause = f"{name!r}: {_USE_LENGTHS}" if name in inputs else ""
            raise InputError(
                f"{OPTIONS[field].flag}: {cause or unknown_name('input', name, inputs)}"
            )
    for name in settings.dim_params:
        roles = [_dims(wiring)[name] for wiring in wirings if name in _dims(wiring)]
        if not roles:
            known = {name: None for wiring in wirings for name in _dims(wiring)}
            raise InputError(f"--dim-param: {unknown_name('free dim', name, known)}")
        if any(role in _LENGTHS for role in roles):
            raise InputError(f"--dim-param: {name!r}: {_USE_LENGTHS}")
    if settings.offload_copy:
        raise InputError("--enable-offload-copy: generation keeps its cache on the device")


def _dims(wiring: Wiring) -> dict[str, Role]:
    """The role of each named dim. Those of the tokens and their mask all count as new tokens."""
    axes = Axes(wiring.model, {})
    roles = {symbol.name: role for symbol, role in axes.roles.items() if symbol.named}
    for name, axis, symbol in axes.free_axes():
        if axis and name in wiring.controls and symbol.named:
            roles[symbol.name] = Role.NEW
    return roles
