"""Programs of the forms that real MIGraphX has printed: its operators, sizes and argument orders.

Only MNIST was published with its model. These models are written to suit the listings.
"""

import pytest

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.backends.amd.program.aligning import align
from onnxtop.profiler.backends.amd.program.listing import signature
from onnxtop.profiler.backends.amd.program.tasks import tasks_of
from tests.profiler.backends.amd.program.placed import Subject
from tests.profiler.backends.amd.program.saved import Saved, shape
from tests.support import graphs

WIDE, NARROW = [1, 1024, 14, 14], [1, 256, 14, 14]


@pytest.fixture
def nodes(tmp_path):
    def find(saved, text, **weights):
        found = Subject(graphs.write(tmp_path, text, **weights)).nodes(saved.program())
        return [" ".join(each) for each in found]

    return find


def bias(saved, lens, literal=None):
    literal = literal or saved.literal([lens[1], 1, 1])
    return saved.view(literal, lens, [0, 1, 0, 0], "multibroadcast")


def test_library_products_between_operators_that_are_not_code_objects(nodes):
    """As in MIGraphX's docs/migraphx-driver.rst."""
    p = Saved()
    x = p.view(p.parameter("x", [1, 28, 28]), [1, 784], operator="reshape")
    for operator, (k, n) in {"gpu::add_relu": (784, 128), "gpu::add": (128, 10)}.items():
        x = p.call("gpu::gemm", [x, p.literal([k, n])], [1, n])
        x = p.call(operator, [x, p.view(p.literal([n]), [1, n], [0, 1], "multibroadcast")], [1, n])
    p.call("gpu::softmax", [x], p.parameter("#output_0", [1, 10]), axis=1)
    model = """(float[1, 28, 28] x) => (float[1, 10] y) {
        a = Flatten(x)  [hidden] b = Gemm(a, v, s)  [relu] c = Relu(b)
        [last] d = MatMul(c, w)  [bias] e = Add(d, t)  [softmax] y = Softmax(e)
    }"""
    found = nodes(p, model, v=(784, 128), s=(128,), w=(128, 10), t=(10,))
    assert found == ["hidden", "hidden relu", "last", "bias", "softmax"]
    assert [each.flops for each in tasks_of(p.program())] == [200_704, None, 2560, None, None]


def test_a_bottleneck_whose_biases_come_before_its_inputs(nodes):
    """As in the ResNet listing of lamikr/rocm_sdk_builder#12."""
    p = Saved()
    x = block = p.parameter("x", WIDE)
    for filters in ([256, 1024, 1, 1], [256, 256, 3, 3]):
        x = p.kernel("mlir_convolution_add_relu", [bias(p, NARROW), x, p.literal(filters)], NARROW)
    arguments = [bias(p, WIDE), block, x, p.literal([1024, 256, 1, 1])]
    p.kernel("mlir_convolution_add_add_relu", arguments, WIDE)
    model = """(float[1, 1024, 14, 14] x) => (float[1, 1024, 14, 14] y) {
        [conv1] a = Conv(x, u, s)  [relu1] b = Relu(a)
        [conv2] c = Conv<pads = [1, 1, 1, 1]>(b, v, s)  [relu2] d = Relu(c)
        [conv3] e = Conv(d, w, t)  [sum] f = Add(e, x)  [relu3] y = Relu(f)
    }"""
    weights = {"u": (256, 1024, 1, 1), "v": (256, 256, 3, 3), "w": (1024, 256, 1, 1)}
    found = nodes(p, model, s=(256,), t=(1024,), **weights)
    assert found == ["conv1 relu1", "conv2 relu2", "conv3 sum relu3"]


def test_weights_that_are_copied_in_every_run(nodes):
    """As in ROCm/AMDMIGraphX#3156."""
    p = Saved()

    def streamed(lens):
        return p.call("hip::copy_to_gpu", [p.add("@literal", [], shape(lens))], lens)

    scale, shift = (bias(p, WIDE, streamed([1024, 1, 1])) for _ in range(2))
    x = p.kernel("mul_add_relu_kernel", [scale, p.parameter("x", WIDE), shift], WIDE)
    arguments = [bias(p, NARROW, streamed([256, 1, 1])), x, streamed([256, 1024, 1, 1])]
    p.kernel("mlir_convolution_add_relu", arguments, NARROW)
    model = """(float[1, 1024, 14, 14] x) => (float[1, 256, 14, 14] y) {
        [norm1] a = BatchNormalization(x, s, s, s, s)  [relu1] b = Relu(a)  [conv] c = Conv(b, w)
        [norm2] d = BatchNormalization(c, t, t, t, t)  [relu2] y = Relu(d)
    }"""
    found = nodes(p, model, s=(1024,), t=(256,), w=(256, 1024, 1, 1))
    assert found == ["", "", "norm1 relu1", "", "", "conv norm2 relu2"]

    copies = [Activity("copy", "copy host to device", 1, 2)] * 2
    run = [each for name in p.launches() for each in (*copies, Activity("kernel", name, 1, 2))]
    instructions = [task.instruction for task in tasks_of(p.program())]
    assert align(instructions, run) == [[position] for position in range(6)]


def test_a_bias_that_was_moved_past_the_residual_is_not_given_to_the_product(nodes):
    """By `find_add_lit_broadcast`. The kernel's name is from ROCm/AMDMIGraphX#2307."""
    p = Saved()
    x = p.parameter("x", [4, 8])
    product = p.call("gpu::gemm", [x, p.literal([8, 8]), x], [4, 8], beta=1.0)
    p.kernel("add_layernorm_mul_kernel", [product, p.literal([8]), p.literal([8])], [4, 8])
    model = """(float[4, 8] x) => (float[4, 8] y) {
        [dense] a = MatMul(x, w)  [bias] b = Add(a, s)  [sum] c = Add(b, x)
        [norm] y = LayerNormalization(c, s)
    }"""
    assert nodes(p, model, w=(8, 8), s=(8,)) == ["dense sum", "norm"]


@pytest.mark.parametrize("workspace", [2760704, 0])
def test_a_detailed_group_names_the_workspace(workspace):
    """As in ROCm/AMDMIGraphX#2747."""
    p = Saved()
    arguments = [p.parameter("x", NARROW), p.literal([256, 256, 3, 3])]
    arguments += [p.buffer([workspace], "int8"), p.buffer(NARROW)]
    p.add("gpu::convolution", arguments, shape(NARROW))
    (task,) = tasks_of(p.program())
    assert (
        signature(task.instruction.shape, task.arguments)
        == f"<float_type(1x256x14x14, 256x256x3x3, {workspace}, 1x256x14x14)>"
    )
