"""Choosing the size of every free axis: those given are kept, and the rest searched for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.graph.flat_graph import Step
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import Shape, show_shape
from onnxtop.profiler.model.shapes.inference import ShapeInference
from onnxtop.profiler.model.sizes.axes import Axes, Role, Symbol
from onnxtop.profiler.model.sizes.search import SizeSearch, SymbolSizes, named_sizes
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.text import unknown_name


@dataclass(frozen=True)
class Sizes:
    """The shape chosen for each input, and the sizes that go with those shapes."""

    shapes: dict[str, Shape]
    """Each input's shape or, for a sequence, that of each element. A map has none."""
    batch: int
    dims: dict[str, int]
    """The size of each free dim that the model names."""
    batch_dims: tuple[str, ...]
    """The names among `dims` that stand for the batch."""
    past: int
    """How many tokens are in the KV cache, if there is one."""
    length: int
    """The length of the first input's sequence, for inputs that state it."""
    batch_is_free: bool = field(default=False, compare=False)
    """Whether another `--batch` would suit both the other settings and the graph."""


def choose_sizes(
    model: Model,
    settings: RunSettings,
    given: Mapping[str, Shape],
    inference: ShapeInference,
    overrun: Callable[[Sizes], Step | None],
) -> Sizes:
    """Choose a shape for every input that suits both the settings and the graph.

    `given` has the shapes from `--input-dim` and from real data. `overrun` finds a step that counts
    past its table, when fed the values for some sizes.
    """
    axes = Axes(model, {name: len(shape) for name, shape in given.items()})
    pinned = _pinned_sizes(axes, settings, given)
    batch = _batch(axes, settings.batch, pinned)
    batches = {s: batch for s, role in axes.roles.items() if role is Role.BATCH}
    search = SizeSearch(model, axes, given, batches | pinned, inference)

    def sizes_of(chosen: SymbolSizes) -> Sizes:
        sizes = search.complete(chosen)
        shapes = search.shapes(sizes)
        past = max((sizes[s] for s, role in axes.roles.items() if role is Role.PAST), default=0)
        batch_dims = tuple(named_sizes(batches))
        return Sizes(
            shapes, batch, named_sizes(sizes), batch_dims, past, _sequence_length(axes, shapes)
        )

    chosen = search.shorten(search.run(), lambda chosen: overrun(sizes_of(chosen)))
    is_free = bool(batches) and pinned.keys().isdisjoint(batches)
    is_free = is_free and search.takes(chosen, dict.fromkeys(batches, 2 * batch))
    return replace(sizes_of(chosen), batch_is_free=is_free)


def _pinned_sizes(axes: Axes, settings: RunSettings, given: Mapping[str, Shape]) -> SymbolSizes:
    """The sizes that the user gave, checked against the model and against each other."""
    named = {symbol.name: symbol for symbol in axes.roles if symbol.named}
    pinned = {}
    for name, size in settings.dim_params.items():
        if name not in named:
            raise InputError(f"--dim-param: {unknown_name('free dim', name, named)}")
        pinned[named[name]] = size
    for name, shape in given.items():
        template = axes.templates[name]
        pairs = list(zip(template, shape, strict=False))
        if len(shape) != len(template) or any(isinstance(t, int) and t != s for t, s in pairs):
            declared = [t if isinstance(t, int) else t.name if t.named else "?" for t in template]
            raise InputError(
                f"input {name!r} cannot be {show_shape(shape)}: "
                f"the model declares it as {show_shape(declared)}"
            )
        for symbol, size in pairs:
            if isinstance(symbol, int) or pinned.setdefault(symbol, size) == size:
                continue
            # Exporters reuse a name for sizes that may differ, so two shapes may disagree.
            if symbol.name in settings.dim_params or axes.roles[symbol] is Role.BATCH:
                raise InputError(
                    f"input {name!r} is {show_shape(shape)}, "
                    f"but {symbol.name!r} is also given as {pinned[symbol]}"
                )
    return pinned


def _batch(axes: Axes, asked: int | None, pinned: SymbolSizes) -> int:
    free = [symbol for symbol, role in axes.roles.items() if role is Role.BATCH]
    if not free:
        fixed = axes.fixed_batch()
        if asked is None or asked == (fixed or 1):
            return fixed or 1
        if fixed:
            raise InputError(f"--batch {asked}: the model's batch is fixed at {fixed}")
        hint = "; size its inputs with --dim-param or --input-dim" if axes.roles else ""
        raise InputError(f"--batch {asked}: the model has no batch axis{hint}")
    batch = next((pinned[symbol] for symbol in free if symbol in pinned), asked or 1)
    if asked not in (None, batch):
        raise InputError(f"--batch {asked} contradicts the batch of {batch} in the other settings")
    if batch == 0:
        raise InputError("the batch must be at least 1")
    return batch


def _sequence_length(axes: Axes, shapes: Mapping[str, Shape]) -> int:
    for name, template in axes.templates.items():
        for symbol, size in zip(template, shapes[name], strict=True):
            if isinstance(symbol, Symbol) and axes.roles[symbol] not in (Role.BATCH, Role.STATE):
                return size
    first = next((shape for shape in shapes.values() if len(shape) > 1), ())
    return min((size for size in first[1:] if size > 1), default=1)
