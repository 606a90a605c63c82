"""Sending the evidence of a run, to a front process that has asked for it."""

from pathlib import Path

import psutil

from onnxtop.profiler.activity import Activity, Window
from onnxtop.profiler.protocol.channel import Outbox
from onnxtop.profiler.protocol.evidence import FilesInUse, RawBurst
from onnxtop.profiler.runner.session.loaded_model import LoadedModel


class Witness:
    """Tells what the run's figures are made from. With no outbox, it tells nothing."""

    def __init__(self, loaded: LoadedModel, outbox: Outbox | None) -> None:
        self._loaded, self._outbox = loaded, outbox

    def tell_files(self) -> None:
        if self._outbox:
            names = {Path(each.path).name for each in psutil.Process().memory_maps()}
            libraries = sorted(name for name in names if ".so." in name)
            programs = list(map(str, self._loaded.provider.saved_programs()))
            self._outbox.send(FilesInUse(libraries, programs))

    def tell_records(self, windows: list[Window], activities: list[Activity]) -> None:
        if self._outbox and (tracer := self._loaded.tracers.name):
            self._outbox.send(RawBurst(tracer, windows, activities))
