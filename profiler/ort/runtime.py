"""The one place that imports ONNX Runtime."""

import functools
import os
from typing import Any, TypeAlias

from onnxtop.profiler.errors import RunError

OrtObject: TypeAlias = Any
"""ONNX Runtime ships no types, and its classes differ between the versions in use."""


class RuntimeMissingError(RunError):
    """ONNX Runtime is not installed, or cannot be imported."""


@functools.cache
def load_runtime() -> OrtObject:
    """Import ONNX Runtime, or raise `RuntimeMissingError`."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; recent wheels upload by default
    try:
        import onnxruntime
    except ImportError as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "onnxruntime"
        cause = "is not installed" if absent else f"cannot be imported ({error})"
        raise RuntimeMissingError(f"ONNX Runtime {cause}") from None
    return onnxruntime
