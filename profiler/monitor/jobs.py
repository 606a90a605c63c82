"""One-off jobs, each done by a fresh runner."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onnxtop.profiler.frame import Setup
from onnxtop.profiler.monitor.runner_process import RunnerProcess
from onnxtop.profiler.protocol import failures
from onnxtop.profiler.protocol.evaluation import Evaluate, Output
from onnxtop.profiler.protocol.messages import (
    Failed,
    Finished,
    InStage,
    Loaded,
    Message,
    Probe,
    ProbeProviders,
)
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.stages import Stage, stage_text

_POLL_S = 0.2


@dataclass(frozen=True)
class Evaluation:
    """The results of one run of a model."""

    setup: Setup
    outputs: dict[str, NDArray[Any]]
    """Items of sequences and maps are named `output[0]`. Types that numpy lacks are float32."""


def evaluate(
    settings: RunSettings, *, optimise: bool = True, on_stage: Callable[[str], None] | None = None
) -> Evaluation:
    """Run the model for its outputs. `on_stage` is called several times a second."""
    setup, stage, outputs = None, str(Stage.STARTING), {}
    with RunnerProcess(Evaluate(settings, optimise)) as runner:
        for message in _answers(runner):
            match message:
                case InStage():
                    stage = stage_text(message.stage, message.percent)
                case Loaded():
                    setup = message.setup
                case Output():
                    outputs[message.name] = np.load(io.BytesIO(message.npy))
            if on_stage:
                on_stage(stage)
    assert setup
    return Evaluation(setup, outputs)


def probe() -> Probe:
    """Find which providers load on this machine."""
    with RunnerProcess(ProbeProviders()) as runner:
        return next(message for message in _answers(runner) if isinstance(message, Probe))


def _answers(runner: RunnerProcess) -> Iterator[Message | None]:
    """The runner's messages up to its last, and None for each spell of silence."""
    while True:
        try:
            messages = runner.receive(_POLL_S)
        except EOFError:
            runner.stop()
            raise failures.unexplained(runner.cause_of_death()).as_error(runner.log) from None
        if not messages:
            yield None
        for message in messages:
            if isinstance(message, Finished):
                return
            if isinstance(message, Failed):
                raise message.failure.as_error(runner.log)
            yield message
