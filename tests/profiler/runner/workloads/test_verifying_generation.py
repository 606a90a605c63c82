import json

import onnx
import pytest

from tests.support import decoders
from tests.support.cli import onnxtop

LENGTHS = ("--prompt-tokens", 6, "--new-tokens", 9)


def verdict(*arguments):
    done = onnxtop("verify", *arguments, *LENGTHS, "--json")
    return done.returncode, json.loads(done.stdout)


@pytest.mark.parametrize(
    "write", [decoders.shared_cache, decoders.with_past, lambda f: decoders.merged(f, "text")]
)
def test_a_sound_export_passes_against_a_pass_with_no_cache(tmp_path, write):
    write(tmp_path)
    status, found = verdict(tmp_path, "--batch", 2)
    assert (status, found["status"], [each["name"] for each in found["outputs"]]) == (
        0,
        "passed",
        ["logits"],
    )
    assert any("the last 9 steps of a generation" in note for note in found["notes"])


def test_an_export_whose_cache_is_wrong_fails_though_each_step_agrees_with_the_cpu(tmp_path):
    path = decoders.split(tmp_path)
    model = onnx.load(path)
    joins = [node for node in model.graph.node if node.op_type == "Concat"]
    joins[0].input[:] = joins[0].input[::-1]  # the new key goes before the old ones
    onnx.save(model, path)
    assert onnxtop("verify", path).returncode == 0
    status, found = verdict(tmp_path)
    assert (status, found["status"]) == (1, "failed")


def test_another_export_is_judged_and_its_spoiled_layer_named(tmp_path):
    original, spoiled = (decoders.shared_cache(tmp_path / name) for name in ("original", "spoiled"))
    assert verdict(spoiled.parent, "--against", original.parent, "--fp16")[0] == 0
    model = onnx.load(spoiled)
    weight = next(each for each in model.graph.initializer if "1.mlp.up_proj" in each.name)
    weight.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(weight), weight.name))
    onnx.save(model, spoiled)
    status, found = verdict(spoiled.parent, "--against", original.parent, "--layers")
    assert (status, found["worst_layer"]) == (1, "/model/layers.1/mlp/up_proj/MatMul")
