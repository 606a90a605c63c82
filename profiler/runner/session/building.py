"""Building an `InferenceSession` that is on the provider asked for, or fails."""

from pathlib import Path

from onnxtop.profiler.backends.provider import Provider, SessionModel
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime
from onnxtop.profiler.runner.session.failures import plain_cause
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.text import require_utf8


class FellBackError(Exception):
    """ONNX Runtime could not start the provider, and chose the CPU instead."""


def session_options(settings: RunSettings) -> OrtObject:
    options = load_runtime().SessionOptions()
    if settings.threads:
        options.intra_op_num_threads = settings.threads
    for library in settings.custom_op_libraries:
        if not Path(library).is_file():
            raise InputError(f"--custom-op-library: there is no file {library}")
        try:
            options.register_custom_ops_library(str(Path(library).absolute()))
        except Exception as error:
            cause = plain_cause(str(error))
            raise InputError(f"--custom-op-library: cannot load {library}: {cause}") from None
    return options


def turn_off_optimisation(options: OrtObject) -> None:
    options.graph_optimization_level = load_runtime().GraphOptimizationLevel.ORT_DISABLE_ALL


def build_session(
    model: Path | bytes,
    options: OrtObject,
    provider: Provider,
    workload: SessionModel | None = None,
) -> OrtObject:
    if isinstance(model, Path):
        require_utf8(str(model))  # the current folder's name is now part of it
    session = load_runtime().InferenceSession(
        str(model) if isinstance(model, Path) else model,
        options,
        providers=provider.attach(options, provider.options(workload)),
        enable_fallback=False,
    )
    # Some builds ignore `enable_fallback`, both here and after a failed run.
    if session.get_providers()[0] != provider.runtime_name:
        raise FellBackError(f"ONNX Runtime could not start {provider.runtime_name}")
    session.disable_fallback()
    return session
