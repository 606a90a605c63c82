"""One-off jobs, each done by a fresh runner."""

from collections.abc import Callable, Iterator

import msgspec

from onnxtop.profiler.accuracy.verdict import Verdict
from onnxtop.profiler.errors import RunError
from onnxtop.profiler.monitor.runner_process import RunnerProcess
from onnxtop.profiler.monitor.scheduling import Pulse
from onnxtop.profiler.protocol import failures
from onnxtop.profiler.protocol.messages import (
    Failed,
    Finished,
    InStage,
    Loaded,
    Message,
    Notice,
    Probe,
    ProbeProviders,
)
from onnxtop.profiler.protocol.verdicts import NoReference, Verified, Verify
from onnxtop.profiler.stages import Stage, stage_text

_POLL_S = 0.2
_LONGEST_STANDSTILL_S = 60.0


class NoReferenceError(RunError):
    """The model runs on the chosen provider, but the reference does not on the CPU."""


def verify(request: Verify, on_stage: Callable[[str], None]) -> Verdict:
    """Judge a model's outputs.

    `on_stage` is called several times a second. An exception that it raises stops the runner.
    """
    stage = str(Stage.STARTING)
    notes: tuple[str, ...] = ()
    with RunnerProcess(request) as runner:
        for message in _answers(runner):
            match message:
                case InStage():
                    stage = stage_text(message.stage, message.percent)
                case Loaded():
                    notes = message.setup.notes
                case Notice() if message.text not in notes:
                    notes += (message.text,)
                case NoReference():
                    raise NoReferenceError(f"the reference run on the CPU failed: {message.cause}")
                case Verified(verdict):
                    return msgspec.structs.replace(verdict, notes=notes + verdict.notes)
            on_stage(stage)
    raise AssertionError("a runner that finishes has given its verdict")


def probe() -> Probe:
    """Find which providers load on this machine."""
    with RunnerProcess(ProbeProviders()) as runner:
        return next(message for message in _answers(runner) if isinstance(message, Probe))


def _answers(runner: RunnerProcess) -> Iterator[Message | None]:
    """The runner's messages up to its last, and None for each spell of silence."""
    pulse = Pulse(runner.pid)
    while True:
        try:
            messages = runner.receive(_POLL_S)
        except EOFError:
            runner.stop()
            raise failures.unexplained(runner.cause_of_death()).as_error(runner.log) from None
        if not messages:
            pulse.check(_POLL_S)
            if pulse.still_s > _LONGEST_STANDSTILL_S:
                cause = f"has not answered for {pulse.still_s:.0f} s"
                raise failures.unexplained(cause).as_error(runner.log)
            yield None
        for message in messages:
            if isinstance(message, Finished):
                return
            if isinstance(message, Failed):
                raise message.failure.as_error(runner.log)
            yield message
