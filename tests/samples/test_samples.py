import math

import numpy as np
import pytest

from onnxtop.profiler.model.cost.counting import flops_by_type
from onnxtop.profiler.model.graph.model_file import read_model
from onnxtop.profiler.model.source.resolving import resolve
from onnxtop.profiler.settings import RunSettings
from onnxtop.samples import tiny
from tests.support.graphs import inputs_for, session


# The published counts, less ResNet's batch norms, which are folded into its convolutions.
@pytest.mark.parametrize(
    ("name", "parameters", "gigaflops"),
    [("resnet50", 25_557_032 - 26_560, 8.18), ("bert-base", 109_482_240, 22.35)],
)
def test_samples_have_the_true_architectures(name, parameters, gigaflops):
    path = resolve(f"sample:{name}", print)
    model = read_model(path)
    weights = [math.prod(t.dims) for t in model.proto.graph.initializer if math.prod(t.dims) > 4]
    assert sum(weights) == parameters
    flops = flops_by_type(model, inputs_for(path), RunSettings(model=name))
    assert flops == {"f32": pytest.approx(gigaflops * 1e9, rel=0.001)}


@pytest.mark.parametrize(
    ("name", "dims"), [("tiny", {}), ("resnet50", {}), ("bert-base", {"sequence": 8})]
)
def test_samples_take_any_batch_and_stay_well_within_fp16(name, dims):
    path = resolve(f"sample:{name}", print)
    for output in session(path).run(None, inputs_for(path, batch=2, dim_params=dims).values):
        assert len(output) == 2
        assert 0.01 < np.abs(output).max() < 100
        assert not np.array_equal(*output)


def test_weights_are_seeded():
    assert tiny.build() == tiny.build()
