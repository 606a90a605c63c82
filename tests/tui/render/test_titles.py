import pytest

from onnxtop.profiler.frame import Device
from onnxtop.tui.render.titles import device_title, dim_titles, model_title
from tests.support.frames import H100, setup

CACHED = f"/cache/hub/models--Xenova--all-MiniLM/snapshots/{'7f' * 20}"


@pytest.mark.parametrize(
    ("name", "path", "title"),
    [
        ("resnet50.onnx", "/zoo/resnet50.onnx", "resnet50.onnx"),
        ("modelnet.onnx", "/zoo/modelnet.onnx", "modelnet.onnx"),
        ("model.onnx", "/zoo/bert/onnx/model.onnx", "bert/model"),
        ("model.onnx", "/triton/densenet/3/model.onnx", "densenet/model"),
        ("model_fp16.onnx", f"{CACHED}/onnx/model_fp16.onnx", "all-MiniLM/model_fp16"),
        ("decoder_model.onnx", "/t5/decoder_model.onnx", "t5/decoder_model"),
        ("all-MiniLM/model.onnx", "/cache/blobs/1a2b", "all-MiniLM/model"),
        ("onnx", "/zoo/llama/onnx/model.onnx", "llama"),
        ("model.onnx", "/models/model.onnx", "model.onnx"),
    ],
)
def test_a_name_that_tells_nothing_gets_that_of_its_folder(name, path, title):
    assert model_title(setup(model_name=name, model_path=path)) == title


@pytest.mark.parametrize(
    ("dims", "titles"),
    [
        ({"sequence_length": 128}, ["seq 128"]),
        ({"num_channels": 3, "height": 224, "width": 320}, ["height 224", "width 320"]),
        ({"past + 1": 9, "past_sequence_length": 8, "T": 1, "U": 2}, ["past_seq 8", "T 1"]),
    ],
)
def test_dims(dims, titles):
    assert dim_titles(setup(dims={"batch": 1} | dims)) == titles


@pytest.mark.parametrize(
    ("device", "title"),
    [
        (H100, "H100 80GB HBM3"),
        (Device("cpu", "Intel(R) Xeon(R) CPU E5-2690 v4 @ 2.60GHz"), "Intel Xeon E5-2690 v4"),
        (Device("cpu", "AMD EPYC 9654 96-Core Processor"), "AMD EPYC 9654"),
    ],
)
def test_devices(device, title):
    assert device_title(device) == title
