"""What the selected operator consists of, in the lines that a short table leaves empty."""

from collections.abc import Sequence

from onnxtop.tui.panes.kernels.columns import Column, Columns
from onnxtop.tui.render.drawing import Line, section
from onnxtop.tui.state.rows import Query, Row, Rows

LEAST_LINES = 10
"""How many lines the table must leave empty for parts to show."""
NAME_WIDTH = 36
"""The width that the name column should have while parts show.

Their names are longer than those of operators.
"""


class Parts:
    """An operator's kernels or, where none are known, its nodes. They share the table's columns."""

    def __init__(self, row: Row, source: Rows, baseline: Rows | None, full_bar_ms: float) -> None:
        self.row = row
        has_nodes = any(each.node for each in row.instructions)
        has_kernels = has_nodes and bool(row.group.kernels)
        self._noun = "Kernels" if has_kernels else "Nodes" if has_nodes else "Instructions"
        self._columns = Columns(
            source.of_operator(row.key),
            baseline.of_operator(row.key) if baseline else None,
            Query("kernel" if has_kernels else "node"),
            full_bar_ms,
        )

    def draw(self, layout: Sequence[Column], width: int, height: int) -> list[Line]:
        rows = self._columns.rows
        if all(part.name == self.row.name for part in rows):
            return []
        heading = section(f"{self._noun} of {self.row.name}", width)
        shown = rows[: height - len(heading)]
        lines = [[("  ", "text"), *line] for line in self._columns.lines(shown, layout)]
        if len(shown) < len(rows):
            lines[-1] = [(f"  and {len(rows) - len(shown) + 1:,} more", "muted")]
        return heading + lines
