"""One run on another host, as a source. What has arrived stays when the link is lost."""

import time
from collections.abc import Callable, Mapping
from typing import Self, get_args

from msgspec.structs import replace

from onnxtop.profiler.accuracy.verdict import Verdict
from onnxtop.profiler.errors import RunError
from onnxtop.profiler.frame import Failure, Frame
from onnxtop.profiler.monitor.remote.launchers import Launcher
from onnxtop.profiler.monitor.remote.link import Link
from onnxtop.profiler.monitor.source import SOLE, Source
from onnxtop.profiler.protocol.commands import Command, Restart, RunCommand
from onnxtop.profiler.protocol.messages import Plan
from onnxtop.profiler.protocol.remote import Run, Steer
from onnxtop.profiler.protocol.verdicts import Verify
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.text import require_utf8

_POLL_S = 0.1


class LostLinkError(RunError):
    """A measurement was cut off. `frame` is the last that arrived."""

    def __init__(self, message: str, frame: Frame) -> None:
        super().__init__(message)
        self.frame = frame

    def __reduce__(self) -> tuple[type[Self], tuple[str, Frame]]:
        return type(self), (str(self), self.frame)


class RemoteMonitor(Source):
    """A `Monitor` on the launcher's host. A restart connects again if it must."""

    commands = get_args(RunCommand)

    def __init__(self, launcher: Launcher, settings: RunSettings, plan: Plan | None = None) -> None:
        require_utf8(*settings.arguments())
        self._launcher, self._plan = launcher, plan
        self._link, self._restarted = self._new_link(settings)

    @property
    def is_cut_off(self) -> bool:
        return self._link.host.failure is not None

    def start(self) -> None:
        self._link.start()

    def stop(self) -> None:
        self._link.close()
        if self._link.is_alive():
            self._link.join()

    def wait(self, timeout: float) -> None:
        time.sleep(timeout)

    def frames(self) -> Mapping[str, Frame]:
        host = self._link.host
        self.gpus = host.gpus
        frame = host.frame(host.cards[0], self._restarted)
        if failure := frame.status.failure:
            status = replace(frame.status, failure=_of_host(host.name, failure))
            frame = replace(frame, status=status)
        return {SOLE: frame}

    def send(self, command: Command, name: str | None = None) -> None:
        if not isinstance(command, Restart):
            self._link.send(Steer(command))
        elif self.is_cut_off:
            self._link, self._restarted = self._new_link(command.settings)
            self.start()
        else:
            self._restarted = self._link.send(Steer(command))

    def _new_link(self, settings: RunSettings) -> tuple[Link, int]:
        link = Link(self._launcher)
        return link, link.send(Run(settings, self._plan))


def verify_on(launcher: Launcher, request: Verify, on_stage: Callable[[str], None]) -> Verdict:
    """`jobs.verify` on the launcher's host."""
    require_utf8(*request.settings.arguments(), request.against or "")
    link = Link(launcher)
    link.send(request)
    link.start()
    try:
        while not (verdict := link.host.verdict):
            if failure := link.host.failure:
                raise _of_host(launcher.host, failure).as_error(())
            on_stage(link.host.stage)
            time.sleep(_POLL_S)
    finally:
        link.close()
        link.join()
    return verdict


def _of_host(host: str, failure: Failure) -> Failure:
    message = f"{host}: {failure.message}"
    if message.lower().endswith("no such file"):
        message += ". Paths are that host's, from where onnxtop starts: copy the file there"
    return replace(failure, message=message)
