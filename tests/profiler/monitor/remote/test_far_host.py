"""What the front process makes of an agent's reports."""

import math

import pytest
from msgspec.structs import replace

from onnxtop.profiler.accuracy.verdict import Verdict
from onnxtop.profiler.frame import Failure, Frame, Poll, Reading, Span, Status
from onnxtop.profiler.monitor.remote.host import Host
from onnxtop.profiler.monitor.remote.launchers import Launcher
from onnxtop.profiler.monitor.remote.updates import update_of
from onnxtop.profiler.protocol.lines import GREETING, Encoder, LineReader, marked
from onnxtop.profiler.protocol.remote import Beat, Gpus, Update
from onnxtop.profiler.protocol.verdicts import Verified
from tests.support import frames, generation_frames

GOOD = frames.gpu_frame()


class Far:
    """An agent that says what the test has it say."""

    def __init__(self):
        self.host, self._encoder, self._sent = Host(Launcher("n1", ())), Encoder(), Frame()
        self._write(marked("hello", GREETING))

    @property
    def frame(self):
        return self.host.frame(self.host.cards[0])

    def show(self, frame, serial=1):
        before, self._sent = self._sent, frame
        return self.say(update_of(0, frame, before, serial))

    def say(self, report):
        return self._write(self._encoder.lines(report))

    def _write(self, data):
        for line in LineReader().feed(data):
            self.host.take(line)
        return len(data)


def test_each_frame_arrives_as_it_was_sent():
    far, generating = Far(), generation_frames.generation_frame()
    shorter = replace(generating, phases=generating.phases[1:])
    for frame in (GOOD, GOOD, generating, generating, shorter, generating, Frame(), GOOD):
        far.show(frame)
        assert far.frame == frame


def test_what_has_not_changed_is_not_sent_again():
    far = Far()
    whole, profile = far.show(GOOD), far.frame.profile
    assert far.show(replace(GOOD, timing=replace(GOOD.timing, rate=1.0))) < whole / 10
    assert far.frame.profile is profile


@pytest.mark.parametrize(
    "frame",
    [
        replace(GOOD, timing=replace(GOOD.timing, rate=math.nan)),
        replace(GOOD, timing=replace(GOOD.timing, total_ms=0.0)),
        replace(GOOD, rate_history=(math.inf,)),
        replace(GOOD, taken_at=1e20),
        replace(GOOD, batch="many"),
        replace(GOOD, profile=replace(GOOD.profile, timeline=(Span(0, 1, "kernel", 10**6),))),
    ],
)
def test_a_frame_that_no_run_gives_ends_the_link_and_the_last_good_one_stays(frame):
    far = Far()
    far.show(GOOD)
    far.show(frame)
    assert "sent what no onnxtop sends" in far.frame.status.failure.message
    assert replace(far.frame, status=GOOD.status) == GOOD


@pytest.mark.parametrize(("card", "kept"), [(1, ((),)), (0, ()), (0, (("__class__",),))])
def test_an_update_must_fit_what_is_there(card, kept):
    far = Far()
    far.say(Update(card, GOOD, kept, 1))
    assert "sent what no onnxtop sends" in far.frame.status.failure.message


def test_a_verdict_must_have_outputs():
    far = Far()
    far.say(Verified(Verdict("passed", "", "cpu", "fp32", 0.1, outputs=())))
    assert far.host.verdict is None
    assert "sent what no onnxtop sends" in far.host.failure.message


def test_the_readings_of_its_gpus_are_checked_too():
    far, sound = Far(), (Poll(GOOD.setup.device, "nvml", GOOD.sensors.latest),)
    far.say(Gpus(sound))
    far.say(Gpus((Poll(GOOD.setup.device, "nvml", Reading(busy_percent=math.nan)),)))
    assert far.host.gpus == sound
    assert "sent what no onnxtop sends" in far.host.failure.message


@pytest.mark.parametrize(
    ("program", "status", "farewell", "is_unreachable"),
    [
        ("ssh", 255, "Connection closed by 192.0.2.1 port 22", True),
        ("ssh", 1, "", False),
        ("srun", 1, "srun: error: n1: task 0: Exited with exit code 1", True),
        ("kubectl", 1, "command terminated with exit code 1", True),
    ],
)
def test_a_launchers_farewell_does_not_hide_the_cause(program, status, farewell, is_unreachable):
    host = Host(Launcher("n1", (program,)))
    for line in ("Welcome", "You have no job here.", farewell):
        host.take_words(line)
    host.end(status)
    assert host.failure.message == f"You have no job here. {farewell}".strip()
    assert host.is_unreachable is is_unreachable


def test_a_failure_cannot_claim_success():
    far = Far()
    far.show(Frame(status=Status("failed", failure=Failure("all is well", 0))))
    assert far.frame.status.failure.exit_status == 3


def test_a_frame_from_before_an_order_is_not_shown_after_it():
    far = Far()
    far.show(GOOD, serial=1)
    assert far.host.frame(far.host.cards[0], since=2).timing is None
    far.show(GOOD, serial=2)
    assert far.host.frame(far.host.cards[0], since=2) == GOOD


def test_silence_is_a_stall_and_then_a_loss():
    far = Far()
    far.show(GOOD)
    far.host.pass_time(19)
    assert far.frame.status.state == "stalled"
    far.say(Beat())
    far.host.pass_time(2)
    assert far.frame == GOOD
    far.host.pass_time(19)
    far.say(Beat())
    assert (far.frame.status.state, far.frame.timing) == ("failed", GOOD.timing)


def test_a_host_that_never_answers_is_given_up():
    host = Host(Launcher("n1", ()))
    host.take_words("waiting for the jump host")
    host.pass_time(29)
    assert host.failure is None
    host.pass_time(2)
    assert host.failure.message == "no answer in 30 s (waiting for the jump host)"
