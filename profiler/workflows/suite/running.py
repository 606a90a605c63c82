"""Running a suite's models into a folder of snapshots, which a later run can resume."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from onnxtop.profiler.accuracy.verdict import Verdict
from onnxtop.profiler.analysis.compare import Comparison, compare_phases
from onnxtop.profiler.errors import InputError, OnnxtopError
from onnxtop.profiler.formats.pairing import read_pairs
from onnxtop.profiler.frame import Frame, Phase
from onnxtop.profiler.monitor.jobs import verify
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.protocol.verdicts import Verify
from onnxtop.profiler.workflows.suite.file import Entry
from onnxtop.profiler.workflows.suite.results import EntryResults

_Timed = TypeVar("_Timed", Frame, Phase)


class Job:
    """The work on one entry of a suite, a round at a time, and what has come of it.

    Jobs take turns, so that a model's rounds are spread over the whole time of the suite.
    """

    def __init__(self, entry: Entry, rounds: int, folder: Path) -> None:
        self.entry = entry
        self.error: str | None = None
        """Why there is no frame, or no verdict though one was asked for."""
        self._rounds = rounds
        self._results = EntryResults(entry, rounds, folder)
        self.kept = self.frame is not None
        """Whether the frame is from an earlier run."""

    @property
    def frame(self) -> Frame | None:
        return self._results.frame

    @property
    def verdict(self) -> Verdict | None:
        return self._results.verdict if self.entry.verify else None

    @property
    def passed(self) -> bool:
        return not self.error and (self.verdict is None or self.verdict.status == "passed")

    def take_turn(
        self, number: int, on_progress: Callable[[Frame], None], on_stage: Callable[[str], None]
    ) -> None:
        """Do what an earlier run has not done of this round. The last round ends with `verify`."""
        entry, results = self.entry, self._results
        try:
            if not results.frame and len(results.rounds) < number:
                self._measure(on_progress)
            if number == self._rounds and entry.verify and not results.verdict:
                results.refuse_changed_files()
                results.add_verdict(verify(Verify(entry.settings, entry.tolerance), on_stage))
        except OnnxtopError as failure:
            self.error = str(failure)

    def _measure(self, on_progress: Callable[[Frame], None]) -> None:
        entry, results = self.entry, self._results
        if results.rounds:
            results.refuse_changed_files()
        else:
            results.clear()
        frame = measure(
            entry.settings,
            iterations=entry.iterations,
            duration=entry.duration,
            on_progress=on_progress,
        )
        if len(results.rounds) + 1 < self._rounds:
            results.add_round(frame)
        else:
            results.add_snapshot(_of_rounds([*results.rounds, frame]))


def _of_rounds(rounds: Sequence[Frame]) -> Frame:
    """The frame of the median round, in which each phase is that of its own median round."""
    frame = _median_round(rounds)
    phases = tuple(map(_median_round, zip(*(each.phases for each in rounds), strict=False)))
    generation = frame.generation
    if generation and generation.ttft_ms and (rate := generation.prefill_tokens_per_s):
        opening = phases[:-1] if frame.is_decoding else phases
        ttft_ms = sum(phase.timing.total_ms for phase in opening if phase.timing)
        rate *= generation.ttft_ms / ttft_ms
        generation = replace(generation, ttft_ms=ttft_ms, prefill_tokens_per_s=rate)
    return replace(frame, phases=phases, generation=generation)


def _median_round(rounds: Sequence[_Timed]) -> _Timed:
    """The median round, with the time of every round."""
    timings = [(each.timing, each) for each in rounds if each.timing]
    if len(timings) < 2:
        return timings[0][1] if timings else rounds[0]
    timing, median = sorted(timings, key=lambda each: each[0].total_ms)[(len(timings) - 1) // 2]
    rounds_ms = tuple(each.total_ms for each, _ in timings)
    return replace(median, timing=replace(timing, rounds_ms=rounds_ms))


def read_baseline(
    baseline: Path, folder: Path, entries: Sequence[Entry], note: Callable[[str], None]
) -> dict[str, Frame]:
    """Read the old results, by name. That is done first, so a wrong folder wastes no time."""
    if not os.path.isdir(baseline):  # noqa: PTH112 (never raises)
        raise InputError(f"--baseline: {baseline} is not a folder")
    if baseline.samefile(folder):
        raise InputError(f"--baseline: new results go to {folder} too; name another --output-dir")
    names = {entry.name for entry in entries}
    pairs = read_pairs(baseline, folder, note)
    frames = {pair.test: pair.old for pair in pairs if pair.old and pair.test in names}
    if not frames:
        raise InputError(f"--baseline: {baseline} has no result named after a model of the suite")
    return frames


def compare_jobs(
    baseline: Mapping[str, Frame], jobs: Sequence[Job], *, beyond_noise: bool
) -> list[Comparison]:
    comparisons = []
    for job in jobs:
        name, threshold = job.entry.name, job.entry.threshold
        problems = [] if name in baseline else ["the baseline has no readable result for it"]
        problems += [] if job.frame else ["the new run failed"]
        old = baseline.get(name)
        comparisons += compare_phases(
            name, old, job.frame, threshold, problems, beyond_noise=beyond_noise
        )
    return comparisons
