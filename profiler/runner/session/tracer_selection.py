"""Which tracer a runner uses, and what becomes of one that fails."""

import contextlib
from collections.abc import Iterator

from onnxtop.profiler.backends.provider import Provider
from onnxtop.profiler.backends.registry import BACKENDS, backend_of
from onnxtop.profiler.backends.tracer import DeviceTracer, TracerUnavailableError
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.protocol.channel import Outbox
from onnxtop.profiler.protocol.messages import Suspect, TracerState
from onnxtop.profiler.runner.session.giving_up import GivenUpError
from onnxtop.profiler.settings import RunSettings

_GPU_TRACERS = [name for each in BACKENDS if each.driver for name in each.tracer_names]


class TracerSelection:
    """The tracer in use, and those that have failed."""

    def __init__(self, settings: RunSettings, failed: dict[str, str], outbox: Outbox) -> None:
        self.name: str | None = None
        self.device_tracer: DeviceTracer | None = None
        self._asked = settings.tracer
        self._failed = dict(failed)
        self._candidates: tuple[str, ...] = ()
        self._outbox = outbox
        self.notes = tuple(
            f"gave up on {name}: {cause}" for name, cause in failed.items() if name in _GPU_TRACERS
        )

    @property
    def hooked(self) -> str | None:
        """The tracer, if merely loading it can be why something else crashes."""
        return self.name if self.device_tracer and self.device_tracer.hooks_in_at_once else None

    def open_for(self, provider: Provider) -> None:
        """Take the first tracer that loads. This must come before the provider's libraries."""
        backend = backend_of(provider.vendor)
        if self._asked not in ("auto", "none", *backend.tracer_names):
            known = " or ".join(backend.tracer_names)
            raise InputError(f"--tracer {self._asked}: the {provider.label} provider has {known}")
        self._candidates = tuple(
            name for name in backend.ranked_tracers() if self._asked in ("auto", name)
        )
        if self.name in self._candidates:
            return  # opened for a provider that was then passed over
        self.name = self.device_tracer = None
        for name in self._untried():
            self._outbox.send(Suspect(name, expected_s=0))
            try:
                if tracer := backend.device_tracers().get(name):
                    self.device_tracer = tracer(launches=_may_show_nodes(provider))
            except TracerUnavailableError as error:
                self._failed[name] = str(error)
            else:
                self.name = name
                break
        self._announce()

    @contextlib.contextmanager
    def guarded(self, expected_s: float) -> Iterator[None]:
        """Use the tracer. If it fails and is the last, the run goes on without one."""
        assert self.name
        self._outbox.send(Suspect(self.name, expected_s))
        try:
            yield
        except TracerUnavailableError as error:
            self._failed[self.name] = str(error)
            if self._untried():
                raise GivenUpError(self.name, str(error)) from None
            self.name = None
            self._announce()
        self._outbox.send(Suspect(None))

    def _untried(self) -> list[str]:
        return [name for name in self._candidates if name not in self._failed]

    def _announce(self) -> None:
        failed = [name for name in self._candidates if name in self._failed]
        causes = "; ".join(f"{name}: {self._failed[name]}" for name in failed)
        why_none = causes or "tracing is off (--tracer none)"
        self._outbox.send(TracerState(self.name, None if self.name else why_none))


def _may_show_nodes(provider: Provider) -> bool:
    """Whether kernels may be given to nodes: by this provider, or by one that takes its place."""
    settings = provider.settings
    others = backend_of(provider.vendor).providers() if settings.provider == "auto" else ()
    candidates = [provider, *(other(settings) for other in others)]
    return any(each.is_installed() and not each.hides_nodes for each in candidates)
