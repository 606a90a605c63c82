"""A user's own program on a real GPU."""

import json
import shlex

import pytest

from onnxtop.profiler.backends.registry import provider_named
from tests.program.programs import watch
from tests.support import graphs
from tests.support.cli import onnxtop

pytestmark = pytest.mark.gpu

MODEL = "(float[N, 2048] x) => (float[N, 2048] y) { h = MatMul(x, w)\n y = Tanh(h) }"


@pytest.fixture
def on_gpu(tmp_path, provider):
    graphs.write(tmp_path, MODEL, w=(2048, 2048))
    start = (
        "getattr(ort, 'preload_dlls', int)()\n"
        f"s = load(providers=[{provider_named(provider).runtime_name!r}])\n"
        "x = {'x': np.ones((2048, 2048), np.float32)}\n"
    )
    return lambda code, *flags: watch(tmp_path, start + code, *flags)


def test_kernel_times_agree_with_those_of_a_replay(on_gpu, provider):
    watched = on_gpu("for _ in range(200): s.run(None, x)", "--capture")
    frame = watched.frame()
    assert (frame.setup.provider, frame.profile.clock) == (provider, "device")
    assert frame.sensors.latest.memory_used_bytes
    assert "copies" in watched.findings()
    replay = onnxtop(*shlex.split(watched.stderr.splitlines()[-1])[1:], "--json")
    replayed_ms = json.loads(replay.stdout)["frame"]["profile"]["kernel_ms"]
    assert frame.profile.kernel_ms == pytest.approx(replayed_ms, rel=0.1)


def test_bursts_beside_busy_threads_change_no_result(on_gpu):
    code = (
        "first, end, same = s.run(None, x)[0], time.time() + 10, []\n"
        "def work():\n"
        "    while time.time() < end: same.append(np.array_equal(s.run(None, x)[0], first))\n"
        "in_threads(4, work)\n"
        "print(all(same), len(same) + 1)"
    )
    watched = on_gpu(code, "--burst-every", 0.2)
    assert watched.stdout == f"True {watched.counts()[0]}\n"
    assert watched.frame().profile.bursts > 10


def test_a_gpu_that_waits_for_python_is_found(on_gpu):
    code = "end = time.time() + 5\nwhile time.time() < end: s.run(None, x), sum(range(3_000_000))"
    assert "python-bound" in on_gpu(code).findings()
