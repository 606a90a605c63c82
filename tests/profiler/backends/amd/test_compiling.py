"""The cache of compiled models, with the real MIGraphX provider deciding what to load."""

import numpy as np
import onnx
import pytest

pytestmark = pytest.mark.amd


def start(node, *flags):
    """What this start did with the model."""
    node.log.unlink(missing_ok=True)
    node.measure("--tracer", "none", *flags)
    return node.calls("compile", "load")


@pytest.mark.parametrize("shape", [("batch", 8), (2, 8)])
def test_a_second_start_skips_the_compile(node, shape):
    node.save_model(shape=shape)
    assert [start(node), start(node)] == [["compile"], ["load"]]


def test_other_shapes_settings_or_weights_are_compiled_afresh(node):
    start(node)
    assert start(node, "--batch", 2) == ["compile"]
    assert start(node, "--fp16") == ["compile fp16"]
    assert start(node, "--gemm", "rocblas") == ["compile"]
    assert start(node) == ["load"]
    node.save_model(weight=2.0)
    assert start(node) == ["compile"]


def test_data_rewritten_inside_its_folder_is_compiled_afresh(node):
    node.save_model(shape=(2, 8))
    (node.folder / "data").mkdir()
    for value in (1, 2):
        tensor = onnx.numpy_helper.from_array(np.full((2, 8), value, np.float32))
        onnx.save_tensor(tensor, node.folder / "data/input_0.pb")
        assert start(node, "--inputs", "data") == ["compile"]
    assert start(node, "--inputs", "data") == ["load"]


def test_a_runner_killed_while_saving_leaves_the_cache_usable(node):
    node.set_faults("killed-while-saving")
    assert node.onnxtop("perf", "model.onnx", "--tracer", "none").returncode == 3
    assert len(list(node.folder.glob("cache/onnxtop/compiled/*/*.mxr"))) == 1
    node.set_faults()
    assert [start(node), start(node)] == [["compile"], ["load"]]


def test_an_input_with_no_declared_shape_runs_without_the_cache(node):
    node.save_model(shape=None)
    assert start(node, "--input-dim", "@x", 2, 8) == ["compile"]


def test_a_cache_that_cannot_be_written_costs_only_a_note(node):
    (node.folder / "cache").write_text("a file, where the folder should be")
    assert any("compiled model is not kept" in note for note in node.measure().setup.notes)


@pytest.mark.parametrize("tracer", ["auto", "none"])
def test_a_build_that_keeps_no_program_is_noted(node, tracer):
    """As AMD's first for ROCm 6.4, which ignore the variable for the folder."""
    without_cache = ("--provider-option", "migraphx_model_cache_dir=")
    (note,) = node.measure("--tracer", tracer, *without_cache).setup.notes
    assert "the provider saved no program" in note
    assert node.measure("--tracer", tracer).setup.notes == ()


def test_a_folder_of_the_users_must_exist_and_gets_their_model_alone(node):
    option = ("--provider-option", "migraphx_model_cache_dir=own")
    done = node.onnxtop("perf", "model.onnx", *option)
    assert (done.returncode, node.calls("compile")) == (2, [])
    assert "migraphx_model_cache_dir: there is no folder own" in done.stderr

    (node.folder / "own").mkdir()
    assert all(each.compiled for each in node.measure(*option).profile.instructions)
    assert len(list(node.folder.glob("own/*.mxr"))) == 1
