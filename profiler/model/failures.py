"""Turning ONNX Runtime's errors into a cause and a remedy."""

from onnxtop.profiler.errors import InputError, OnnxtopError, RunError
from onnxtop.profiler.model.graph import Model
from onnxtop.profiler.model.inputs import Inputs


def explain_load_failure(model: Model, message: str) -> OnnxtopError:
    return InputError(f"cannot load {model.path.name}: {message}")


def explain_run_failure(model: Model, inputs: Inputs, message: str) -> OnnxtopError:
    return RunError(f"{model.path.name} failed to run: {message}")
