"""The lines of onnxtop's own section that describe a program's use of a model."""

from collections.abc import Iterator

from onnxtop.profiler.frame import Program
from onnxtop.profiler.units import duration, percent

LABELS = ("Program", "First call")


def program_lines(program: Program) -> Iterator[tuple[str, str]]:
    text = ", ".join(program.tallies())
    if program.share_in_run is not None:
        text += f"; {percent(program.share_in_run)} of the time is inside the model"
    yield "Program", text
    if program.first_ms is not None:
        yield "First call", duration(program.first_ms)
