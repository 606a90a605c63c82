"""The `SessionOptions` that a run's settings ask for."""

from pathlib import Path

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.ort.causes import plain_cause
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime
from onnxtop.profiler.settings import RunSettings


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
