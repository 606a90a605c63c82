"""What the keys that raise and lower the load ask for."""

from onnxtop.profiler.backends.registry import provider_named
from onnxtop.profiler.backends.sharing import sessions_for
from onnxtop.profiler.protocol.messages import ChangeLoad
from onnxtop.profiler.settings import LEAST_RATE, MAX_CONCURRENCY, MAX_RATE, RunSettings

_RATE_FACTOR = 1.2
_CONCURRENCIES = sorted({n << shift for n in (1, 3) for shift in range(9)})


def next_load(settings: RunSettings, provider: str, direction: int) -> ChangeLoad:
    """One step up (1) or down (-1): in the request rate if there is one, or else in concurrency.

    Raises `InputError` for a load that the provider cannot take.
    """
    if rate := settings.request_rate:
        rate = float(f"{rate * _RATE_FACTOR**direction:.3g}")
        return ChangeLoad(settings.concurrency, min(max(rate, LEAST_RATE), MAX_RATE))
    now = settings.workers
    beyond = (n for n in _CONCURRENCIES[::direction] if (n - now) * direction > 0)
    change = ChangeLoad(min(next(beyond, now), MAX_CONCURRENCY), None)
    sessions_for(provider_named(provider)(settings), change.applied_to(settings))
    return change
