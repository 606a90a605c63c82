"""What a command supplies to have the runs of its source listed on a first page."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from onnxtop.profiler.frame import Frame
from onnxtop.tui.render.drawing import Line

Frames = Mapping[str, Frame]


@dataclass(frozen=True)
class Column:
    heading: str
    width: int
    cell: Callable[[str, Frame], Line | str]
    """Given a run's name and frame. It is called only for the rows in view."""
    is_text: bool = False
    """Text is set to the left, and shares the spare width. Figures are set to the right."""
    from_width: int = 0
    """The least width of a screen that has this column."""


class Overview(ABC):
    """The first page of a source with several runs. Each method is given all their frames."""

    title: str
    """Of the table."""
    when_empty = "Nothing is running yet."

    @abstractmethod
    def headline(self, frames: Frames) -> tuple[Line, Line]:
        """The two ends of the screen's top line: what is running, and in what state."""

    @abstractmethod
    def columns(self, frames: Frames) -> Sequence[Column]: ...

    @abstractmethod
    def summary(self, frames: Frames, selected: str, width: int) -> list[Line]:
        """The lines under the rows, of which one is selected."""

    def baseline(self, frames: Frames, opened: str) -> Frame | None:
        """What to pin beside an opened run, unless the user has pinned or unpinned something.

        It is asked again at each poll until it gives one.
        """
        return None
