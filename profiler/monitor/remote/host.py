"""One agent as the front process knows it: what it has reported, and whether it is still there."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from onnxtop.profiler.accuracy.verdict import Sketches, Verdict
from onnxtop.profiler.errors import EXIT_BAD_INPUT, EXIT_RUN_FAILED
from onnxtop.profiler.formats.snapshot.reading import frame_problem
from onnxtop.profiler.frame import Failure, Frame, Poll, Sensors, Status
from onnxtop.profiler.monitor.remote import launchers
from onnxtop.profiler.monitor.remote.launchers import Launcher, Loss
from onnxtop.profiler.monitor.remote.updates import updated
from onnxtop.profiler.protocol.lines import GREETING, Decoder, Line, ProtocolError
from onnxtop.profiler.protocol.remote import (
    BEAT_S,
    SILENCE_S,
    Cards,
    Computed,
    Ended,
    Gpus,
    Report,
    Update,
    Working,
)
from onnxtop.profiler.protocol.verdicts import Verified

GREETING_S = 30.0

_STALL_S = 3 * BEAT_S
_MOST_NOISE = 1 << 20
_LONGEST_CAUSE, _LONGEST_MESSAGE = 300, 4000
# What ssh, srun and kubectl add after the line that has the cause.
_FAREWELL = re.compile(r"^Connection (closed by|to \S+ closed)|with exit code \d+$")


@dataclass
class Card:
    """What has been heard of one device's run."""

    frame: Frame = field(default_factory=Frame)
    serial: int = 0
    """That of the last order which the frame reflects."""
    whole: Frame | None = None
    """The last frame that was not brief."""
    whole_serial: int = 0
    outputs: tuple[Sketches, Sketches] | None = None


class Host:
    """The link's thread feeds it, and any may read it."""

    def __init__(self, launcher: Launcher) -> None:
        self.name = launcher.host
        self.cards: Sequence[Card] = [Card()]
        self.has_gpus = False
        self.has_greeted = False
        self.failure: Failure | None = None
        """Why nothing more will come."""
        self.is_unreachable = False
        self.stage = "connecting"
        """What it is doing, while it has no frame."""
        self.verdict: Verdict | None = None
        self.gpus: Sequence[Poll] | None = None
        self._launcher = launcher
        self._decoder = Decoder[Report](Report)
        self._silence_s = self._waited_s = 0.0
        self._noise = 0
        self._last_words = ""

    @property
    def is_silent(self) -> bool:
        return self.has_greeted and self._silence_s > _STALL_S

    def frame(self, card: Card, since: int = 0) -> Frame:
        """A card's frame if it reflects the order `since`, in the state that the link leaves it."""
        frame = card.frame
        if card.serial < since or not card.serial:
            frame = Frame(status=Status(stage=self.stage, stage_s=self._waited_s))
        if frame.status.state in ("finished", "failed"):
            return frame
        if self.failure:
            status = replace(frame.status, state="failed", failure=self.failure)
        elif self.is_silent:
            silence = Failure(f"no answer for {self._silence_s:.0f} s", EXIT_RUN_FAILED)
            status = replace(frame.status, state="stalled", failure=silence)
        else:
            return frame
        return replace(frame, status=status)

    def take(self, line: Line) -> None:
        """Take a line of the agent's stdout."""
        if self.failure:
            return
        try:
            if line.kind == "hello":
                self._take_greeting(line.rest)
            elif line.kind in ("part", "end") and self.has_greeted:
                self._silence_s, self._noise = 0.0, 0
                if report := self._decoder.take(line):
                    self._apply(report)
        except ProtocolError as error:
            self.lose(Loss(f"it sent what no onnxtop sends: {error}", is_unreachable=False))

    def take_words(self, text: str) -> None:
        """Take a line that is not the agent's. The last may tell why there is none."""
        if (text := text.strip()) and self._last_words and _FAREWELL.search(text):
            text = f"{self._last_words.rstrip('.')}. {text}"
        self._last_words = text[:_LONGEST_CAUSE] or self._last_words

    def count_bytes(self, count: int) -> None:
        """Note what has arrived, so that a command which prints for ever is given up."""
        self._noise += count
        if self._noise > _MOST_NOISE:
            self.lose(launchers.NO_AGENT)

    def pass_time(self, seconds: float) -> None:
        self._silence_s += seconds
        self._waited_s += seconds
        if self.has_greeted and self._silence_s > SILENCE_S:
            self.lose(Loss(f"the link is lost: no answer for {SILENCE_S:.0f} s"))
        elif not self.has_greeted and self._silence_s > GREETING_S:
            self.lose(Loss(f"no answer in {GREETING_S:.0f} s{self._aside}"))

    def end(self, status: int) -> None:
        """Note that the command has exited."""
        if self.has_greeted:
            self.lose(Loss(f"the link is lost: it ended with status {status}{self._aside}"))
        else:
            self.lose(launchers.failure_to_start(self._launcher, status, self._last_words))

    def lose(self, loss: Loss) -> None:
        if not self.failure:
            self.is_unreachable = loss.is_unreachable
            self.failure = Failure(loss.cause, EXIT_RUN_FAILED)

    @property
    def _aside(self) -> str:
        return f" ({self._last_words})" if self._last_words else ""

    def _take_greeting(self, greeting: str) -> None:
        if greeting != GREETING:
            protocol, _, release = greeting[:40].partition(" ")
            self.lose(launchers.unlike_release(f"{release} (protocol {protocol})"))
            return
        self.has_greeted, self.stage = True, "starting"
        self._silence_s, self._last_words = 0.0, ""

    def _apply(self, report: Report) -> None:
        match report:
            case Cards():
                self.has_gpus = report.gpus > 0
                self.cards = [Card() for _ in range(report.gpus or 1)]
            case Update():
                _update(self._card(report.card), report)
            case Computed():
                self._card(report.card).outputs = report.first, report.latest
            case Gpus():
                self.gpus = _checked_polls(report.polls)
            case Working():
                self.stage = report.stage[:_LONGEST_CAUSE]
            case Verified():
                self.verdict = _checked(report.verdict)
            case Ended():
                self.failure = _failed(report.failure)

    def _card(self, number: int) -> Card:
        if number >= len(self.cards):
            raise ProtocolError("news of a card that it does not have")
        return self.cards[number]


def _update(card: Card, update: Update) -> None:
    frame = updated(card.frame, update)
    if failure := frame.status.failure:
        frame = replace(frame, status=replace(frame.status, failure=_failed(failure)))
    card.frame, card.serial = frame, update.serial
    if update.is_whole:
        card.whole, card.whole_serial = frame, update.serial


def _checked(verdict: Verdict) -> Verdict:
    if not (verdict.outputs and all(math.isfinite(each.sqnr_db or 0) for each in verdict.layers)):
        raise ProtocolError("a verdict with no outputs, or with a layer that has no number")
    return verdict


def _checked_polls(polls: Sequence[Poll]) -> Sequence[Poll]:
    for poll in polls:
        if problem := frame_problem(Frame(sensors=Sensors(poll.source, poll.reading))):
            raise ProtocolError(problem)
    return polls


def _failed(failure: Failure) -> Failure:
    """The failure with a status that means one, whatever the other side has said."""
    status = EXIT_BAD_INPUT if failure.exit_status == EXIT_BAD_INPUT else EXIT_RUN_FAILED
    return replace(failure, message=failure.message[:_LONGEST_MESSAGE], exit_status=status)
