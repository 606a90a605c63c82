"""What a provider that hides its nodes can still tell, from the programs that it saved."""

from collections.abc import Sequence
from typing import Protocol

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.frame import Node


class MismatchError(Exception):
    """A run did not launch what the programs list. The message gives the first difference."""


class SavedProgram(Protocol):
    """One file that a compiler saved."""

    def listing(self) -> Sequence[str]:
        """Its lines, in the compiler's own words."""

    def disagreement(self, activities: Sequence[Activity]) -> str | None:
        """The first difference between it and one traced run, or None if they agree."""


class CompiledModel(Protocol):
    """The instructions that a model was compiled to."""

    def owners(self, activities: Sequence[Activity]) -> Sequence[Node | None]:
        """For each activity of one run, its instruction, or None for the provider's own copies.

        Raises `MismatchError` for a run that is incomplete, or is of other programs.
        """
