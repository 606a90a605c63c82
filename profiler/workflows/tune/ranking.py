"""What `tune` knows about a candidate, and which is the better of two."""

from collections.abc import Iterable
from dataclasses import dataclass

from onnxtop.profiler.accuracy.verdict import Verdict
from onnxtop.profiler.workflows.rounds import LEAST_GAIN, Series, beats
from onnxtop.profiler.workflows.tune.candidates import Candidate


@dataclass(eq=False)
class Trial(Series):
    """A candidate with what is known of it: its measurements, and what `verify` said."""

    candidate: Candidate
    verdict: Verdict | None = None
    dropped: str | None = None
    """Why it is out of the race."""

    def wins_over(self, baseline: "Trial") -> bool:
        """Whether it is verified and within the budget, and the baseline is slower or never is."""
        if not (self.verdict and self.meets_budget and len(self.rounds) > 1):
            return False
        is_only_one_on_time = baseline.meets_budget is False and not baseline.was_ever_on_time
        return is_only_one_on_time or beats(self, baseline)


def by_merit(trials: Iterable[Trial]) -> list[Trial]:
    """Sort the fastest first, but of two that are about as fast, the one with fewer settings.

    Those over the latency budget come last, with the nearest to it first.
    """

    def merit(trial: Trial) -> float:
        if trial.meets_budget is False:
            return -trial.typical.latency_ms
        settings = sum(len(tweak.fields) for tweak in trial.candidate.tweaks)
        return trial.rate / (1 + LEAST_GAIN) ** settings

    return sorted(trials, key=merit, reverse=True)
