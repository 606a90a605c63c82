"""Profile an ONNX model."""
