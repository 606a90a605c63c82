"""Where the nodes really ran, with the real providers over the stand-ins."""

import onnx
import onnx.parser
import pytest

from tests.support import wheels

pytestmark = pytest.mark.amd

ELEVEN_UNSUPPORTED = ["MatMul", "Shrink"] * 11 + ["MatMul", "Relu"]
# Neither provider has Det.
HEAVY_ON_THE_CPU = """
<ir_version: 9, opset_import: ["" : 17]>
model (float[8, 8] x, float[16, 256, 256] m) => (float[8, 8] y, float[16] z) {
    p = MatMul(x, x)
    y = Relu(p)
    z = Det(m)
}
"""


def kinds(frame):
    return [finding.kind for finding in frame.findings]


@pytest.mark.parametrize(
    ("runtime", "command"),
    [
        (wheels.MIGRAPHX, "perf --fp16"),
        (wheels.OLDER_MIGRAPHX, "perf --tracer none"),
        (wheels.MIGRAPHX, "verify"),
    ],
)
def test_a_named_provider_that_takes_nothing_fails_with_the_cause(node, runtime, command):
    node.use_runtime(runtime)
    node.save_model(operators=ELEVEN_UNSUPPORTED)
    saved = (node.folder / "model.onnx").read_bytes()
    done = node.onnxtop(*command.split(), "model.onnx", "--provider", "migraphx")
    assert (done.returncode, done.stdout) == (3, "")
    assert "left the whole model to the CPU, 24 nodes (12 MatMul, 11 Shrink, 1 Relu)" in done.stderr
    assert "It does not support 11 nodes (11 Shrink), and takes no part" in done.stderr
    assert "more than ten nodes are unsupported" in done.stderr
    assert (node.folder / "model.onnx").read_bytes() == saved  # its graph is named `model`


def test_a_graph_that_is_named_like_a_path_is_never_written_there(node):
    node.save_model(operators=ELEVEN_UNSUPPORTED)
    model = onnx.load(node.folder / "model.onnx")
    model.graph.name = str(node.folder / "precious")
    onnx.save(model, node.folder / "model.onnx")
    done = node.onnxtop("perf", "model.onnx", "--provider", "migraphx")
    assert (done.returncode, (node.folder / "precious.onnx").exists()) == (3, False)
    assert "It takes no part of a graph in which more than ten nodes" in done.stderr


def test_the_limit_of_ten_is_not_blamed_for_fewer(node):
    node.save_model(operators=["Relu", "Shrink", "Tanh"])
    done = node.onnxtop("perf", "model.onnx", "--provider", "migraphx")
    assert "It does not support 1 node (1 Shrink), and drops small parts" in done.stderr
    assert "than ten" not in done.stderr


def test_so_does_a_provider_that_runs_node_by_node(node):
    node.use_runtime(wheels.ROCM)
    node.save_model(operators=["Hardmax"])
    done = node.onnxtop("perf", "model.onnx", "--provider", "rocm")
    assert done.returncode == 3
    assert "1 node (1 Hardmax). It has no kernel for these operators" in done.stderr


def test_auto_passes_over_it_and_the_run_is_the_cpus(node):
    node.save_model(operators=ELEVEN_UNSUPPORTED)
    frame = node.measure()
    assert (frame.setup.provider, frame.setup.device.is_gpu) == ("cpu", False)
    assert frame.findings[0].headline == "The whole model runs on the CPU: MIGraphX took none of it"
    assert any("passed over MIGraphX" in note and "than ten" in note for note in frame.setup.notes)

    verdict = node.onnxtop("verify", "model.onnx")
    assert "CPU meets tolerance" in verdict.stdout
    assert "passed over MIGraphX" in verdict.stderr


@pytest.mark.parametrize("runtime", [wheels.MIGRAPHX, wheels.ROCM])
@pytest.mark.parametrize("tracer", ["auto", "none"])
def test_a_large_share_on_the_cpu_is_a_finding(node, runtime, tracer):
    node.use_runtime(runtime)
    onnx.save(onnx.parser.parse_model(HEAVY_ON_THE_CPU), node.folder / "model.onnx")
    frame = node.measure("--tracer", tracer)
    assert frame.setup.device.is_gpu
    assert frame.placement.cpu_operators == {"Det": 1}
    assert kinds(frame)[0] == "cpu-fallback"
    assert {"launch-bound", "host-bound", "cpu-nodes"}.isdisjoint(kinds(frame))


def test_a_model_that_is_taken_whole_has_no_such_finding(node):
    frame = node.measure("--tracer", "none")
    assert (frame.placement.cpu_operators, frame.placement.cpu_ms) == ({}, 0)
    assert "cpu-fallback" not in kinds(frame)


def test_a_product_on_the_cpu_is_not_claimed_for_fp16(node):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 17, "com.microsoft" : 1]>
        model (float[8, 8] x) => (float[8, 8] y) {
            p = MatMul(x, x)
            q = com.microsoft.FusedGemm<activation = "Relu">(p, x)
            y = Hardmax(q)
        }
    """)
    onnx.save(model, node.folder / "model.onnx")
    frame = node.measure("--fp16", "--tracer", "none")
    assert frame.setup.flops_by_type == {"f16": 1024, "f32": 1024}
