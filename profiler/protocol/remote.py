"""What the front process and an agent on another host say to each other.

Any change here, or in what these messages hold, needs a new `PROTOCOL` or a new release.
"""

from typing import Annotated

import msgspec

from onnxtop.profiler.accuracy.verdict import Sketches
from onnxtop.profiler.frame import Failure, Frame, Poll
from onnxtop.profiler.protocol.commands import Command
from onnxtop.profiler.protocol.messages import Plan
from onnxtop.profiler.protocol.verdicts import Verified, Verify
from onnxtop.profiler.settings import RunSettings

BEAT_S = 2.0
"""Each side says something at least this often."""
SILENCE_S = 20.0
"""After this long with no word, each side takes the other to be gone."""
MAX_CARDS = 128
"""Of one host."""

_Card = Annotated[int, msgspec.Meta(ge=0, lt=MAX_CARDS)]


class Beat(msgspec.Struct, frozen=True, tag=True):
    """The sender is still there."""


class Run(msgspec.Struct, frozen=True, tag=True):
    """Run a model on the device that the settings name, and send whole frames."""

    settings: RunSettings
    plan: Plan | None = None


class RunEverywhere(msgspec.Struct, frozen=True, tag=True):
    """Run a model on each GPU, in place of what ran, and send brief frames."""

    settings: RunSettings


class Detail(msgspec.Struct, frozen=True, tag=True):
    """Send a card's whole frame now, and go on so for some time."""

    card: int
    seconds: float = 0.0


class Steer(msgspec.Struct, frozen=True, tag=True):
    """Carry out a command for one card, or for all."""

    command: Command
    card: int | None = None


Action = Beat | Run | RunEverywhere | Detail | Steer | Verify


class Order(msgspec.Struct, frozen=True):
    """All that the front process sends."""

    action: Action
    serial: int = 0


class Cards(msgspec.Struct, frozen=True, tag=True):
    """What `RunEverywhere` has found. Their numbers are those that `--device` takes."""

    gpus: Annotated[int, msgspec.Meta(ge=0, le=MAX_CARDS)]
    """With none, there is one run all the same: on the CPU, or to tell why no GPU works."""


class Update(msgspec.Struct, frozen=True, tag=True):
    """A card's newest frame."""

    card: _Card
    frame: Frame
    kept: tuple[tuple[str, ...], ...]
    """The fields that are left out, being as before: the frame's, and then each phase's."""
    serial: int
    """That of the last order that had been carried out."""
    is_whole: bool = True


class Computed(msgspec.Struct, frozen=True, tag=True):
    """A card's outputs: at first, and at the latest look. It is sent when they change."""

    card: _Card
    first: Sketches
    latest: Sketches


class Gpus(msgspec.Struct, frozen=True, tag=True):
    """The answer to `WatchGpus`, each second."""

    polls: Annotated[tuple[Poll, ...], msgspec.Meta(max_length=MAX_CARDS)]


class Working(msgspec.Struct, frozen=True, tag=True):
    """The stage that a job with no frames has reached."""

    stage: str


class Ended(msgspec.Struct, frozen=True, tag=True):
    """The agent cannot do what was ordered, and leaves."""

    failure: Failure


Report = Beat | Cards | Update | Computed | Gpus | Working | Verified | Ended
