"""Choosing the size of every free axis: those given are kept, and the rest searched for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import Shape, show_shape
from onnxtop.profiler.model.sizes.axes import Axes
from onnxtop.profiler.model.sizes.published import Stated, published_sizes
from onnxtop.profiler.model.sizes.search import SizeSearch, Trial
from onnxtop.profiler.model.sizes.space import Sizes, SizeSpace
from onnxtop.profiler.model.sizes.symbols import PLANES, Role, Symbol, SymbolSizes
from onnxtop.profiler.model.source.configs import Configs, read_configs
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.text import unknown_name

_LISTED_SIZES = 4
_ODD_BATCH = 7  # a size that no axis takes by chance


class ChosenSizes(NamedTuple):
    """The sizes that were chosen, and what was learnt on the way."""

    sizes: Sizes
    batch_is_free: bool
    """Whether a larger `--batch` would suit both the other settings and the graph."""
    baked_batch: int | None
    """The batch that the graph would take, where it cannot take the one that was given."""
    notes: tuple[str, ...]
    """Where the sizes come from that are neither given nor defaults."""
    configs: tuple[Path, ...]


def choose_sizes(
    model: Model,
    settings: RunSettings,
    given: Mapping[str, Shape],
    trial: Callable[[Sizes], Trial],
) -> ChosenSizes:
    """Choose a shape for every input that suits both the settings and the graph.

    `given` has the shapes from `--input-dim` and from real data.
    """
    axes = Axes(model, {name: len(shape) for name, shape in given.items()})
    _refuse_empty_batch(axes)
    axes.roles |= dict.fromkeys(_hidden_batch_axes(model, axes, trial), Role.BATCH)
    pinned, implied = _given_sizes(axes, settings, given)
    batches = axes.batch_symbols()
    unsized = axes.roles.keys() - {*pinned, *implied, *batches}
    configs = read_configs(model.path) if unsized else Configs()
    stated = published_sizes(axes, configs, unsized)

    def search_at(batch: int | None) -> SizeSearch:
        held = (dict.fromkeys(batches, batch) if batch else {}) | pinned
        published = {symbol: each.size for symbol, each in stated.items()}
        return SizeSearch(model, SizeSpace(axes, given, held, implied, published), trial)

    batch = _given_batch(axes, settings.batch, pinned)
    search = search_at(batch).run()
    baked_batch, is_free = None, bool(batches) and pinned.keys().isdisjoint(batches)
    if is_free and batch and search.misfits and not (unasked := search_at(None).run()).misfits:
        baked_batch, is_free = unasked.sizes.batch, False
    search.shorten()
    sizes = search.sizes
    if not batches:
        sizes = replace(sizes, batch=_fixed_batch(model, axes, settings.batch, trial(sizes)))
    is_free = is_free and search_at(2 * sizes.batch).run(search.chosen).is_as_good_as(search)
    notes = dict.fromkeys((*configs.notes, *_notes(search, stated)))
    return ChosenSizes(sizes, is_free, baked_batch, tuple(notes), tuple(configs.files))


def _hidden_batch_axes(model: Model, axes: Axes, trial: Callable[[Sizes], Trial]) -> list[Symbol]:
    """The axes that must equal the batch, though neither their name nor their place says so.

    A batch of 1 is broadcast against any size, so they show only at another.
    """
    batches = dict.fromkeys(axes.batch_symbols(), _ODD_BATCH)
    doubtful = [
        symbol
        for name, _, symbol in axes.free_axes()
        if axes.roles[symbol] is Role.LENGTH and batches.keys().isdisjoint(axes.templates[name])
    ]
    if not (batches and doubtful):
        return []
    search = SizeSearch(model, SizeSpace(axes, {}, batches, {}, {}), trial).run()
    return [symbol for symbol in doubtful if search.chosen.get(symbol) == _ODD_BATCH]


def _notes(search: SizeSearch, stated: Mapping[Symbol, Stated]) -> Iterator[str]:
    """One note for the sizes that config files gave, and one for those that the graph needs."""
    sizes = search.space.complete(search.chosen)
    taken = {s: f"from {each.source}" for s, each in stated.items() if sizes[s] == each.size}
    needed = {symbol: f"to fit {step.label}" for symbol, step in search.reasons.items()}
    for causes in filter(None, (taken, needed)):
        by_cause: dict[str, list[str]] = {}
        for symbol, cause in list(causes.items())[:_LISTED_SIZES]:
            by_cause.setdefault(cause, []).append(f"{symbol.name} = {sizes[symbol]}")
        parts = [f"{', '.join(names)} {cause}" for cause, names in by_cause.items()]
        if len(causes) > _LISTED_SIZES:
            parts.append(f"and {len(causes) - _LISTED_SIZES} more")
        yield f"chose {'; '.join(parts)}"


def _refuse_empty_batch(axes: Axes) -> None:
    if name := axes.empty_batch():
        raise InputError(
            f"input {name!r} is declared as {_declared(axes, name)}, so nothing would be computed: "
            "export the model with a batch of 1 or more, or with a named one"
        )


def _declared(axes: Axes, name: str) -> str:
    template = axes.templates[name]
    return show_shape([t if isinstance(t, int) else t.name if t.named else "?" for t in template])


def _given_sizes(
    axes: Axes, settings: RunSettings, given: Mapping[str, Shape]
) -> tuple[SymbolSizes, SymbolSizes]:
    """The sizes that the user gave, checked against the model and against each other.

    First come those that hold for every axis of their name, then those that a shape only implies.
    """
    named = {symbol.name: symbol for symbol in axes.roles if symbol.named}
    pinned: SymbolSizes = {}
    implied: SymbolSizes = {}
    for name, size in settings.dim_params.items():
        if name not in named:
            raise InputError(f"--dim-param: {unknown_name('free dim', name, named)}")
        pinned[named[name]] = size
    for name, shape in given.items():
        template = axes.templates[name]
        pairs = list(zip(template, shape, strict=False))
        if len(shape) != len(template) or any(isinstance(t, int) and t != s for t, s in pairs):
            raise InputError(
                f"input {name!r} cannot be {show_shape(shape)}: "
                f"the model declares it as {_declared(axes, name)}"
            )
        for symbol, size in pairs:
            if isinstance(symbol, int):
                continue
            if symbol not in pinned and axes.roles[symbol] is not Role.BATCH:
                # Exporters reuse a name for sizes that may differ, so two shapes may disagree.
                # A side of 1 is there to be broadcast, and says nothing of other pictures.
                if size > 1 or axes.roles[symbol] not in PLANES:
                    implied.setdefault(symbol, size)
            elif pinned.setdefault(symbol, size) != size:
                raise InputError(
                    f"input {name!r} is {show_shape(shape)}, "
                    f"but {symbol.name!r} is also given as {pinned[symbol]}"
                )
    return pinned, implied


def _given_batch(axes: Axes, asked: int | None, pinned: SymbolSizes) -> int | None:
    batch = next((pinned[symbol] for symbol in axes.batch_symbols() if symbol in pinned), asked)
    if asked not in (None, batch):
        raise InputError(f"--batch {asked} contradicts the batch of {batch} in the other settings")
    if batch == 0:
        raise InputError("the batch must be at least 1")
    return batch


def _fixed_batch(model: Model, axes: Axes, asked: int | None, trial: Trial) -> int:
    """The batch of a model that has no free batch axis."""
    result = model.proto.graph.output[0].name
    fixed = axes.fixed_batch(lambda: trial.facts[result].dim(0))
    if asked is None or asked == (fixed or 1):
        return fixed or 1
    if fixed:
        raise InputError(f"--batch {asked}: the model's batch is fixed at {fixed}")
    hint = "; size its inputs with --dim-param or --input-dim" if axes.free_axes() else ""
    raise InputError(f"--batch {asked}: the model has no batch axis{hint}")
