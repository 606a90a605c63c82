"""Sending the evidence of a run, to a front process that has asked for it."""

import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import psutil

from onnxtop.profiler.accuracy.outputs import Outputs
from onnxtop.profiler.accuracy.sketches import sketch_outputs
from onnxtop.profiler.activity import Activity, Window
from onnxtop.profiler.ort.causes import plain_cause
from onnxtop.profiler.protocol.evidence import EvidenceKind, FilesInUse, RawBurst, Sketched
from onnxtop.profiler.runner.session.bench import Bench
from onnxtop.profiler.runner.session.loaded_model import LoadedModel

_OUTPUTS_PERIOD_S = 4.0
_OUTPUTS_COST = 0.01  # of the wall time, at most


class Witness:
    """Tells what the run's figures are made from, as far as that is wanted."""

    def __init__(self, bench: Bench, wanted: EvidenceKind | None) -> None:
        self._bench, self._wanted = bench, wanted
        self._outputs_due = 0.0 if wanted == "outputs" else math.inf
        self._has_told_outputs = False

    def tell_files(self, graphs: Iterable[LoadedModel]) -> None:
        if self._wanted == "records":
            names = {Path(each.path).name for each in psutil.Process().memory_maps()}
            libraries = sorted(name for name in names if ".so." in name)
            programs = [str(file) for loaded in graphs for file in loaded.saved_programs()]
            self._bench.tell(FilesInUse(libraries, programs))

    def tell_records(self, windows: list[Window], activities: list[Activity]) -> None:
        if self._wanted == "records" and (tracer := self._bench.tracers.name):
            self._bench.tell(RawBurst(tracer, windows, activities))

    def tell_outputs(self, compute: Callable[[], Outputs | None]) -> None:
        """Do so now and then, since a card may go wrong only once it is hot.

        The first time it is done twice, which shows the outputs that are random.
        """
        if (began := time.monotonic()) < self._outputs_due:
            return
        try:
            for _ in range(1 if self._has_told_outputs else 2):
                if (outputs := compute()) is None:
                    return
                self._bench.tell(Sketched(sketch_outputs(outputs)))
        except Exception as error:  # such as a type that cannot be copied; the rate is still good
            self._bench.note(f"its outputs cannot be compared: {plain_cause(str(error))}")
            self._outputs_due = math.inf
            return
        self._has_told_outputs = True
        took_s = time.monotonic() - began
        self._outputs_due = began + max(_OUTPUTS_PERIOD_S, took_s / _OUTPUTS_COST)
