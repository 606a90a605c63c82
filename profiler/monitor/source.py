"""A source: whatever gives the screen its frames, and takes its commands."""

from collections.abc import Callable, Sequence
from typing import Protocol

from onnxtop.profiler.frame import Frame, Poll, Profile
from onnxtop.profiler.settings import RunSettings


class Source(Protocol):
    """A run that can be watched and steered.

    Any thread may call any method, and only `stop` waits.
    """

    def start(self) -> None: ...

    def stop(self) -> None:
        """End the run, free the device and remove the runner's files."""

    def restart(self, settings: RunSettings | None = None) -> None:
        """Begin again in a new runner, with the same settings or with others."""

    def frame(self) -> Frame:
        """The run as it is now."""

    def profile(self) -> Profile | None:
        """The newest kernel times. Unlike a frame, it costs nothing to ask for."""

    def reset(self) -> None:
        """Forget the statistics, and go on."""

    def measure_ceilings(self) -> None:
        """Pause the model to measure the device. The result arrives in a later frame."""

    def watch_gpus(self, deliver: Callable[[Sequence[Poll]], None]) -> Callable[[], None]:
        """Have another thread deliver polls of all the node's GPUs. Returns what stops that."""
