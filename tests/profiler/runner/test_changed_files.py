"""A model that is replaced or removed while it runs."""

from pathlib import Path

import onnx
import pytest

from onnxtop.profiler.errors import RunError
from onnxtop.profiler.monitor.monitor import Monitor
from onnxtop.profiler.protocol.commands import Restart
from onnxtop.profiler.protocol.messages import Pace
from onnxtop.profiler.runner.session.loaded_files import LoadedFiles
from onnxtop.profiler.settings import RunSettings
from tests.support import graphs
from tests.support.waiting import frame_when

QUICK = Pace(budget=1, shortest_period_s=0.01)


def model_of(folder, operator):
    graph = f"(float[1, 8] x) => (float[1, 8] y) {{ y = {operator}(x) }}"
    return graphs.write(folder, graph, f"{operator}.onnx")


def watch(path):
    return Monitor(RunSettings(model=str(path), provider="cpu"), pace=QUICK)


def operators(frame):
    return {each.group for each in frame.profile.instructions}


def with_table_apart(folder):
    model = graphs.parse("(int64[4] i) => (float[4, 64] y) { y = Gather(w, i) }", w=(512, 64))
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="weights")
    return folder / "m.onnx", folder / "weights"


@pytest.fixture
def older_runtime(tmp_path, monkeypatch):
    """Runners cannot profile a single run, as before ONNX Runtime 1.25."""
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(
        "from onnxtop.profiler.ort import run_profiling; run_profiling._FIRST_VERSION = 1000"
    )
    monkeypatch.setenv("PYTHONPATH", str(site))


@pytest.mark.usefixtures("older_runtime")
@pytest.mark.parametrize("is_removed", [False, True])
def test_a_model_that_each_burst_loads_is_not_loaded_once_it_has_changed(tmp_path, is_removed):
    old, new = (graphs.as_ort_format(model_of(tmp_path, name)) for name in ("Sin", "Cos"))
    # The change must not land within a burst, so only the first is taken at once.
    settings, pace = RunSettings(model=str(old), provider="cpu"), Pace(shortest_period_s=4)
    with Monitor(settings, pace=pace) as monitor:
        frame_when(monitor, lambda frame: frame.profile)
        old.unlink() if is_removed else new.replace(old)
        frame = frame_when(monitor, lambda frame: frame.tracing.unavailable)
        later = frame_when(monitor, lambda later: later.timing != frame.timing)
    assert frame.tracing.unavailable == f"nodes: {old} has changed, and a burst would load it again"
    assert (later.status.state, operators(later)) == ("running", {"Sin"})


def test_bursts_need_no_file_where_single_runs_can_be_profiled(tmp_path):
    model = graphs.as_ort_format(model_of(tmp_path, "Sin"))
    with watch(model) as monitor:
        frame_when(monitor, lambda frame: frame.profile)
        model.unlink()
        noted = frame_when(monitor, lambda frame: frame.setup.notes)
        later = frame_when(monitor, lambda frame: frame.profile.bursts > noted.profile.bursts + 1)
    assert (later.tracing.unavailable, operators(later)) == (None, {"Sin"})


@pytest.mark.usefixtures("older_runtime")
def test_a_model_that_was_copied_goes_on_until_a_restart_takes_the_new_one(tmp_path):
    old, new = model_of(tmp_path, "Sin"), model_of(tmp_path, "Cos")
    with watch(old) as monitor:
        frame_when(monitor, lambda frame: frame.profile)
        old.write_bytes(new.read_bytes())
        noted = frame_when(monitor, lambda frame: frame.setup.notes)
        later = frame_when(monitor, lambda frame: frame.profile.bursts > noted.profile.bursts + 1)
        monitor.send(Restart(later.settings))
        restarted = frame_when(monitor, lambda frame: frame.profile)
    assert later.setup.notes == (f"{old} has changed: the figures are of what was loaded",)
    assert (operators(later), operators(restarted), restarted.setup.notes) == ({"Sin"}, {"Cos"}, ())


def test_weights_that_are_overwritten_under_the_session_end_the_run(tmp_path):
    model, weights = with_table_apart(tmp_path)
    with watch(model) as monitor:
        frame_when(monitor, lambda frame: frame.timing)
        with weights.open("r+b") as file:
            file.write(bytes(4096))
        frame = frame_when(monitor, lambda frame: frame.status.state == "failed")
    assert frame.status.failure.message.startswith(f"{weights} was overwritten")
    assert frame.timing


def test_weights_that_are_removed_and_written_anew_leave_the_run_as_it_was(tmp_path):
    model, weights = with_table_apart(tmp_path)
    with watch(model) as monitor:
        frame_when(monitor, lambda frame: frame.profile)
        weights.unlink()
        weights.write_bytes(b"other")
        noted = frame_when(monitor, lambda frame: frame.setup.notes)
        later = frame_when(monitor, lambda frame: frame.profile.bursts > noted.profile.bursts + 1)
    assert (later.status.state, operators(later)) == ("running", {"Gather"})


@pytest.mark.parametrize("load", [Path.unlink, lambda path: path.unlink() or path.read_bytes()])
def test_a_change_while_loading_is_refused_and_is_the_cause_of_any_failure(tmp_path, load):
    model = model_of(tmp_path, "Sin")
    files = LoadedFiles([model], RunSettings(model=""))
    with pytest.raises(RunError, match="changed on disk while"), files.being_loaded():
        load(model)
