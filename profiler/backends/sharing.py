"""How requests in flight may share a provider's sessions."""

from typing import TYPE_CHECKING

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.settings import MAX_SESSIONS, RunSettings

if TYPE_CHECKING:  # `show` reads a report without numpy, which is slow to load
    from onnxtop.profiler.backends.provider import Provider


def sessions_for(provider: "Provider", settings: RunSettings) -> int:
    """How many sessions a load needs to be safe. Raises `InputError` if none would do."""
    workers = settings.workers
    if provider.captures_graph() and (workers > 1 or settings.mix):
        raise InputError(
            "a captured graph serves one request at a time, of fixed inputs: drop "
            f"{provider.graph_capture_option}, or {'--mix' if settings.mix else 'the concurrency'}"
        )
    if not provider.compiles:
        return min(settings.sessions or 1, workers)
    # It checks shapes, and compiles, outside the session's lock.
    if (settings.sessions or workers) < workers:
        raise InputError(
            f"threads cannot safely share a session of {provider.label}: "
            "drop --sessions, and each request in flight has its own"
        )
    if workers > MAX_SESSIONS:
        raise InputError(f"{provider.label} takes at most {MAX_SESSIONS} requests in flight")
    return workers
