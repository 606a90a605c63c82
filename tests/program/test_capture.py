"""Feeds are saved only when asked, for their owner alone, and the printed command replays them."""

import json
import shlex
import stat

import numpy as np
import pytest

from onnxtop.profiler.hook import wire
from onnxtop.profiler.monitor.program.captures import Capture
from onnxtop.profiler.settings import RunSettings
from tests.program.programs import watch
from tests.support import graphs
from tests.support.cli import onnxtop


def feeds(folder):
    return [dict(np.load(path)) for path in sorted(folder.glob("out/*-feeds/*.npz"))]


def replay(watched, command, *flags):
    _, _, *arguments = shlex.split(watched.stderr.splitlines()[-1])
    done = onnxtop(command, *arguments, *flags, cwd="/")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_nothing_is_saved_unasked(tmp_path):
    code = "call(load(), 20); print(*os.listdir(os.environ['ONNXTOP_CHANNEL']))"
    assert ".npz" not in watch(tmp_path, code).stdout
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"model.txt", "model.json"}


def test_a_sample_is_bounded_spread_private_and_replayed(tmp_path):
    code = """
        os.umask(0)
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False
        options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_prepacking", "1")
        s = load(options=options)
        for n in range(2000):
            s.run(None, {"x": np.full((1 + n % 2, 8), n, np.float32)})
    """
    watched = watch(tmp_path, code, "--capture", umask=0)
    calls = sorted(each["x"][0, 0] for each in feeds(tmp_path))
    assert len(set(calls)) == wire.MOST_FEEDS
    assert 500 < np.median(calls) < 1500
    folder = tmp_path / "out/model-feeds"
    modes = {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}
    assert (stat.S_IMODE(folder.stat().st_mode), modes) == (0o700, {0o600})
    assert (folder / "replay.txt").read_text() == watched.stderr.splitlines()[-1] + "\n"
    snapshot = json.loads(replay(watched, "perf", "-n", 20, "--json"))
    assert [each["inputs"] for each in snapshot["phases"]] == [{"x": [1, 8]}, {"x": [2, 8]}]
    settings = snapshot["frame"]["settings"]
    assert (settings["threads"], settings["optimization"]) == (1, "none")
    assert settings["session_options"] == {
        "enable_cpu_mem_arena": "false",
        "execution_order": "priority_based",
        "session.disable_prepacking": "1",
    }


def test_a_model_of_bytes_and_a_bound_pointer_are_replayed(tmp_path):
    code = """
        s, x = load(open("model.onnx", "rb").read()), feed(3)["x"]
        binding = s.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_output("y")
        s.run_with_iobinding(binding)
    """
    watched = watch(tmp_path, code, "--capture")
    (feed,) = feeds(tmp_path)
    assert np.array_equal(feed["x"], np.full((3, 8), 3, np.float32))
    assert "Batch size: 3" in replay(watched, "perf", "-n", 3)


def test_text_is_saved_without_pickling(tmp_path):
    graphs.write(tmp_path, "(string[N] file) => (string[N] y) { y = Identity(file) }")
    watch(tmp_path, "load().run(None, {'file': np.array(['é', 'bc'], object)})", "--capture")
    assert feeds(tmp_path)[0]["file"].tolist() == ["é", "bc"]


def test_a_feed_that_no_file_can_hold_is_named_and_calls_are_still_counted(tmp_path):
    graphs.write(tmp_path, "(seq(float[2]) x) => (int64 y) { y = SequenceLength(x) }")
    code = "s = load()\nfor _ in range(5): s.run(None, {'x': [np.ones(2, np.float32)]})"
    watched = watch(tmp_path, code, "--capture")
    assert "feeds cannot be captured: 'x' is not a tensor" in watched.stderr
    assert (watched.counts(), feeds(tmp_path)) == ((5, 1), [])


@pytest.mark.parametrize("is_endless", [False, True])
def test_feeds_stay_within_their_bytes(tmp_path, monkeypatch, is_endless):
    monkeypatch.setattr(wire, "MOST_FEED_BYTES", 100)
    capture = Capture(tmp_path / "out", "model", is_endless=is_endless)
    for size in (40, 40, 50, 90):
        (tmp_path / "feed").write_bytes(bytes(size))
        capture.add(tmp_path / "feed", None, RunSettings(model="model.onnx"))
    sizes = sorted(path.stat().st_size for path in capture.folder.glob("*.npz"))
    assert sizes == ([40, 50] if is_endless else [40, 40])
