"""Sample models: true architectures with seeded weights, built on first use."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sample:
    summary: str
    module: str
    """Has `build() -> onnx.ModelProto`. It is imported only to build, as it needs onnx."""
    version: int
    """Part of the cached file's path. Raise it when the model changes."""


SAMPLES = {
    "resnet50": Sample("ResNet-50 v1.5, 224x224 images (100 MB)", "onnxtop.samples.resnet", 1),
    "bert-base": Sample("BERT-base, 128 tokens (440 MB)", "onnxtop.samples.bert", 1),
    "tiny": Sample("a small convolutional network that starts at once", "onnxtop.samples.tiny", 1),
}
