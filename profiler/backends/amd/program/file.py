"""One `.mxr` file, and what can be told of it without its model."""

from collections.abc import Sequence
from pathlib import Path

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.backends.amd.program.aligning import align
from onnxtop.profiler.backends.amd.program.listing import listing
from onnxtop.profiler.backends.amd.program.reading import decode_program, without_binary
from onnxtop.profiler.backends.amd.program.tasks import tasks_of
from onnxtop.profiler.backends.compiled import MismatchError
from onnxtop.profiler.errors import InputError


def without_weights(path: Path) -> bytearray:
    """The file less its weights and its GPU code, whether or not the rest can be read."""
    try:
        with path.open("rb", buffering=0) as file:
            return without_binary(file, str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


class ProgramFile:
    """MIGraphX's `SavedProgram`."""

    def __init__(self, path: Path) -> None:
        self.program = decode_program(without_weights(path), str(path))

    def listing(self) -> Sequence[str]:
        return list(listing(self.program))

    def disagreement(self, activities: Sequence[Activity]) -> str | None:
        try:
            align([task.instruction for task in tasks_of(self.program)], activities)
        except MismatchError as error:
            return str(error)
        return None
