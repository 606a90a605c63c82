import numpy as np

from onnxtop.profiler.accuracy.sketches import sketch_outputs
from onnxtop.profiler.monitor.remote.agent import _Card
from onnxtop.profiler.protocol.evidence import Sketched
from onnxtop.profiler.protocol.remote import Computed, RunEverywhere
from onnxtop.profiler.settings import RunSettings


def test_outputs_are_reported_only_once_two_can_show_them_to_be_random():
    settings = RunSettings(model="m.onnx")
    card = _Card(0, RunEverywhere(settings), settings)
    first, second = (sketch_outputs({"y": np.full(4, y)}) for y in (1.0, 2.0))

    def reported(sketches):
        card._take_outputs(Sketched(sketches))
        return [report for report in card.reports(1) if isinstance(report, Computed)]

    assert reported(first) == []
    assert reported(second) == [Computed(0, first, second)]
