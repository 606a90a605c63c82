"""The settings that `tune` may try, and the order in which it tries them."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from onnxtop.profiler.backends.provider import Tweak
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.settings import RunSettings

BATCH_AXIS = "batch"


@dataclass(frozen=True)
class Candidate:
    """The user's settings with some tweaks on top. With none, it is the baseline."""

    labels: tuple[str, ...]
    tweaks: tuple[Tweak, ...] = field(compare=False)
    settings: RunSettings = field(compare=False)

    @property
    def label(self) -> str:
        return " + ".join(self.labels) or "baseline"

    @property
    def lower_precisions(self) -> frozenset[str]:
        return frozenset(tweak.label for tweak in self.tweaks if tweak.lowers_precision)

    def contains(self, other: "Candidate") -> bool:
        """Whether it has every tweak that `other` has."""
        return set(other.labels) <= set(self.labels)


class SearchSpace:
    """Every combination of a provider's tweaks, with at most one tweak of each axis."""

    def __init__(
        self, settings: RunSettings, tweaks: Iterable[Tweak], batches: Iterable[int] = ()
    ) -> None:
        self.baseline = Candidate((), (), settings)
        self._sweep = [Tweak(BATCH_AXIS, f"batch {n}", {"batch": n}) for n in batches]
        self.tweaks = [*self._sweep, *(t for t in tweaks if _is_applicable(t, settings))]

    def first_tries(self, best: Candidate, tried: Collection[str]) -> Iterator[Candidate]:
        """Candidates that each put one tweak, whose label is not in `tried`, on the best so far.

        Gains combine, and some need another: fp16 pays only once launches cost little. Stacking
        finds both with one measurement for each tweak. New axes go first, since they have more to
        give.
        """
        settled = {tweak.axis for tweak in best.tweaks} - {BATCH_AXIS}
        fresh = [tweak for tweak in self.tweaks if tweak.label not in tried]
        fresh.sort(key=lambda tweak: tweak.axis in settled)
        return self._combine([*best.tweaks, tweak] for tweak in fresh)

    def refinements(self, best: Candidate, working: Collection[str]) -> Iterator[Candidate]:
        """The candidates that are worth spare time.

        `working` has the labels of the tweaks that ever ran.
        """
        tunable = [tweak for tweak in self.tweaks if tweak.axis != BATCH_AXIS]
        batch = [tweak for tweak in best.tweaks if tweak.axis == BATCH_AXIS]
        proven = [tweak for tweak in tunable if tweak.label in working]
        return self._combine(
            [
                *([*batch, tweak] for tweak in tunable if tweak not in proven),
                *([*best.tweaks, tweak] for tweak in tunable),
                [*reversed(proven), *best.tweaks],  # for tweaks that pay only together
                *([*best.tweaks, tweak] for tweak in self._sweep),
                *([kept for kept in best.tweaks if kept != gone] for gone in best.tweaks),
            ]
        )

    def _combine(self, combinations: Iterable[Sequence[Tweak]]) -> Iterator[Candidate]:
        for combination in combinations:
            last_of_axis = {tweak.axis: tweak for tweak in combination}
            tweaks = tuple(tweak for tweak in self.tweaks if tweak in last_of_axis.values())
            with contextlib.suppress(InputError):  # the tweaks contradict each other
                settings = self.baseline.settings
                for tweak in tweaks:
                    settings = settings.extended(**tweak.fields)
                yield Candidate(tuple(tweak.label for tweak in tweaks), tweaks, settings)


def _is_applicable(tweak: Tweak, settings: RunSettings) -> bool:
    """Whether a tweak changes something, and nothing that the user has set."""
    try:
        changed = settings.extended(**tweak.fields)
    except InputError:
        return False
    set_by_user = settings.given(*tweak.fields.keys() - {"provider_options"})
    keeps_fields = all(value == getattr(changed, name) for name, value in set_by_user.items())
    keeps_options = settings.provider_options.items() <= changed.provider_options.items()
    return changed != settings and keeps_fields and keeps_options
