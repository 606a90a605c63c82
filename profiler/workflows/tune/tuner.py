"""Finding the fastest settings that stay accurate, within a budget of time.

Each job costs a fresh runner, so a budget holds few of them. Before each one the tuner asks what
matters most now: to search on, to verify the leader, or to measure the finalists again.
"""

import contextlib
import functools
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from onnxtop.profiler.accuracy.verdict import Verdict
from onnxtop.profiler.backends.registry import provider_named
from onnxtop.profiler.errors import InputError, OnnxtopError, RunError
from onnxtop.profiler.frame import Frame, Setup
from onnxtop.profiler.monitor.jobs import NoReferenceError, verify
from onnxtop.profiler.protocol.verdicts import Verify
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.workflows.tune.candidates import Candidate, SearchSpace
from onnxtop.profiler.workflows.tune.ranking import Trial, by_merit

_ROUND_S = 1.0
_ROUNDS = 4
_CLOSE_SECOND = 0.85  # a runner-up with this share of the leader's rate may yet be the faster
# Jobs to hold back from the search. A win needs a reference, a check and a second round of two.
_JOBS_FOR_A_WIN = 4
_JOBS_FOR_FULL_FINALS = 2 + 2 * (_ROUNDS - 1)

_Job: TypeAlias = Callable[[], None]


class _OutOfTimeError(Exception):
    """A job has passed its deadline."""


class Tuner:
    """Tries tweaks on the user's settings, and ranks them.

    Its results can be read at any time, such as after an interrupt.
    """

    def __init__(
        self,
        settings: RunSettings,
        *,
        budget_s: float,
        allow_lower_precision: bool = False,
        batches: Sequence[int] = (),
        tolerance: float | None = None,
        on_progress: Callable[[str, str], None] = lambda job, stage: None,
    ) -> None:
        if settings.request_rate:
            raise InputError("tune seeks the highest rate, which --request-rate fixes: use sweep")
        self.setup: Setup | None = None
        self._space = SearchSpace(settings, ())
        self.baseline = Trial(self._space.baseline)
        self.trials = [self.baseline]
        self._allow_lower_precision = allow_lower_precision
        self._batches = dict.fromkeys(batches)
        self._tolerance = tolerance
        self._on_progress = on_progress
        self._budget_s = budget_s
        self._deadline = time.monotonic() + budget_s
        self._job_times_s: list[float] = []
        self._finalists: list[Trial] = []

    def run(self) -> None:
        """Tune until nothing is left to do or the budget is spent.

        Raises `OnnxtopError` only when the baseline cannot be measured.
        """
        try:
            self._plan(self._measure(self.baseline, self._deadline))
        except _OutOfTimeError:
            raise RunError(
                f"the budget of {self._budget_s:g} s ran out before the first measurement "
                "ended: raise --budget"
            ) from None
        with contextlib.suppress(_OutOfTimeError):
            while job := self._search() or self._check_leader() or self._round() or self._check():
                job()

    @property
    def ranking(self) -> list[Trial]:
        """The candidates that were measured and not dropped, the best first."""
        return by_merit(trial for trial in self.trials if trial.rounds and not trial.dropped)

    @property
    def winner(self) -> Trial | None:
        """The best candidate that has earned its place over the baseline."""
        return next((trial for trial in self.ranking if trial.wins_over(self.baseline)), None)

    @property
    def untried(self) -> list[str]:
        """The tweaks that the budget did not reach."""
        tried = _labels(trial for trial in self.trials if trial.rounds or trial.dropped)
        return [tweak.label for tweak in self._space.tweaks if tweak.label not in tried]

    def _plan(self, frame: Frame) -> None:
        """Make the search space for the provider that the baseline ran on."""
        assert frame.setup
        self.setup = frame.setup
        # Naming the provider keeps a candidate that it refuses from running on another.
        settings = self.baseline.candidate.settings.changed(provider=frame.setup.provider)
        tweaks = provider_named(frame.setup.provider)(settings).tweaks()
        allowed = [t for t in tweaks if self._allow_lower_precision or not t.lowers_precision]
        self._space = SearchSpace(settings, allowed, [n for n in self._batches if n != frame.batch])
        self.baseline.candidate = self._space.baseline

    # What to do next. Each gives None when it has nothing to do, or no time for it.

    def _search(self) -> _Job | None:
        best = self.ranking[0].candidate
        fresh = self._worth_trying(self._space.first_tries(best, _labels(self.trials)))
        # One slow start, such as a download, must not make every job look too dear.
        early = self._time_left_s() > self._budget_s * 2 / 3
        if fresh and (early or self._has_time_for(1 + _JOBS_FOR_A_WIN)):
            return functools.partial(self._try, fresh[0], is_last=len(fresh) == 1)
        spare = self._worth_trying(self._space.refinements(best, _labels(self.ranking)))
        if spare and self._has_time_for(1 + _JOBS_FOR_FULL_FINALS):
            return functools.partial(self._try, spare[0], is_last=False)
        return None

    def _check_leader(self) -> _Job | None:
        leader = self.ranking[0]
        return None if leader.verdict else functools.partial(self._verify, leader)

    def _round(self) -> _Job | None:
        """A job that measures the finalists once more."""
        leader, *others = self.ranking
        entrants = [leader]
        if leader is self.baseline or self._has_time_for(_JOBS_FOR_FULL_FINALS + _ROUNDS):
            close = (t for t in others[:1] if t.rate > leader.rate * _CLOSE_SECOND)
            entrants += [trial for trial in close if trial.meets_budget is not False]
        self._finalists += [trial for trial in entrants if trial not in self._finalists]
        rivals = [t for t in self._finalists if t is not self.baseline and not t.dropped]
        behind = min((len(trial.rounds) for trial in rivals), default=_ROUNDS)
        # The baseline runs in every round, so that a drift of the machine touches both sides.
        due = [self.baseline, *(trial for trial in rivals if len(trial.rounds) == behind)]
        if behind >= _ROUNDS or not self._has_time_for(len(due) - 0.5):
            return None
        return functools.partial(self._measure_again, due)

    def _check(self) -> _Job | None:
        """A job that verifies the best candidate which has no verdict yet."""
        unchecked = next((trial for trial in self.ranking if not trial.verdict), None)
        if unchecked and self._has_time_for(1):
            return functools.partial(self._verify, unchecked)
        return None

    def _worth_trying(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        """Leave out what was tried, and what only adds to a candidate that was dropped."""
        tried = {trial.candidate for trial in self.trials}
        dropped = [trial.candidate for trial in self.trials if trial.dropped]
        return [
            candidate
            for candidate in candidates
            if candidate not in tried
            and not any(map(candidate.contains, dropped))
            and not self._inaccurate_part(candidate)
        ]

    def _inaccurate_part(self, candidate: Candidate) -> str:
        """A candidate's lower precisions that have failed `verify` in any candidate, if any."""
        for trial in self.trials:
            lower = trial.candidate.lower_precisions
            if lower and trial.verdict and trial.dropped and lower <= candidate.lower_precisions:
                return " + ".join(sorted(lower))
        return ""

    # The jobs.

    def _try(self, candidate: Candidate, *, is_last: bool) -> None:
        trial = Trial(candidate)
        self.trials.append(trial)
        left_s, job_s = self._time_left_s(), self._job_s()
        spare_s = max(left_s - job_s * _JOBS_FOR_A_WIN, left_s / 3)
        allowed_s = spare_s if is_last else min(spare_s, max(spare_s / 2, 3 * job_s))
        try:
            with self._dropping_on_failure(trial):
                self._measure(trial, time.monotonic() + allowed_s)
        except _OutOfTimeError:
            trial.dropped = f"stopped after {allowed_s:.0f} s; it needs a larger --budget"

    def _measure_again(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            with self._dropping_on_failure(trial):
                self._measure(trial, self._deadline)

    def _measure(self, trial: Trial, deadline: float) -> Frame:
        started = time.monotonic()
        watch = self._watcher(f"{trial.candidate.label}, round {len(trial.rounds) + 1}", deadline)
        frame = trial.measure_round(
            trial.candidate.settings,
            _ROUND_S,
            rounds_left=_ROUNDS - len(trial.rounds),
            on_progress=lambda frame: watch(frame.status.stage or "measuring"),
        )
        self._job_times_s.append(time.monotonic() - started)
        return frame

    def _verify(self, trial: Trial) -> None:
        with self._dropping_on_failure(trial):
            trial.verdict = verdict = self._verdict(trial.candidate)
            if verdict.status == "failed":
                fault = (
                    verdict.summary if verdict.overflow else f"output {verdict.outputs[0].summary}"
                )
                cause = f"failed verify: {fault}"
            elif verdict.status == "inconclusive" and trial.candidate.lower_precisions:
                cause = f"cannot be verified: {verdict.summary}"
            else:
                return
            if trial is not self.baseline:
                trial.dropped = cause
        for other in self.ranking:
            if not other.verdict and (part := self._inaccurate_part(other.candidate)):
                other.dropped = f"{part} did not pass verify in {trial.candidate.label}"

    def _verdict(self, candidate: Candidate) -> Verdict:
        watch = self._watcher(f"{candidate.label}, verifying", self._deadline)
        try:
            return verify(Verify(candidate.settings, self._tolerance), watch)
        except NoReferenceError as error:  # that is no fault of the candidate's
            return Verdict("inconclusive", str(error), candidate.settings.provider, "", 0.0, ())

    @contextlib.contextmanager
    def _dropping_on_failure(self, trial: Trial) -> Iterator[None]:
        try:
            yield
        except OnnxtopError as error:
            if trial is self.baseline:
                raise
            trial.dropped = str(error)

    # The clock.

    def _watcher(self, job: str, deadline: float) -> Callable[[str], None]:
        """A callback that reports a job's stage, and stops the job once it passes `deadline`."""

        def watch(stage: str) -> None:
            if time.monotonic() > deadline:
                raise _OutOfTimeError
            self._on_progress(job, f"{stage}, {self._time_left_s():.0f} s left")

        return watch

    def _time_left_s(self) -> float:
        return self._deadline - time.monotonic()

    def _job_s(self) -> float:
        return statistics.median_low(self._job_times_s)

    def _has_time_for(self, jobs: float) -> bool:
        return self._time_left_s() >= jobs * self._job_s()


def _labels(trials: Iterable[Trial]) -> set[str]:
    return {label for trial in trials for label in trial.candidate.labels}
