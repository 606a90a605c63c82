"""Load and mixes on a real GPU."""

import pytest

from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.settings import RunSettings

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("sessions", [None, 4])
def test_runs_that_overlap_keep_their_launches_and_their_nodes(provider, sessions):
    settings = RunSettings(model="sample:bert-base", provider=provider)
    alone = measure(settings, iterations=50).profile
    crowded = measure(settings.changed(concurrency=4, sessions=sessions), iterations=200).profile
    assert (crowded.runs_at_once, crowded.launches) == (4, alone.launches)
    assert len({span.stream for span in crowded.timeline}) > 1
    assert crowded.unattributed_ms <= 0.01 * crowded.total_ms
    assert crowded.busy_ms <= crowded.traced_run_ms


def test_each_shape_of_a_mix_has_kernels_with_nodes(provider):
    settings = RunSettings(model="sample:resnet50", provider=provider, mix=("batch=1,16",))
    small, large = (each.profile for each in measure(settings, iterations=24).phases)
    assert small.unattributed_ms == large.unattributed_ms == 0
    assert small.kernel_ms < large.kernel_ms
