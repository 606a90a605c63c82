"""The real agent, over cards that replay a ResNet-50 on an H100 with fresh noise in every figure.

Run as a module with FILE and HOST, it plays that host's cards from a JSON file, where each is
the keywords of a `Replayed`.
"""

import json
import random
import sys
import time
from collections import deque
from functools import cache, partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from onnxtop.profiler.accuracy.sketches import sketch_outputs
from onnxtop.profiler.frame import CpuUse, Frame, Status
from onnxtop.profiler.monitor.remote import agent
from onnxtop.profiler.monitor.remote.launchers import Launcher
from onnxtop.profiler.protocol.commands import Reset
from onnxtop.profiler.protocol.evidence import Sketched
from onnxtop.profiler.protocol.failures import unexplained
from tests.support import frames
from tests.support.project import ROOT

RUN_MS, BATCH = 11.0, 64

_TIMES = ("total_ms", "min_ms", "max_ms", "mean_ms", "median_ms", "p90_ms", "p95_ms", "p99_ms")


def launcher_template(folder, hosts, period_s=0.1):
    """What `--launcher` takes to play these hosts, each a list of cards.

    Their agents report each `period_s`, or with None as often as real ones.
    """
    (folder / "replay.json").write_text(json.dumps([hosts, period_s]))
    module = [sys.executable, "-m", "tests.support.hosts.replayed_agent"]
    return ["env", f"PYTHONPATH={ROOT}", *module, str(folder / "replay.json"), "{host}"]


def launchers(folder, hosts):
    *words, _ = launcher_template(folder, hosts)
    return [Launcher(host, (*words, host)) for host in hosts]


@cache
def _recording(slowdown):
    return frames.gpu_frame(RUN_MS * slowdown)


class Replayed:
    """Stands in for a Monitor. It compiles, or is wrong, while the file of that name exists."""

    gpus = None

    def __init__(
        self, settings, on_evidence, slowdown=1.0, output=1.0, compiling="", wrong="", crash=""
    ):
        self._settings, self._compiling, self._crash = settings, compiling, crash
        self._on_evidence, self._output, self._wrong = on_evidence, output, wrong
        self._whole = _recording(slowdown)
        self._since = time.monotonic()
        self._rates = deque(maxlen=300)
        self._joules = 0.0
        self._tell_outputs()

    def start(self):
        pass

    def stop(self):
        pass

    def send(self, command):
        if command == Reset():
            self._since = time.monotonic()

    def frame(self):
        self._tell_outputs()
        if self._crash:
            failure = unexplained("crashed")
            return Frame(status=Status("failed", failure=failure, log=(self._crash,)))
        if self._compiling and Path(self._compiling).exists():
            return frames.starting_frame()
        whole, noise = self._whole, partial(random.gauss, 1, 0.003)
        elapsed_s = time.monotonic() - self._since
        timing, sensors = whole.timing, whole.sensors
        times = {name: getattr(timing, name) * noise() for name in _TIMES}
        timing = replace(
            timing,
            **times,
            rate=BATCH * 1000 / times["total_ms"],
            drift=noise() - 1,
            cpu=CpuUse(noise(), noise() / 100, 0.0),
            completed=int(elapsed_s * 1000 / RUN_MS),
        )
        self._rates.append(timing.rate)
        watts = sensors.mean_power_w * noise()
        self._joules += watts
        latest = replace(
            sensors.latest, power_w=watts, energy_j=self._joules, temperature_c=71 * noise()
        )
        sensors = replace(
            sensors, latest=latest, mean_power_w=watts, energy_per_inference_j=watts / timing.rate
        )
        device = replace(whole.setup.device, ordinal=self._settings.device)
        return replace(
            whole,
            taken_at=time.time(),
            status=Status("running", stage_s=random.random() / 5, elapsed_s=elapsed_s),
            settings=self._settings,
            setup=replace(whole.setup, device=device),
            timing=timing,
            rate_history=tuple(self._rates),
            sensors=sensors,
        )

    def _tell_outputs(self):
        scale = 2.0 if self._wrong and Path(self._wrong).exists() else self._output
        self._on_evidence(Sketched(sketch_outputs({"logits": np.arange(1000.0) * scale})))


def main():
    hosts, period_s = json.loads(Path(sys.argv[1]).read_text())
    cards = hosts[sys.argv[2]]
    agent._FLEET_PERIOD_S = period_s or agent._FLEET_PERIOD_S

    def runs_on_every_card(settings, probe):
        return len(cards), [settings.changed(device=number) for number in range(len(cards))]

    def monitor(settings, on_evidence, evidence):
        return Replayed(settings, on_evidence, **cards[settings.device])

    agent.runs_on_every_card, agent.Monitor = runs_on_every_card, monitor
    agent.serve()


if __name__ == "__main__":
    main()
