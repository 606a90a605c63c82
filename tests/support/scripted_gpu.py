"""A scripted GPU and clock for the tuner. Run times are in the proportions seen on an H100."""

import random
from types import SimpleNamespace

import numpy as np
from msgspec.structs import replace

from onnxtop.profiler.accuracy.verdict import OutputCheck, Verdict
from onnxtop.profiler.errors import RunError
from onnxtop.profiler.frame import Load, Status
from onnxtop.profiler.monitor.run_window import RunWindow
from onnxtop.profiler.protocol.messages import Runs
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.workflows import rounds
from onnxtop.profiler.workflows.tune import tuner
from tests.support import frames

SETTINGS = RunSettings(model="model.onnx")


def resnet_1(on):
    fused = 0.82 if "bias" in on else 1
    if "graph" in on:
        return 0.91 * (0.85 if "nhwc" in on else 1) * (0.74 if "fp16" in on else 1) * fused
    return 1.36 * (0.95 if "nhwc" in on else 1) * (1.09 if "fp16" in on else 1) * fused


def resnet_64(on):
    plain = {(0, 0): 11.11, (1, 0): 9.48, (0, 1): 7.89, (1, 1): 6.39}["nhwc" in on, "fp16" in on]
    return plain * (0.72 if "bias" in on else 1) - 0.42 * ("graph" in on)


def bert_1(on):
    if "graph" in on and "fixed" not in on:
        raise RunError("graph capture is refused: some nodes stay on the CPU")
    return 1.25 if "graph" in on else 2.59


def measured(settings, runs_ms, provider="cuda"):
    """The frame of a measurement in which the runs took these times."""
    batch, budget_ms = settings.batch or 1, settings.latency_budget
    window = RunWindow(None, budget_ms)
    window.add(Runs(0, 1, (np.array(runs_ms) * 1e6).astype(np.int64).tobytes()))
    timing = window.timing(batch, None)
    load = Load(within_budget=window.within_budget) if budget_ms else None
    status = Status("finished", elapsed_s=sum(runs_ms) / 1000)
    frame = frames.frame_of(None, timing.total_ms, provider, batch)
    return replace(frame, timing=timing, load=load, status=status)


class Bench:
    """Stands in for the runners. Runs without graph capture drift by up to `drift` either way."""

    def __init__(self, patch, run_ms, job_s=4.0, drift=0.0, seed=0, verdict=lambda on: "passed"):
        self.now, self.jobs = 0.0, []
        self._run_ms, self._verdict, self._drift = run_ms, verdict, drift
        self._job_s = job_s if callable(job_s) else lambda on: job_s
        self._random = random.Random(seed)
        patch.setattr(tuner, "time", SimpleNamespace(monotonic=lambda: self.now))
        patch.setattr(rounds, "measure", self.measure)
        patch.setattr(tuner, "verify", self.verify)

    def tune(self, budget_s, settings=SETTINGS, **keywords):
        search = tuner.Tuner(settings, budget_s=budget_s, **keywords)
        search.run()
        assert self.now <= budget_s + 0.25
        return search

    def measure(self, settings, duration, on_progress):
        assert settings.tracer == "none"
        on = self._spend("measure", settings, lambda: on_progress(frames.starting_frame()))
        drift = 0.005 if "graph" in on else self._drift
        batch = settings.batch or 1
        run_ms = self._run_ms(on) * batch**0.5 * (1 + self._random.uniform(-drift, drift))
        return measured(settings, [run_ms] * 128)

    def verify(self, request, on_stage):
        on = self._spend("verify", request.settings, lambda: on_stage("running"))
        self._spend("reference", SETTINGS, lambda: on_stage("running"))
        output = OutputCheck("y", False, 0.5, "[0] is 3, expected 2")
        return Verdict(self._verdict(on), "as scripted", "cuda", "tf32", 0.01, (output,))

    def _spend(self, job, settings, report):
        switches = {
            "graph": "enable_cuda_graph" in settings.provider_options,
            "nhwc": "prefer_nhwc" in settings.provider_options,
            "bias": "fuse_conv_bias" in settings.provider_options,
            "fixed": settings.fixed_shapes,
            "fp16": settings.fp16,
        }
        on = {name for name, is_on in switches.items() if is_on}
        self.jobs.append((job, on))
        end = self.now + self._job_s(on)
        while self.now < end:
            self.now += 0.25
            report()
        return on
