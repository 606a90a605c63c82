"""Profile an ONNX model. The names here are the whole public API: see docs/python.md."""

from onnxtop.profiler.api import Snapshot, profile
from onnxtop.profiler.errors import InputError, OnnxtopError, RunError

__all__ = ["InputError", "OnnxtopError", "RunError", "Snapshot", "profile"]
