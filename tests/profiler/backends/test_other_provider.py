"""Providers that onnxtop has no special description of: Azure's, OpenVINO's and made-up plugins."""

import json

import pytest

from tests.support import wheels
from tests.support.cli import onnxtop

TINY = "sample:tiny"


def plugin(folder, name, source):
    (folder / f"onnxruntime_ep_{name}.py").write_text(source)
    return {"PYTHONPATH": str(folder)}


@pytest.mark.parametrize(
    ("name", "status", "cause"),
    [
        ("cdua", 2, "no provider is named 'cdua'; choose from 'cuda', "),
        (
            "CoreML",
            3,
            "built without the coreml provider, and no plugin brings it. It has azure, cpu",
        ),
        ("CUDAExecutionProvider", 3, "built without the CUDA provider. Uninstall it"),
        (
            "azure",
            3,
            "the Azure provider cannot run this model: it left the whole model to the CPU",
        ),
    ],
)
def test_a_named_provider_never_falls_back(name, status, cause):
    done = onnxtop("perf", TINY, "--provider", name)
    assert (done.returncode, done.stdout) == (status, "")
    assert cause in done.stderr


def test_onnx_runtimes_own_spelling_is_understood():
    done = onnxtop("perf", TINY, "-n", 1, "--provider", "CPUExecutionProvider", "--json")
    assert json.loads(done.stdout)["frame"]["setup"]["provider"] == "cpu"


def test_a_broken_plugin_is_listed_with_its_fault_and_spoils_nothing_else(tmp_path):
    plugin(tmp_path, "raising", "raise OSError('libnpu.so is missing')")
    env = plugin(
        tmp_path,
        "empty",
        "def get_ep_name(): return 'NpuExecutionProvider'\ndef get_library_path(): return 'no.so'",
    )
    done = onnxtop("perf", TINY, "--provider", "npu", env=env)
    assert done.returncode == 3
    assert "the Npu provider cannot run" in done.stderr
    assert "cannot load onnxruntime_ep_empty" in done.stderr
    examined = onnxtop("doctor", "--provider", "cpu", env=env)
    assert examined.returncode == 0
    for text in (
        "Azure (--provider azure) loads",
        "(--provider npu) cannot run",
        "libnpu.so is missing",
    ):
        assert text in " ".join(examined.stdout.split())


@pytest.fixture(params=[wheels.OPENVINO, wheels.OPENVINO_PLUGIN], ids=["built in", "plugin"])
def with_openvino(request):
    env = {"PYTHONPATH": str(wheels.unpacked(request.param))}

    def run(*arguments):
        done = onnxtop(*arguments, env=env)
        if "finds no device" in done.stderr + done.stdout:
            pytest.skip("OpenVINO's plugin offers only Intel's processors")
        return done

    return run


@pytest.mark.openvino
class TestOpenVino:
    def test_it_runs_when_named_and_auto_keeps_its_order(self, with_openvino):
        done = with_openvino("perf", TINY, "-n", 20, "--provider", "openvino", "--json")
        report = json.loads(done.stdout)
        assert report["frame"]["setup"]["provider_label"] == "OpenVINO"
        assert [(line["name"], line["count"]) for line in report["summary"]] == [
            ("OpenVINO subgraph", 1)
        ]
        assert report["frame"]["placement"]["cpu_operators"] == {}
        assert "Provider: CPU," in with_openvino("perf", TINY, "-n", 1).stdout

    def test_its_outputs_are_verified(self, with_openvino):
        done = with_openvino("verify", TINY, "--provider", "openvino", "--layers")
        assert done.returncode == 0, done.stdout + done.stderr

    def test_doctor_lists_and_tries_it(self, with_openvino):
        done = with_openvino("doctor", "--provider", "openvino")
        assert "OpenVINO (--provider openvino) loads" in done.stdout
        assert "Models can be profiled on OpenVINO" in done.stdout
