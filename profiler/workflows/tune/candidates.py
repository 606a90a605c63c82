"""The settings that `tune` may try, and the order in which it tries them."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from onnxtop.profiler.backends.provider import Choice
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.settings import RunSettings

BATCH_AXIS = "batch"


@dataclass(frozen=True)
class Candidate:
    """The user's settings with some choices on top. With none, it is the baseline."""

    labels: tuple[str, ...]
    choices: tuple[Choice, ...] = field(compare=False)
    settings: RunSettings = field(compare=False)

    @property
    def label(self) -> str:
        return " + ".join(self.labels) or "baseline"

    @property
    def lower_precisions(self) -> frozenset[str]:
        return frozenset(choice.label for choice in self.choices if choice.lowers_precision)

    def contains(self, other: "Candidate") -> bool:
        return set(other.labels) <= set(self.labels)


class Space:
    """Every combination of a provider's choices, one of each axis at most."""

    def __init__(
        self, settings: RunSettings, choices: Iterable[Choice], batches: Iterable[int] = ()
    ) -> None:
        self.baseline = Candidate((), (), settings)
        self._sweep = [Choice(BATCH_AXIS, f"batch {n}", {"batch": n}) for n in batches]
        self.choices = [*self._sweep, *(c for c in choices if _is_open(c, settings))]

    def first_tries(self, best: Candidate, tried: Collection[str]) -> Iterator[Candidate]:
        """Each choice whose label is not in `tried`, on top of the best so far.

        Gains combine, and some need another: fp16 pays only once launches cost little. Stacking
        finds both in one measurement a choice. New axes go first, since they have more to give.
        """
        settled = {choice.axis for choice in best.choices} - {BATCH_AXIS}
        fresh = [choice for choice in self.choices if choice.label not in tried]
        fresh.sort(key=lambda choice: choice.axis in settled)
        return self._combine([*best.choices, choice] for choice in fresh)

    def refinements(self, best: Candidate, working: Collection[str]) -> Iterator[Candidate]:
        """What is worth spare time. `working` has the labels of the choices that ever ran."""
        tunable = [choice for choice in self.choices if choice.axis != BATCH_AXIS]
        batch = [choice for choice in best.choices if choice.axis == BATCH_AXIS]
        proven = [choice for choice in tunable if choice.label in working]
        return self._combine(
            [
                *([*batch, choice] for choice in tunable if choice not in proven),
                *([*best.choices, choice] for choice in tunable),
                [*reversed(proven), *best.choices],  # for choices that pay only together
                *([*best.choices, choice] for choice in self._sweep),
                *([kept for kept in best.choices if kept != gone] for gone in best.choices),
            ]
        )

    def _combine(self, combinations: Iterable[Sequence[Choice]]) -> Iterator[Candidate]:
        for combination in combinations:
            last_of_axis = {choice.axis: choice for choice in combination}
            choices = tuple(c for c in self.choices if c in last_of_axis.values())
            with contextlib.suppress(InputError):  # the choices contradict each other
                settings = self.baseline.settings
                for choice in choices:
                    settings = _apply(choice, settings)
                yield Candidate(tuple(choice.label for choice in choices), choices, settings)


def _apply(choice: Choice, settings: RunSettings) -> RunSettings:
    options = {**settings.provider_options, **choice.fields.get("provider_options", {})}
    return settings.changed(**{**choice.fields, "provider_options": options})


def _is_open(choice: Choice, given: RunSettings) -> bool:
    """Whether it changes something, and nothing that the user has set."""
    try:
        changed = _apply(choice, given)
    except InputError:
        return False
    defaults = RunSettings(model=given.model)
    keeps_fields = all(
        getattr(given, name) in (getattr(defaults, name), getattr(changed, name))
        for name in choice.fields.keys() - {"provider_options"}
    )
    keeps_options = given.provider_options.items() <= changed.provider_options.items()
    return changed != given and keeps_fields and keeps_options
