"""The runner process, which alone loads ONNX Runtime, a model or a tracer."""
