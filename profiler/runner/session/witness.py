"""Sending the evidence of a run, to a front process that has asked for it."""

from collections.abc import Iterable
from pathlib import Path

import psutil

from onnxtop.profiler.activity import Activity, Window
from onnxtop.profiler.protocol.channel import Outbox
from onnxtop.profiler.protocol.evidence import FilesInUse, RawBurst
from onnxtop.profiler.runner.session.bench import Bench
from onnxtop.profiler.runner.session.loaded_model import LoadedModel


class Witness:
    """Tells what the run's figures are made from. With no outbox, it tells nothing."""

    def __init__(self, bench: Bench, outbox: Outbox | None) -> None:
        self._bench, self._outbox = bench, outbox

    def tell_files(self, graphs: Iterable[LoadedModel]) -> None:
        if self._outbox:
            names = {Path(each.path).name for each in psutil.Process().memory_maps()}
            libraries = sorted(name for name in names if ".so." in name)
            programs = [str(file) for loaded in graphs for file in loaded.saved_programs()]
            self._outbox.send(FilesInUse(libraries, programs))

    def tell_records(self, windows: list[Window], activities: list[Activity]) -> None:
        if self._outbox and (tracer := self._bench.tracers.name):
            self._outbox.send(RawBurst(tracer, windows, activities))
