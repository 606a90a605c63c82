"""How MIGraphX's provider quantises to int8 and fp8, and what its scales come from.

It quantises only when it is given a calibration table, and yet takes no scale from one. MIGraphX
finds the scales by running the program once as it compiles it: on the inputs of the first run if
the compile waits for that, and otherwise on buffers that nothing has filled.
"""

import struct
import tempfile
from pathlib import Path

from onnxtop.profiler.backends.provider import SessionModel
from onnxtop.profiler.settings import RunSettings

# ONNX Runtime's flatbuffer: the root's offset, a vtable of one field, the root, an empty vector.
_EMPTY_TABLE = struct.pack("<I3H2xiII", 12, 6, 8, 4, 8, 4, 0)
_GUESSED_SIZE = 1


def write_empty_table() -> Path:
    """A table that only switches quantisation on, in the runner's own folder.

    A user's table can do harm. The plugin feeds its entries to the program as inputs, and AMD's
    builds for ROCm 6.4 and 7.0 read a text table as a flatbuffer.
    """
    table = Path(tempfile.gettempdir(), "empty-calibration.flatbuffers")
    table.write_bytes(_EMPTY_TABLE)
    return table


def describe_scales(model: SessionModel, settings: RunSettings, *, is_plugin: bool) -> str:
    """What the scales come from, and how to get better ones."""
    scales = f"the {'int8' if settings.int8 else 'fp8'} scales come from"
    if not _compiles_in_first_run(model, is_plugin):
        cure = "drop --fixed-shapes" if settings.fixed_shapes else "name an axis of an input"
        return (
            f"{scales} empty buffers, so the outputs mean nothing: the provider calibrates on no "
            f"data when every size is fixed. Give real data and {cure}, or run a QDQ model"
        )
    files = ", ".join(dict.fromkeys(file.name for file in model.inputs.files))
    if not files:
        return f"{scales} one run on generated inputs; give real data with --inputs"
    is_all_real = len(model.inputs.files) == len(model.inputs.specs)
    return f"{scales} one run on {files}{'' if is_all_real else ' and generated inputs'}"


def _compiles_in_first_run(model: SessionModel, is_plugin: bool) -> bool:
    for spec in model.inputs.specs:
        if not (declared := model.declared_shapes.get(spec.name)):  # a scalar counts as unknown
            return True
        for dim, size in zip(declared, spec.shape, strict=False):
            # The built-in provider guesses an unnamed size, and compiles again if it was wrong.
            if isinstance(dim, str) or (dim is None and (is_plugin or size != _GUESSED_SIZE)):
                return True
    return False
