"""Sample models: true architectures with seeded weights, built on first use."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sample:
    summary: str
    builder: str
    """The function that returns its `onnx.ModelProto`. It needs onnx, so it is imported late."""
    version: int
    """Part of the cached file's path. Raise it when the model changes."""


SAMPLES = {
    name: Sample(summary, f"onnxtop.samples.{builder}", version)
    for name, summary, builder, version in (
        ("resnet50", "ResNet-50 v1.5, 224x224 images (100 MB)", "resnet:build", 1),
        ("bert-base", "BERT-base, 128 tokens (440 MB)", "bert:build", 1),
        ("llama-135m", "a Llama that generates, in fp16 (330 MB)", "llama:build", 1),
        ("tiny", "a small convolutional network that starts at once", "tiny:build", 1),
        ("llama-tiny", "a small decoder that generates at once", "llama:build_tiny", 1),
    )
}
