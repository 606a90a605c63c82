"""The values that a model is fed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxtop.profiler.frame import Input
from onnxtop.profiler.model.graph import Model
from onnxtop.profiler.model.protos import numpy_type, type_name
from onnxtop.profiler.settings import RunSettings


@dataclass(frozen=True)
class Inputs:
    values: dict[str, Any]
    """An array for a tensor, a list for a sequence, a dict for a map."""
    specs: tuple[Input, ...]
    batch: int
    """The batch that runs: 1 where the model has no batch axis."""
    dims: dict[str, int]
    notes: tuple[str, ...] = ()


def make_inputs(model: Model, settings: RunSettings) -> Inputs:
    random = np.random.default_rng(settings.seed)
    values, specs, dims = {}, [], {}
    for name, info in model.inputs.items():
        tensor = info.type.tensor_type
        sizes = []
        for axis, dim in enumerate(tensor.shape.dim):
            default = 128 if axis else settings.batch or 1
            sizes.append(dim.dim_value or settings.dim_params.get(dim.dim_param, default))
            if dim.dim_param:
                dims[dim.dim_param] = sizes[-1]
        shape = settings.input_dims.get(name, tuple(sizes))
        dtype = numpy_type(tensor.elem_type)
        if dtype.kind == "f":
            values[name], fill = random.uniform(-1, 1, shape).astype(dtype), "random in [-1, 1)"
        else:
            values[name], fill = np.ones(shape, dtype), "ones"
        specs.append(Input(name, type_name(tensor.elem_type), shape, fill))
    batch = next((spec.shape[0] for spec in specs if len(spec.shape) > 1), 1)
    return Inputs(values, tuple(specs), batch, dims)
