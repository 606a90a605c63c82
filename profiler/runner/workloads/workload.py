"""What the timed loop asks of the work that it measures."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from onnxtop.profiler.accuracy.outputs import Outputs
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.ort.runtime import OrtObject
from onnxtop.profiler.protocol.messages import ChangeLoad, Message
from onnxtop.profiler.runner.session.loaded_model import LoadedModel
from onnxtop.profiler.runner.session.outputs import as_arrays


@dataclass(frozen=True, eq=False)
class Phase:
    """One kind of step. Several may share a graph and its session."""

    name: str
    loaded: LoadedModel
    is_replayed: bool
    """Whether its steps are replays of a captured graph."""
    samples: int = 1
    """How many of its steps are rehearsed."""
    padded: tuple[str, ...] = ()
    """Operators whose tensors have more room than the step uses."""
    is_switched_to: bool = False
    """Its first run after another phase's may plan or search anew, and so stands for no other."""

    @cached_property
    def run_options(self) -> OrtObject:
        return None if self.is_replayed else self.loaded.without_capture()

    def run_again(self) -> None:
        """Run the staged step as a clean run would, untimed."""
        with self.loaded.explaining_failures():
            self.loaded.bound.release_outputs()
            self.loaded.bound.run(self.run_options)


@dataclass
class Steps:
    """The steps of one phase that were timed in a stretch."""

    durations_ns: "array[int]" = field(default_factory=lambda: array("q"))
    depths: "array[int]" = field(default_factory=lambda: array("q"))
    """How many tokens were cached before each, where steps differ in that."""


class Crowd(NamedTuple):
    """Several runs of one step at once, as under load."""

    size: int
    run: Callable[[], object]
    """Starts them together, and waits for all."""


class Workload(ABC):
    """Labelled steps, in rounds that repeat for ever.

    A step is *staged* when its phase's session is bound to its feed. Anyone may then run it, as
    often as they like, without changing what comes next.
    """

    phases: Sequence[Phase]
    """In order of execution."""
    rounds = 0
    """How many have been completed."""

    @property
    def graphs(self) -> list[LoadedModel]:
        """Those of its phases, each once."""
        return list(dict.fromkeys(phase.loaded for phase in self.phases))

    @abstractmethod
    def rehearse(self) -> Iterator[tuple[Phase, float]]:
        """Run in turn the steps that stand for all, with no capture.

        Each is still staged when its phase is yielded, with the seconds that it took.
        """

    def stage_rehearsed(self) -> Iterator[Phase]:
        """Stage those same steps in turn."""
        return (phase for phase, _ in self.rehearse())

    @abstractmethod
    def time_steps(
        self, seconds: float, rounds: int | None = None, until: Container[Phase] = ()
    ) -> dict[Phase, Steps]:
        """Take one step or more: for `seconds`, or to the end of that many `rounds`.

        It also stops where `stage_next` would offer one of the phases in `until`.
        """

    @abstractmethod
    def stage_next(self, wanted: Container[Phase]) -> Phase | None:
        """Stage the next step, if it is one that was rehearsed and its phase is wanted."""

    @property
    def is_between_rounds(self) -> bool:
        return True

    @property
    def is_traffic(self) -> bool:
        """Whether steps follow a schedule, and so go on between calls of `time_steps`."""
        return False

    def begin(self) -> None:
        """Drop what is left of the warm-up: the steps from here on count."""

    def change_load(self, change: ChangeLoad) -> None:
        """Go on under another load, or raise `InputError` and go on as before."""
        raise InputError("this run takes no load")

    def pause(self) -> None:
        """Leave the device idle until the next `time_steps`. Staging a step does so too."""

    def wind_up(self) -> None:
        """Start no more rounds than have fallen due."""

    def crowd(self, phase: Phase, run_s: float) -> Crowd | None:
        """As many runs of the staged step as are usually in flight, if that is several."""
        return None

    def outputs(self) -> Outputs | None:
        """Results that are the same on every sound card. None while there are none yet."""
        phase = self.stage_next(self.phases[:1])
        return as_arrays(phase.loaded.bound.outputs()) if phase else None

    def news(self) -> Message | None:
        """What the front process should know of the steps so far, besides their times."""
        return None
