"""The one place that imports ONNX Runtime."""

import functools
import os
from typing import Any, TypeAlias

from onnxtop.profiler.backends.install import install_command
from onnxtop.profiler.errors import RunError

OrtObject: TypeAlias = Any
"""ONNX Runtime ships no types, and its classes differ between the versions in use."""


@functools.cache
def load_runtime() -> OrtObject:
    """Import ONNX Runtime, or raise `RunError` with the install command for this machine."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; recent wheels upload by default
    try:
        import onnxruntime
    except ImportError as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "onnxruntime"
        cause = "is not installed" if absent else f"cannot be imported ({error})"
        raise RunError(f"ONNX Runtime {cause}. Install it with: {install_command()}") from None
    return onnxruntime
