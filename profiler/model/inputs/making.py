"""The values that a model is fed: the user's own, or generated ones that are valid for it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import psutil

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.frame import Input
from onnxtop.profiler.layers import fold_layers
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import Shape, numpy_type, show_shape, type_name
from onnxtop.profiler.model.inputs.constraints import Constraint, Indices
from onnxtop.profiler.model.inputs.feed import SEQUENCE_LENGTH, Feed
from onnxtop.profiler.model.inputs.positions import counted_lookups
from onnxtop.profiler.model.inputs.real_data import (
    MAX_INPUT_BYTES,
    RealData,
    read_real_data,
    unread_data_notes,
)
from onnxtop.profiler.model.shapes.facts import Fact, Facts
from onnxtop.profiler.model.shapes.inference import ShapeInference
from onnxtop.profiler.model.shapes.rules import counts_past_table
from onnxtop.profiler.model.sizes.axes import tensor_type
from onnxtop.profiler.model.sizes.choosing import choose_sizes
from onnxtop.profiler.model.sizes.search import input_facts
from onnxtop.profiler.model.sizes.space import Sizes
from onnxtop.profiler.model.sizes.steering import steering_inputs
from onnxtop.profiler.settings import OPTIONS, RunSettings
from onnxtop.profiler.text import unknown_name

MAX_RANK = 32


@dataclass(frozen=True)
class Inputs:
    """The values to feed a model, and how they were sized and filled."""

    values: dict[str, Any]
    """Each input's value: an array for a tensor, a list for a sequence, a dict for a map."""
    specs: tuple[Input, ...]
    """Each input's type, shape and fill, as they are reported."""
    batch: int
    """The batch that runs: 1 where the model has no batch axis."""
    dims: dict[str, int]
    """The size of each free dim that the model names."""
    batch_dims: tuple[str, ...] = ()
    """The names among `dims` that stand for the batch."""
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    """The files that real data came from."""
    batch_is_free: bool = False
    """Whether the model, with these inputs, takes another `--batch`."""
    baked_batch: int | None = None
    """The batch that the graph would take, where it cannot take the one that was given."""
    configs: tuple[Path, ...] = ()
    """The config files that were read for sizes."""
    sizing_flags: str | None = None
    """The flags that size them, where a workload sets them and the usual ones do not."""


def make_inputs(model: Model, settings: RunSettings) -> Inputs:
    """Choose the sizes of a model's inputs, and read or generate their values.

    The same model and settings always give the same values.
    """
    _refuse_unknown_names(model, settings)
    _refuse_unusable_types(model)
    real = read_real_data(model, settings)
    inference, lookups = ShapeInference(model), list(counted_lookups(model))
    steering = steering_inputs(model)
    latest: Feed | None = None

    def feed_at(sizes: Sizes) -> Feed:
        nonlocal latest
        if latest is None or latest.sizes != sizes:  # a search mostly ends on the sizes it chose
            _refuse_too_many_axes(sizes.shapes)
            latest = Feed(model, settings, real, inference, lookups, steering, sizes)
        return latest

    choice = choose_sizes(model, settings, _given_shapes(model, settings, real), feed_at)
    sizes = choice.sizes
    _refuse_too_large(model, {n: shape for n, shape in sizes.shapes.items() if n not in real})
    feed = feed_at(sizes)
    _refuse_positions_past_table(feed)

    values, specs = {}, []
    for name, info in model.inputs.items():
        values[name], fill = feed.make(name)
        _refuse_bad_indices(name, values[name], feed.constraints.get(name))
        specs.append(Input(name, _element_type_name(info.type), sizes.shapes.get(name, ()), fill))
    return Inputs(
        values,
        tuple(specs),
        sizes.batch,
        sizes.dims,
        sizes.batch_dims,
        notes=(*choice.notes, *unread_data_notes(settings), *_notes(model, settings, real)),
        files=tuple(data.path for data in real.values()),
        batch_is_free=choice.batch_is_free and not real,  # raw bytes fit only one batch
        baked_batch=choice.baked_batch,
        configs=choice.configs,
    )


def infer_shapes(model: Model, inputs: Inputs) -> Facts:
    """What can be known of every value in the model when it is fed these inputs."""
    facts = input_facts(model, {spec.name: spec.shape for spec in inputs.specs})
    for name, value in inputs.values.items():
        if model.inputs[name].type.HasField("tensor_type"):
            facts[name] = Fact.of(value)
    return ShapeInference(model).facts(facts, inputs.dims)


def uniform_dims(model: Model, inputs: Inputs) -> dict[str, int]:
    """The named dims that have one size in all inputs. Exporters reuse a name for others."""
    mixed = {
        dim.dim_param
        for spec in inputs.specs
        if (tensor := tensor_type(model.inputs[spec.name].type))
        for dim, size in zip(tensor.shape.dim, spec.shape, strict=False)
        if inputs.dims.get(dim.dim_param) != size
    }
    return {name: size for name, size in inputs.dims.items() if name not in mixed}


def _element_type_name(kind: onnx.TypeProto) -> str:
    """The type of the numbers or strings in a value, or `undefined`."""
    match kind.WhichOneof("value"):
        case "optional_type" | "sequence_type" as wrapper:
            return _element_type_name(getattr(kind, wrapper).elem_type)
        case "map_type":
            return type_name(kind.map_type.value_type.tensor_type.elem_type)
    return type_name(kind.tensor_type.elem_type)


def _refuse_unknown_names(model: Model, settings: RunSettings) -> None:
    for field in ("input_dims", "load_args", "fill0", "fill1"):
        for name in getattr(settings, field):
            if name in model.inputs:
                continue
            problem = unknown_name("input", name, model.inputs)
            if any(value.name == name for value in model.proto.graph.input):
                problem = f"{name!r} is a stored weight, which is left as it is"
            elif name.removeprefix("@") in model.inputs:
                problem = f"write {name[1:]!r} without the @"
            raise InputError(f"{OPTIONS[field].flag}: {problem}")
    for name in settings.load_args.keys() & {*settings.fill0, *settings.fill1}:
        raise InputError(f"{name!r} is named by both --load-arg and a fill")


def _refuse_unusable_types(model: Model) -> None:
    for name, info in model.inputs.items():
        if _element_type_name(info.type) == "undefined":
            kind = (info.type.WhichOneof("value") or "missing_type").replace("_", " ")
            raise InputError(f"input {name!r} has a {kind} for which no values can be made")


def _given_shapes(
    model: Model, settings: RunSettings, real: dict[str, RealData]
) -> dict[str, Shape]:
    """The shapes from `--input-dim` and from real data.

    It also drops from `real` the inputs that a fill flag names.
    """
    for name in (*settings.fill0, *settings.fill1):
        real.pop(name, None)  # a flag for one input overrides --inputs
    given = dict(settings.input_dims)
    for name in given:
        if tensor_type(model.inputs[name].type) is None:
            raise InputError(f"--input-dim: {name!r} is a map, which has no shape")
    for name, data in real.items():
        if data.shape is not None and given.setdefault(name, data.shape) != data.shape:
            raise InputError(
                f"--input-dim gives {name!r} the shape {show_shape(given[name])}, "
                f"but {data.path} holds {show_shape(data.shape)}"
            )
    return given


def _refuse_too_many_axes(shapes: Mapping[str, Shape]) -> None:
    for name, shape in shapes.items():
        if len(shape) > MAX_RANK:
            raise InputError(f"input {name!r} has {len(shape)} axes; the limit is {MAX_RANK}")


def _refuse_too_large(model: Model, shapes: Mapping[str, Shape]) -> None:
    needs = {name: _bytes_needed(model.inputs[name].type, shape) for name, shape in shapes.items()}
    limit, cause = MAX_INPUT_BYTES, "the limit is"
    if (free := psutil.virtual_memory().available) < limit:
        limit, cause = free, "the memory that is free is"
    if (total := sum(needs.values())) > limit:
        largest = max(needs, key=needs.__getitem__)
        raise InputError(
            f"the inputs would take {total / 2**30:,.1f} GiB, and {cause} {limit / 2**30:.1f} GiB. "
            f"The largest is {largest!r}, {show_shape(shapes[largest])}: "
            "lower --batch, --dim-param or --input-dim"
        )


def _bytes_needed(kind: onnx.TypeProto, shape: Iterable[int]) -> float:
    if (wrapper := kind.WhichOneof("value")) in ("optional_type", "sequence_type"):
        copies = SEQUENCE_LENGTH if wrapper == "sequence_type" else 1
        return copies * _bytes_needed(getattr(kind, wrapper).elem_type, shape)
    size = float(numpy_type(kind.tensor_type.elem_type).itemsize)
    for dim in shape:
        size *= max(dim, 1)  # numpy refuses a vast shape even when it is empty
    return size


def _refuse_positions_past_table(feed: Feed) -> None:
    flat_graph, facts = feed.model.flat_graph, feed.facts
    past = [(s, s.input(0)) for s in flat_graph.steps if counts_past_table(s, flat_graph, facts)]
    if found := feed.overrun_lookup:
        past.append((found.step, found.table))
    for step, table in past:
        if feed.inference.branches.is_certain(step, facts):
            raise InputError(
                f"the sequence has more positions than the table of {step.label}, which is "
                f"{show_shape(facts[table].dims or ())}: lower --dim-param or --input-dim"
            )


def _refuse_bad_indices(name: str, value: Any, constraint: Constraint | None) -> None:
    """Refuse an input that holds an index outside the table that it is looked up in.

    A GPU does not check indices: it reads other memory, or hangs.
    """
    if not (
        isinstance(constraint, Indices) and constraint.reader and isinstance(value, np.ndarray)
    ):
        return
    if value.size and value.dtype.kind in "iu":
        for index in (int(value.min()), int(value.max())):
            if not -constraint.high <= index < constraint.high:
                raise InputError(
                    f"input {name!r} holds {index}, but {constraint.reader.label} "
                    f"takes indices below {constraint.high}"
                )


def _notes(model: Model, settings: RunSettings, real: Mapping[str, RealData]) -> tuple[str, ...]:
    covered = {*real, *settings.fill0, *settings.fill1}
    uncovered = fold_layers((name, None) for name in model.inputs if name not in covered)
    missing = [repr(names) for names, _ in uncovered]
    if settings.inputs is None or not missing:
        return ()
    return (f"{settings.inputs} has no data for {', '.join(missing)}; generated values are used",)
