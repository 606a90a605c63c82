"""Loading ONNX Runtime, setting its options, and reading its errors."""
