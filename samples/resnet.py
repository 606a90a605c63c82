"""ResNet-50 v1.5, which has the stride on each block's 3x3 convolution."""

import onnx

from onnxtop.samples.builder import Builder

_BLOCKS = (3, 4, 6, 3)
_EXPANSION = 4
_CLASSES = 1000
# A quiet last convolution keeps sixteen residual sums well within the range of fp16.
_RESIDUAL_GAIN = 0.4


def build() -> onnx.ModelProto:
    b = Builder("resnet50")
    x = b.input("input", ["batch", 3, 224, 224])
    x = b.node("/relu", "Relu", b.conv("/conv1", x, (3, 64), 7, stride=2))
    x = b.node("/maxpool", "MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])

    channels = 64
    for layer, blocks in enumerate(_BLOCKS, start=1):
        width = 32 << layer
        for block in range(blocks):
            stride = 2 if block == 0 and layer > 1 else 1
            x = _bottleneck(b, f"/layer{layer}/layer{layer}.{block}", x, channels, width, stride)
            channels = width * _EXPANSION

    x = b.node("", "Flatten", b.node("/avgpool", "GlobalAveragePool", x))
    b.dense("/fc", x, channels, _CLASSES, output=b.output("logits", ["batch", _CLASSES]))
    return b.model


def _bottleneck(b: Builder, module: str, x: str, channels: int, width: int, stride: int) -> str:
    outward = width * _EXPANSION
    y = b.conv(f"{module}/conv1", x, (channels, width), 1)
    y = b.node(f"{module}/relu", "Relu", y)
    y = b.conv(f"{module}/conv2", y, (width, width), 3, stride)
    y = b.node(f"{module}/relu_1", "Relu", y)
    y = b.conv(f"{module}/conv3", y, (width, outward), 1, gain=_RESIDUAL_GAIN)
    if channels != outward:
        x = b.conv(f"{module}/downsample", x, (channels, outward), 1, stride, gain=1)
    return b.node(f"{module}/relu_2", "Relu", b.node(module, "Add", y, x))
