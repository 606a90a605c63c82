"""Plain tables for batch commands."""

from collections.abc import Sequence

from onnxtop.profiler.text import printable


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Each row as a line: a name on the left, then figures to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([name.ljust(first), *map(str.rjust, rest, others)]) for name, *rest in cells]
