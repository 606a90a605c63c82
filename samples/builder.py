"""Writing a graph the way PyTorch's exporter does, with module paths for names."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

# The newest onnx package writes versions that the newest ONNX Runtime refuses.
OPSET = 17
IR_VERSION = 9

Shape = Sequence[int | str]


class Builder:
    """Methods that add a tensor return its name."""

    def __init__(self, name: str) -> None:
        self.model = helper.make_model(
            helper.make_graph([], name, [], []),
            producer_name="onnxtop",
            ir_version=IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
        self._graph = self.model.graph
        self._random = np.random.default_rng(0)
        self._uses: Counter[str] = Counter()

    def input(self, name: str, shape: Shape, dtype: int = onnx.TensorProto.FLOAT) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def output(self, name: str, shape: Shape, dtype: int = onnx.TensorProto.FLOAT) -> str:
        self._graph.output.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def constant(self, name: str, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = self._unique(name.strip("/").replace("/", "."))
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def weight(
        self, name: str, shape: Sequence[int], deviation: float, dtype: DTypeLike = np.float32
    ) -> str:
        """Uniform rather than normal, which takes several times as long to draw."""
        values = self._random.random(shape, np.float32)
        values -= 0.5
        values *= deviation * math.sqrt(12)
        return self.constant(name, values, dtype)

    def node(
        self,
        module: str,
        op_type: str,
        *inputs: str,
        output: str = "",
        further: Sequence[str] = (),
        **attributes: Any,
    ) -> str:
        """Add a node whose first output is called `output`, if that is given."""
        name = self._unique(f"{module}/{op_type}")
        output = output or f"{name}_output_0"
        outputs = [output, *further]
        self._graph.node.append(helper.make_node(op_type, inputs, outputs, name, **attributes))
        return output

    def conv(
        self,
        module: str,
        x: str,
        channels: tuple[int, int],
        size: int,
        stride: int = 1,
        gain: float = math.sqrt(2),
    ) -> str:
        """A square convolution from `channels[0]` to `channels[1]`, with batch norm folded in."""
        inward, outward = channels
        deviation = gain / math.sqrt(inward * size * size)
        return self.node(
            module,
            "Conv",
            x,
            self.weight(f"{module}.weight", (outward, inward, size, size), deviation),
            self.weight(f"{module}.bias", (outward,), 0.02),
            kernel_shape=[size] * 2,
            pads=[size // 2] * 4,
            strides=[stride] * 2,
        )

    def dense(self, module: str, x: str, inward: int, outward: int, output: str = "") -> str:
        """A linear layer on a matrix."""
        weight = self.weight(f"{module}.weight", (outward, inward), 1 / math.sqrt(inward))
        bias = self.weight(f"{module}.bias", (outward,), 0.02)
        return self.node(module, "Gemm", x, weight, bias, output=output, transB=1)

    def _unique(self, name: str) -> str:
        earlier = self._uses[name]
        self._uses[name] += 1
        return f"{name}_{earlier}" if earlier else name
