"""What a model is fed at some sizes: real data where there is any, or else generated values."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import onnx

from onnxtop.profiler.model.graph.flat_graph import Step
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import Shape, numpy_type
from onnxtop.profiler.model.inputs.constraints import Constraint, find_constraints
from onnxtop.profiler.model.inputs.fills import Fill, choose_fill, constant
from onnxtop.profiler.model.inputs.positions import Lookup, first_overrun
from onnxtop.profiler.model.inputs.real_data import RealData
from onnxtop.profiler.model.shapes.facts import MAX_TRACKED, Fact, Facts
from onnxtop.profiler.model.shapes.inference import ShapeInference
from onnxtop.profiler.model.sizes.search import input_facts
from onnxtop.profiler.model.sizes.space import Sizes
from onnxtop.profiler.settings import RunSettings

SEQUENCE_LENGTH = 3
"""How many elements are generated for an input that is an ONNX sequence."""

_MAP_ENTRIES = 8


@dataclass(frozen=True)
class Feed:
    """Makes the value of each input at one set of sizes, and says what follows from them."""

    model: Model
    settings: RunSettings
    real: Mapping[str, RealData]
    inference: ShapeInference
    lookups: list[Lookup]
    steering: list[str]
    sizes: Sizes

    @cached_property
    def facts(self) -> Facts:
        """What follows from the inputs' shapes, and from the values that steer the graph."""
        if not self._steering_facts:
            return self._facts_of_shapes
        return self.inference.facts(self._shapes | self._steering_facts, self.sizes.dims)

    @cached_property
    def constraints(self) -> dict[str, Constraint]:
        return find_constraints(self.model.flat_graph, self._facts_of_shapes)

    @cached_property
    def overrun_lookup(self) -> Lookup | None:
        """The first lookup whose positions run past its table at these sizes, if any does."""
        is_certain = self.inference.branches.is_certain
        lookups = [lookup for lookup in self.lookups if is_certain(lookup.step, self.facts)]
        if not lookups:
            return None
        return first_overrun(self.model, lookups, self.facts, lambda name: self.make(name)[0])

    def overrun(self) -> Step | None:
        return self.overrun_lookup.step if self.overrun_lookup else None

    def conflicts(self, facts: Facts) -> Iterator[int]:
        return self.inference.conflicts(self._shapes | self._steering_facts, self.sizes.dims, facts)

    def make(self, name: str) -> tuple[Any, str]:
        """An input's value, and how it was filled."""
        kind = self.model.inputs[name].type
        if data := self.real.get(name):
            return data.value(name, kind, self.sizes.shapes.get(name, ())), f"from {data.path.name}"
        generator = _Generator(
            self.model, name, self.settings, self.constraints.get(name), self.sizes
        )
        return generator.generate(kind)

    @cached_property
    def _shapes(self) -> dict[str, Fact]:
        return input_facts(self.model, self.sizes.shapes)

    @cached_property
    def _facts_of_shapes(self) -> Facts:
        return self.inference.facts(self._shapes, self.sizes.dims)

    @cached_property
    def _steering_facts(self) -> dict[str, Fact]:
        small = (
            name for name in self.steering if 0 < (self._shapes[name].size or 0) <= MAX_TRACKED
        )
        return {name: Fact.of(self.make(name)[0]) for name in small}


class _Generator:
    def __init__(
        self,
        model: Model,
        name: str,
        settings: RunSettings,
        constraint: Constraint | None,
        sizes: Sizes,
    ) -> None:
        self._model = model
        self._name = name
        self._constraint = constraint
        self._sizes = sizes
        self._forced = 0 if name in settings.fill0 else 1 if name in settings.fill1 else None
        # A stream of its own, so that changing one input leaves the others as they were.
        self._random = np.random.default_rng([settings.seed, zlib.crc32(name.encode())])

    def generate(self, kind: onnx.TypeProto) -> tuple[Any, str]:
        """A value of this type, and how it was filled."""
        match kind.WhichOneof("value"):
            case "optional_type":
                return self.generate(kind.optional_type.elem_type)
            case "sequence_type":
                made = [self.generate(kind.sequence_type.elem_type) for _ in range(SEQUENCE_LENGTH)]
                return [value for value, _ in made], f"sequence of {len(made)}, {made[0][1]}"
            case "map_type":
                keys = self._keys(kind.map_type.key_type)
                dtype = numpy_type(kind.map_type.value_type.tensor_type.elem_type)
                fill = self._fill(dtype, (1, len(keys)))
                entries = fill.make((len(keys),), dtype, self._random).tolist()
                return dict(
                    zip(keys, entries, strict=True)
                ), f"map of {len(keys)}, {fill.description}"
        dtype, shape = numpy_type(kind.tensor_type.elem_type), self._sizes.shapes[self._name]
        fill = self._fill(dtype, shape)
        return fill.make(shape, dtype, self._random), fill.description

    def _fill(self, dtype: np.dtype[Any], shape: Shape) -> Fill:
        if self._forced is not None:
            return constant((self._forced,))
        return choose_fill(self._name, dtype, shape, self._constraint, self._sizes)

    def _keys(self, key_type: int) -> list[Any]:
        for step, _ in self._model.flat_graph.consumers(self._name):
            if words := step.attributes.get("string_vocabulary"):
                return [word.decode(errors="replace") for word in words]
            if numbers := step.attributes.get("int64_vocabulary"):
                return list(numbers)
        as_key = str if key_type == onnx.TensorProto.STRING else int
        return [as_key(number) for number in range(_MAP_ENTRIES)]
