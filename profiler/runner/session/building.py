"""Building an `InferenceSession` that is on the provider asked for, or fails."""

from pathlib import Path

from onnxtop.profiler.backends.provider import Provider, SessionModel
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime
from onnxtop.profiler.text import require_utf8

_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"


class FellBackError(Exception):
    """ONNX Runtime could not start the provider, and chose the CPU instead."""


def build_session(
    source: Path | bytes,
    options: OrtObject,
    provider: Provider,
    model: SessionModel | None = None,
    weights_folder: Path | None = None,
) -> OrtObject:
    """A session of `source`. `model` describes it, unless it is a helper model of our own.

    `weights_folder` is where its external weights are, if that is not beside it.
    """
    if weights_folder and isinstance(source, Path):
        require_utf8(str(weights_folder))
        options.add_session_config_entry(_WEIGHTS_FOLDER, str(weights_folder.absolute()))
        source = source.read_bytes()  # older runtimes heed the folder only for a model in memory
    if isinstance(source, Path):
        require_utf8(str(source))  # the current folder's name is now part of it
    session = load_runtime().InferenceSession(
        str(source) if isinstance(source, Path) else source,
        options,
        providers=provider.attach(options, provider.options(model)),
        enable_fallback=False,
    )
    # Some builds ignore `enable_fallback`, both here and after a failed run.
    if session.get_providers()[0] != provider.runtime_name:
        raise FellBackError(f"ONNX Runtime could not start {provider.runtime_name}")
    session.disable_fallback()
    return session
