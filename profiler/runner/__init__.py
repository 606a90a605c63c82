"""The runner process, which alone loads ONNX Runtime, and the means to talk to it."""
