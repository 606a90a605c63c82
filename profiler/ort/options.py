"""The `SessionOptions` that a run's settings ask for."""

from collections.abc import Mapping
from pathlib import Path

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.ort.causes import plain_cause
from onnxtop.profiler.ort.log import ERRORS_ONLY
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime
from onnxtop.profiler.settings import MAX_THREADS, OptimizationLevel, RunSettings
from onnxtop.profiler.text import require_utf8, unknown_name

_SWITCH = {"0": False, "1": True, "false": False, "true": True}
_SWITCHES = (
    "enable_cpu_mem_arena",
    "enable_mem_pattern",
    "enable_mem_reuse",
    "use_deterministic_compute",
)
_ENUMS = {"execution_mode": "ExecutionMode", "execution_order": "ExecutionOrder"}
_THREADS = "inter_op_num_threads"
_HAVE_FLAGS = {"graph_optimization_level": "--optimization", "intra_op_num_threads": "--threads"}


def session_options(settings: RunSettings) -> OrtObject:
    options = load_runtime().SessionOptions()
    if settings.threads:
        options.intra_op_num_threads = settings.threads
    if settings.optimization:
        set_optimisation(options, settings.optimization)
    for key, value in settings.session_options.items():
        if "." in key:
            _add_entry(options, key, value)
        else:
            setattr(options, key, _attribute(key, value))
    for library in settings.custom_op_libraries:
        if not Path(library).is_file():
            raise InputError(f"--custom-op-library: there is no file {library}")
        try:
            options.register_custom_ops_library(str(Path(library).absolute()))
        except Exception as error:
            cause = plain_cause(str(error))
            raise InputError(f"--custom-op-library: cannot load {library}: {cause}") from None
    return options


def set_optimisation(options: OrtObject, level: OptimizationLevel) -> None:
    name = "ORT_DISABLE_ALL" if level == "none" else f"ORT_ENABLE_{level.upper()}"
    options.graph_optimization_level = getattr(load_runtime().GraphOptimizationLevel, name)


def save_optimised(options: OrtObject, path: Path) -> None:
    """Have a session save its optimised graph, with the weights apart to load by mapping."""
    options.optimized_model_filepath = str(path)
    options.log_severity_level = ERRORS_ONLY  # or it warns that the copy suits this CPU alone
    options.add_session_config_entry(
        "session.optimized_model_external_initializers_file_name", f"{path.stem}.weights"
    )


def _add_entry(options: OrtObject, key: str, value: str) -> None:
    require_utf8(key, value)
    try:
        options.add_session_config_entry(key, value)
    except RuntimeError as error:
        raise InputError(f"--session-option {key}: {plain_cause(str(error))}") from None


def _attribute(key: str, text: str) -> object:
    """The value for an attribute of `SessionOptions`, whose name has no dot as an entry's has."""
    if key in _HAVE_FLAGS:
        raise InputError(f"use {_HAVE_FLAGS[key]} in place of --session-option {key}")
    choices: Mapping[str, object]
    if key in _SWITCHES:
        choices = _SWITCH
    elif key in _ENUMS:
        members = getattr(load_runtime(), _ENUMS[key]).__members__
        choices = {name.lower().removeprefix("ort_"): value for name, value in members.items()}
    elif key == _THREADS:
        choices = {str(count): count for count in range(MAX_THREADS + 1)}
    else:
        problem = unknown_name("attribute", key, [*_SWITCHES, *_ENUMS, _THREADS])
        raise InputError(f"--session-option: {problem}. A config entry has a dot in its key")
    if (word := text.lower().removeprefix("ort_")) not in choices:
        wanted = f"0 to {MAX_THREADS}" if key == _THREADS else " or ".join(choices)
        raise InputError(f"--session-option {key} takes {wanted}, not {text!r}")
    return choices[word]
