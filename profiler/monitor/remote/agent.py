"""The far side of a link: it runs what stdin orders, and reports on stdout.

It leaves, and frees the devices, when stdin ends or falls silent.
"""

import contextlib
import math
import os
import queue
import select
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from onnxtop.profiler.accuracy.verdict import Sketches
from onnxtop.profiler.errors import EXIT_RUN_FAILED, OnnxtopError
from onnxtop.profiler.frame import Failure, Frame, Poll
from onnxtop.profiler.monitor import jobs
from onnxtop.profiler.monitor.monitor import Monitor
from onnxtop.profiler.monitor.remote.discovery import runs_on_every_card
from onnxtop.profiler.monitor.remote.updates import brief, update_of
from onnxtop.profiler.protocol import failures
from onnxtop.profiler.protocol.evidence import Evidence, Sketched
from onnxtop.profiler.protocol.lines import (
    GREETING,
    Decoder,
    Encoder,
    LineReader,
    ProtocolError,
    marked,
)
from onnxtop.profiler.protocol.remote import (
    BEAT_S,
    SILENCE_S,
    Beat,
    Cards,
    Computed,
    Detail,
    Ended,
    Gpus,
    Order,
    Report,
    Run,
    RunEverywhere,
    Steer,
    Working,
)
from onnxtop.profiler.protocol.verdicts import Verified, Verify
from onnxtop.profiler.settings import RunSettings

_PERIOD_S, _FLEET_PERIOD_S = 0.5, 1.0
_READ_BYTES = 1 << 16
_LAST_WORD_S = 1.0


def serve() -> NoReturn:
    """Be an agent until the front process has gone."""
    voice = _Voice(os.dup(sys.stdout.fileno()))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints is not a report
    agent = _Agent(voice.say)
    _in_thread(voice.keep_beating)
    _in_thread(agent.work)
    # This thread never writes, so a link that takes no more cannot keep the devices busy.
    try:
        for order in _orders():
            agent.orders.put(order)
    except TimeoutError:
        voice.take_leave(f"it heard nothing from here for {SILENCE_S:.0f} s")
    except ProtocolError as error:
        voice.take_leave(f"its onnxtop is unlike this one ({error}): install the same there")
    agent.stop()
    os._exit(0)


def _orders() -> Iterator[Order]:
    """Those on stdin, up to its end. Raises `TimeoutError` when it has fallen silent."""
    stdin, reader, decoder = sys.stdin.fileno(), LineReader(), Decoder[Order](Order)
    while select.select([stdin], [], [], SILENCE_S)[0]:
        if not (data := os.read(stdin, _READ_BYTES)):
            return
        orders = (decoder.take(line) for line in reader.feed(data) if line.kind)
        yield from (order for order in orders if order and order.action != Beat())
    raise TimeoutError


def _in_thread(job: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=job, daemon=True)
    thread.start()
    return thread


class _Voice:
    """The stream of reports. Writing waits for the link, so a slow one gets fewer frames."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, True)
        self._stream = os.fdopen(descriptor, "wb")
        self._encoder = Encoder()
        self._lock = threading.Lock()
        self._write(marked("hello", GREETING))

    def say(self, report: Report) -> None:
        with self._lock:
            self._write(self._encoder.lines(report))

    def take_leave(self, cause: str) -> None:
        """Say why the agent ends, unless the link will not take it."""
        _in_thread(lambda: self.say(Ended(Failure(cause, EXIT_RUN_FAILED)))).join(_LAST_WORD_S)

    def keep_beating(self) -> None:
        while True:
            time.sleep(BEAT_S)
            self.say(Beat())

    def _write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # stdin tells of a link that has gone
            self._stream.write(data)
            self._stream.flush()


class _Card:
    """One device's run, and what has been said of it."""

    def __init__(self, number: int, run: Run | RunEverywhere, settings: RunSettings) -> None:
        self._number = number
        self._sent = Frame()
        self._first_outputs: Sketches | None = None
        self._outputs: Computed | None = None
        self._sent_outputs: Computed | None = None
        self._whole_until: float | None = None
        if isinstance(run, Run):
            self.monitor, self._whole_until = Monitor(settings, run.plan), math.inf
        else:
            self.monitor = Monitor(settings, on_evidence=self._take_outputs, evidence="outputs")

    def stay_whole(self, seconds: float) -> None:
        self._whole_until = max(self._whole_until or 0, time.monotonic() + seconds)

    def reports(self, serial: int) -> Iterator[Report]:
        frame, is_whole = self.monitor.frame(), self._whole_until is not None
        if self._outputs and self._outputs != self._sent_outputs:
            self._sent_outputs = self._outputs
            yield self._sent_outputs
        before, self._sent = self._sent, frame if is_whole else brief(frame)
        if self._whole_until is not None and self._whole_until <= time.monotonic():
            self._whole_until = None
        yield update_of(self._number, self._sent, before, serial, is_whole)

    def _take_outputs(self, evidence: Evidence) -> None:
        if not isinstance(evidence, Sketched):
            return
        if self._first_outputs is None:  # it takes two to tell that an output is random
            self._first_outputs = evidence.sketches
        else:
            self._outputs = Computed(self._number, self._first_outputs, evidence.sketches)


class _Agent:
    """Carries out orders, one after another, and reports on its cards in between."""

    def __init__(self, say: Callable[[Report], None]) -> None:
        self.orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
        self._say = say
        self._serial = 0
        self._cards: list[_Card] = []
        self._period_s = _PERIOD_S
        self._gpus: Sequence[Poll] | None = None

    def work(self) -> None:
        try:
            while True:
                with contextlib.suppress(queue.Empty):
                    self._carry_out(self.orders.get(timeout=self._period_s))
                    while True:
                        self._carry_out(self.orders.get_nowait())
                self._report()
        except OnnxtopError as error:
            self._say(Ended(Failure(str(error), error.exit_status)))
        except Exception as error:
            self._say(Ended(failures.internal(error)[0]))

    def stop(self) -> None:
        for thread in [_in_thread(card.monitor.stop) for card in self._cards]:
            thread.join()

    def _carry_out(self, order: Order) -> None:
        match action := order.action:
            case Run():
                self._start(action, [action.settings])
            case RunEverywhere():
                self.stop()
                gpus, runs = runs_on_every_card(action.settings, jobs.probe)
                self._say(Cards(gpus))
                self._start(action, runs)
                self._period_s = _FLEET_PERIOD_S
            case Detail() if action.card < len(self._cards):
                self._cards[action.card].stay_whole(action.seconds)
            case Steer():
                for number, card in enumerate(self._cards):
                    if action.card in (None, number):
                        card.monitor.send(action.command)
            case Verify():
                self._say(Verified(jobs.verify(action, lambda stage: self._say(Working(stage)))))
        self._serial = order.serial

    def _start(self, run: Run | RunEverywhere, runs: Sequence[RunSettings]) -> None:
        self._cards = [_Card(number, run, settings) for number, settings in enumerate(runs)]
        for card in self._cards:
            card.monitor.start()

    def _report(self) -> None:
        for card in self._cards:
            for report in card.reports(self._serial):
                self._say(report)
            if (gpus := card.monitor.gpus) is not self._gpus and gpus is not None:
                self._gpus = gpus
                self._say(Gpus(tuple(gpus)))
