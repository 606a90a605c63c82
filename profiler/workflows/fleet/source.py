"""A fleet as a source: a link to each host, a frame for each card, and the standing of each."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, get_args

from onnxtop.profiler.analysis.outliers import DEFAULT_THRESHOLD
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.monitor.remote.host import Card
from onnxtop.profiler.monitor.remote.launchers import Launcher
from onnxtop.profiler.monitor.remote.link import Link
from onnxtop.profiler.monitor.source import SOLE, Source
from onnxtop.profiler.protocol.commands import Command, Reset, Restart, RunCommand, WatchGpus
from onnxtop.profiler.protocol.messages import MeasureCeilings
from onnxtop.profiler.protocol.remote import Detail, RunEverywhere, Steer
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.text import require_utf8
from onnxtop.profiler.workflows.fleet.judging import Entrant, Judge, Standing

DEFAULT_SECONDS = 5.0
LONGEST_LAG_S = 900.0
"""For how long warm cards wait for one that is not."""

_TICK_S = 0.5
_JUDGED_TICK_S = 1.0  # as often as frames come
_LAUNCHES_IN_A_TICK = 5  # a jump host refuses more than ten logins at once
_LEASE_S = 4.0
_FRESH_S = 30.0
_LONGEST_WORDS = 300


class Standings(dict[str, Frame]):
    """The frames of one moment, those of cards in trouble first, and what was made of them."""

    def __init__(
        self, cards: Mapping[str, Standing], notes: Sequence[str] = (), *, is_final: bool = False
    ) -> None:
        ranked = sorted(cards, key=lambda name: cards[name].status in ("ok", "waiting"))
        super().__init__((name, cards[name].frame) for name in ranked)
        self.cards = cards
        """In the order of the hosts."""
        self.notes = notes
        self.is_final = is_final
        """Every card has its status, and every cause that can be found has been."""


@dataclass
class _Member:
    """A host's link, and the serial numbers of the orders that its frames must reflect."""

    link: Link
    started: int
    measured: int = 0
    detailed: dict[int, tuple[int, float]] = field(default_factory=dict)
    """For a card, the order for its whole frame, and when that frame will be too old."""


class _Seat(NamedTuple):
    member: _Member
    number: int
    card: Card
    serial: int
    """The card's, as it was before any frame of this moment was taken."""

    @property
    def frame(self) -> Frame:
        return self.member.link.host.frame(self.card, self.member.started)

    @property
    def whole(self) -> Frame | None:
        """The whole frame that was asked for, once it has come."""
        serial, until = self.member.detailed.get(self.number, (0, 0.0))
        is_fresh = self.card.whole_serial >= serial and time.monotonic() < until
        return self.card.whole if is_fresh else None

    def ask_for_whole(self) -> None:
        member, now = self.member, time.monotonic()
        if now >= member.detailed.get(self.number, (0, 0.0))[1]:
            member.detailed[self.number] = member.link.send(Detail(self.number)), now + _FRESH_S


class Fleet(Source):
    """Runs one model on every card of every host. They are judged after `seconds` together."""

    commands = tuple(command for command in get_args(RunCommand) if command is not WatchGpus)

    def __init__(
        self,
        launchers: Sequence[Launcher],
        settings: RunSettings,
        *,
        threshold: float = DEFAULT_THRESHOLD,
        baseline: Frame | None = None,
        seconds: float = DEFAULT_SECONDS,
    ) -> None:
        require_utf8(*settings.arguments())
        self._threshold, self._baseline, self._seconds = threshold, baseline, seconds
        self._members = [_new_member(Link(launcher), settings) for launcher in launchers]
        self._judge = Judge(threshold, baseline)
        self._is_measuring = False  # it is from when all are warm
        self._behind_since: dict[str, float] = {}
        self._seats: dict[str, _Seat] = {}
        self._leases: dict[str, float] = {}
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_stock, name="fleet", daemon=True)
        self._error: Exception | None = None
        self._standings = self._take_stock()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()
        links = [member.link for member in self._members]
        for link in links:
            link.close()
        for link in filter(Link.is_alive, links):
            link.join()

    def frames(self) -> Standings:
        if self._error:
            raise self._error
        return self._standings

    def frame(self, name: str = SOLE) -> Frame:
        """A card's frame. It is whole soon after it is first asked for, and while it still is."""
        if not (seat := self._seats.get(name)):
            return Frame()
        if (now := time.monotonic()) > self._leases.get(name, 0):
            self._leases[name] = now + _LEASE_S / 2
            seat.member.link.send(Detail(seat.number, _LEASE_S))
        return seat.frame

    def whole_frames(self) -> dict[str, Frame]:
        """Wait for a whole frame of each card that has figures. A lost one gives what is here."""
        seats = {name: seat for name, seat in self._seats.items() if seat.frame.timing}
        found: dict[str, Frame] = {}
        while lacking := seats.keys() - found.keys():
            for name in lacking:
                with self._lock:
                    seats[name].ask_for_whole()
                if whole := seats[name].whole:
                    found[name] = whole
                elif seats[name].member.link.host.failure:
                    found[name] = seats[name].frame
            time.sleep(_TICK_S / 5)
        return {name: found[name] for name in seats}

    def send(self, command: Command, name: str | None = None) -> None:
        if isinstance(command, MeasureCeilings):
            if seat := self._seats.get(name or ""):
                seat.member.link.send(Steer(command, seat.number))
            return
        with self._lock:
            if isinstance(command, Restart):
                self._members = [_restarted(member, command.settings) for member in self._members]
                self._behind_since = {}
            elif not isinstance(command, Reset):  # each measurement begins with one
                for member in self._members:
                    member.link.send(Steer(command))
            self._judge, self._is_measuring = Judge(self._threshold, self._baseline), False
            self._standings = self._take_stock()

    def _keep_stock(self) -> None:
        try:
            while not self._stopping.is_set():
                with self._lock:
                    waiting = [each.link for each in self._members if not each.link.ident]
                    for link in waiting[:_LAUNCHES_IN_A_TICK]:
                        link.start()
                    self._standings = self._take_stock()
                self._stopping.wait(_JUDGED_TICK_S if self._standings.is_final else _TICK_S)
        except Exception as error:  # a thread's traceback would land on the screen
            self._error = error

    def _take_stock(self) -> Standings:
        self._seats = seats = dict(pair for member in self._members for pair in _seats_of(member))
        cards = {name: _unjudged(seat) for name, seat in seats.items()}
        cards |= self._given_up(cards)
        running = {name: card for name, card in cards.items() if card.status == "waiting"}
        entrants = {n: Entrant(cards[n], seats[n].whole, seats[n].card.outputs) for n in running}
        judge = self._judge
        if not all(_is_warm(card.frame) for card in running.values()):
            self._is_measuring = False
        elif not self._is_measuring:
            self._begin_measurement()
        elif not all(self._is_measured(seats[name], card.frame) for name, card in running.items()):
            judge.watch_outputs(entrants)
        else:
            cards |= judge.judge(entrants)
            for name in judge.lacking:
                seats[name].ask_for_whole()
            return Standings(cards, judge.notes, is_final=not judge.lacking)
        for name in judge.wrong.keys() & running:
            cards[name] = replace(cards[name], status="wrong", cause=judge.wrong[name])
        return Standings(cards)

    def _given_up(self, cards: Mapping[str, Standing]) -> dict[str, Standing]:
        """The cards that have kept warm ones waiting for too long."""
        now = time.monotonic()
        waiting = [name for name, card in cards.items() if card.status == "waiting"]
        cold = [name for name in waiting if not _is_warm(cards[name].frame)]
        behind = cold if len(cold) < len(waiting) else ()
        self._behind_since = {name: self._behind_since.get(name, now) for name in behind}
        cause = f"not warm {LONGEST_LAG_S / 60:.0f} minutes after the others"
        return {
            name: replace(cards[name], status="failed", cause=cause)
            for name, since in self._behind_since.items()
            if now - since > LONGEST_LAG_S
        }

    def _begin_measurement(self) -> None:
        """Forget the runs that were made while neighbours still compiled."""
        self._is_measuring = True
        for member in self._members:
            member.measured, member.detailed = member.link.send(Steer(Reset())), {}

    def _is_measured(self, seat: _Seat, frame: Frame) -> bool:
        status = frame.status
        has_new_runs = status.stage_s < status.elapsed_s  # until then, the old figures stay
        is_after_reset = seat.serial >= seat.member.measured
        return is_after_reset and has_new_runs and status.elapsed_s >= self._seconds


def _new_member(link: Link, settings: RunSettings) -> _Member:
    return _Member(link, link.send(RunEverywhere(settings)))


def _restarted(member: _Member, settings: RunSettings) -> _Member:
    link = member.link
    return _new_member(Link(link.launcher) if link.host.failure else link, settings)


def _seats_of(member: _Member) -> Iterator[tuple[str, _Seat]]:
    host = member.link.host
    for number, card in enumerate(host.cards):
        name = f"{host.name}:{number}" if host.has_gpus else host.name
        yield name, _Seat(member, number, card, card.serial)


def _unjudged(seat: _Seat) -> Standing:
    host, frame = seat.member.link.host, seat.frame
    standing = Standing(host.name, seat.number if host.has_gpus or frame.setup else None, frame)
    if not (failure := frame.status.failure):
        return standing
    is_gone = host.is_unreachable if host.failure else host.is_silent
    cause = " ".join(failure.message.split())
    if failure.log_lines and frame.status.log:  # where a driver tells why it ended the runner
        cause += f"; it last wrote: {frame.status.log[-1][:_LONGEST_WORDS]}"
    return replace(standing, status="unreachable" if is_gone else "failed", cause=cause)


def _is_warm(frame: Frame) -> bool:
    return bool(frame.timing and frame.setup) and frame.status.state == "running"
