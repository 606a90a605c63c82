"""A small image classifier with one residual block."""

import onnx

from onnxtop.samples.builder import Builder


def build() -> onnx.ModelProto:
    b = Builder("tiny")
    x = b.input("input", ["batch", 3, 64, 64])
    x = b.node("/stem", "Relu", b.conv("/stem/conv", x, (3, 16), 3))
    x = b.node("/stem", "MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])

    y = b.node("/block", "Relu", b.conv("/block/conv1", x, (16, 32), 3))
    y = b.conv("/block/conv2", y, (32, 16), 1)
    x = b.node("/block", "Relu", b.node("/block", "Add", x, y))

    x = b.node("/head", "Flatten", b.node("/head", "GlobalAveragePool", x))
    x = b.dense("/head/fc", x, 16, 10)
    b.node("/head", "Softmax", x, output=b.output("probabilities", ["batch", 10]))
    return b.model
