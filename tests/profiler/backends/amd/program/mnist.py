"""The model zoo's `mnist-8`, and the program that AMD publishes for it.

Operators, sizes, launch sizes and debug symbols are as in MIGraphX's docs/dev/debug_symbols.rst.
"""

import numpy as np

from tests.profiler.backends.amd.program.saved import Saved
from tests.support import graphs

NODES = [
    ["Convolution28", "Plus30", "ReLU32"],
    ["Pooling66"],
    ["Convolution110", "Plus112", "ReLU114"],
    ["Pooling160"],
    ["Times212", "Plus214"],
]
"""Those that compute something, for each of the five kernels."""


def model():
    return graphs.parse(
        """(float[1, 1, 28, 28] Input3) => (float[1, 10] Plus214_Output_0) {
            [Times212_reshape1] matrix = Reshape(Parameter193, matrix_shape)
            [Convolution28] a = Conv<auto_pad = "SAME_UPPER">(Input3, Parameter5)
            [Plus30] b = Add(a, Parameter6)
            [ReLU32] c = Relu(b)
            [Pooling66] d = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c)
            [Convolution110] e = Conv<auto_pad = "SAME_UPPER">(d, Parameter87)
            [Plus112] f = Add(e, Parameter88)
            [ReLU114] g = Relu(f)
            [Pooling160] h = MaxPool<kernel_shape = [3, 3], strides = [3, 3]>(g)
            [Times212_reshape0] i = Reshape(h, row_shape)
            [Times212] j = MatMul(i, matrix)
            [Plus214] Plus214_Output_0 = Add(j, Parameter194)
        }""",
        Parameter5=(8, 1, 5, 5),
        Parameter6=(8, 1, 1),
        Parameter87=(16, 8, 5, 5),
        Parameter88=(16, 1, 1),
        Parameter193=(16, 4, 4, 10),
        Parameter194=(1, 10),
        matrix_shape=np.array([256, 10]),
        row_shape=np.array([1, 256]),
    )


def saved():
    p = Saved(scratch=31360)
    bias3 = p.literal([1, 10], nodes=["Parameter194"])
    matrix = p.literal([256, 10], nodes=["Times212_reshape1"])
    bias2 = p.literal([16, 1, 1], nodes=["Parameter88"])
    bias1 = p.literal([8, 1, 1], nodes=["Parameter6"])
    filters1 = p.literal([8, 1, 5, 5], nodes=["Convolution28", "Parameter5"])
    filters2 = p.literal([16, 8, 5, 5], nodes=["Convolution110", "Parameter87"])

    into = p.buffer([1, 8, 28, 28], offset=6272)
    bias1 = p.view(bias1, [1, 8, 28, 28], [0, 1, 0, 0], "multibroadcast", ["Plus30"])
    x = p.parameter("Input3", [1, 1, 28, 28], nodes=["Convolution28"])
    symbol = "channelwise_conv_add_relu_kernel"
    x = p.kernel(symbol, [x, filters1, bias1], into, NODES[0], (11520, 480), 5632)
    spread = ["Convolution110", "Pooling66"]
    x = p.kernel("pooling_kernel", [x], [1, 8, 14, 14], spread, (6272, 256), 5384)
    into = p.buffer([1, 16, 14, 14], offset=6272)
    symbol = "mlir_convolution_add_relu"
    x = p.kernel(symbol, [x, filters2, bias2], into, NODES[2], (1792, 256), 6184)
    x = p.kernel("pooling_kernel", [x], [1, 16, 4, 4], NODES[3], (2048, 256), 5512)
    output = ["@output_0:Plus214_Output_0"]
    into = p.parameter("main:#output_0", [1, 10], nodes=output)
    nodes = [*NODES[4], "Times212_reshape0"]
    x = p.kernel("mlir_reshape_dot_add", [x, matrix, bias3], into, nodes, (64, 64), 6176)
    p.add("@return", [x], p.shapes[x], nodes=output)
    return p
