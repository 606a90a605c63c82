"""A source: whatever gives the screen its frames, and takes its commands."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Self

from onnxtop.profiler.frame import Frame, Poll, Profile
from onnxtop.profiler.protocol.commands import Command

SOLE = ""
"""The name of the frame of a source that has only one."""


class Source(ABC):
    """Runs that can be watched and steered, each under a name.

    Any thread may call any method, and only `stop` waits.
    """

    commands: Collection[type[Command]] = ()
    """Those that it takes. The screen hides the keys of the others."""
    gpus: Sequence[Poll] | None = None
    """The node's GPUs, once `WatchGpus` has had them polled."""

    @property
    def is_cut_off(self) -> bool:
        """Whether the link to its host is lost."""
        return False

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None:
        """End the runs, free the devices and remove the runners' files."""

    @abstractmethod
    def frames(self) -> Mapping[str, Frame]:
        """Every run as it is now, in the order to show them. Names may come and go.

        It is cheap enough for each second, so these frames may lack kernels, samples or findings.
        """

    def frame(self, name: str = SOLE) -> Frame:
        """One run, with all that is known of it. It is empty if there is none of that name."""
        return self.frames().get(name, Frame())

    def profile(self, name: str = SOLE) -> Profile | None:
        """A run's newest kernel times. The screen asks often, so it should cost little."""
        return self.frame(name).profile

    @abstractmethod
    def send(self, command: Command, name: str | None = None) -> None:
        """Carry out one of `commands`. `name` is the run that the user is looking at, if any."""

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
