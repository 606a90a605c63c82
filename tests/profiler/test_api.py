import json
import socket
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from onnxtop import profiler
from onnxtop.profiler.version import VERSION
from tests.support.graphs import write


def test_the_public_names():
    assert profiler.__all__ == ["InputError", "OnnxtopError", "RunError", "Snapshot", "profile"]


def test_a_snapshot_has_the_same_figures_in_every_form(tmp_path):
    snapshot = profiler.profile("sample:tiny", iterations=20, batch=4, provider="cpu")
    assert snapshot.batch_size == 4
    assert snapshot.rate == pytest.approx(4000 / snapshot.total_time_ms)
    assert f"\nRate: {snapshot.rate:g} inferences/sec\n" in snapshot.report()
    assert snapshot.to_dict()["total_time_ms"] == snapshot.total_time_ms
    setup = snapshot.to_dict()["frame"]["setup"]
    assert (setup["onnxtop_version"], setup["host"]) == (VERSION, socket.gethostname())

    assert snapshot.save(tmp_path / "run.txt").read_text() == snapshot.report()
    assert json.loads((tmp_path / "run.json").read_text()) == snapshot.to_dict()
    with pytest.raises(profiler.InputError):
        snapshot.save(tmp_path / "run.txt")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"iterations": 0}, "iterations must be"),
        ({"duration": float("nan")}, "duration must be"),
        ({"iterations": 1, "duration": 1}, "not both"),
        ({"batch": np.float32(1.5)}, "--batch"),
        ({"batch": 0}, "--batch"),
        ({"provider": "cdua"}, "--provider: no provider is named 'cdua'; choose from 'cuda'"),
        ({"tracer": "nsys"}, "--tracer: no tracer is named 'nsys'"),
        ({"gemm": "mkl"}, "--gemm: "),
        ({"bacth": 2}, "unknown field `bacth`"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(profiler.InputError, match=message):
        profiler.profile("sample:tiny", **arguments)


def test_numpy_values_and_paths_are_taken(tmp_path):
    path = write(tmp_path, "(float[N, L] x, float[N, ?] z) => (float[N, L] y) { y = Neg(x) }")
    np.save(tmp_path / "x.npy", np.ones((2, 5), np.float32))
    snapshot = profiler.profile(
        path,
        iterations=np.int64(3),
        batch=np.int32(2),
        threads=np.uint8(1),
        dim_params={"L": np.int64(5)},
        input_dims={"x": (np.int64(2), 5), "z": np.array([2, 7])},
        load_args={"x": tmp_path / "x.npy"},
    )
    frame = snapshot.to_dict()["frame"]
    assert [each["shape"] for each in frame["setup"]["inputs"]] == [[2, 5], [2, 7]]
    assert (snapshot.batch_size, frame["timing"]["runs"]) == (2, 3)


FORKS_DURING_A_RUN = """
import os, sys, threading, time, psutil
from onnxtop.profiler import profile

def fork():
    while len(helpers := psutil.Process().children()) < 2:
        time.sleep(0.01)
    if os.fork() == 0:
        os._exit(len(sys.stdin.read()))
    print(*(each.pid for each in helpers), flush=True)

threading.Thread(target=fork).start()
profile("sample:tiny", duration=float(sys.argv[1]))
"""


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_fork_of_the_caller_does_not_keep_the_runner_alive(is_killed):
    command = [sys.executable, "-c", FORKS_DURING_A_RUN, "600" if is_killed else "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as caller:
        helpers = [psutil.Process(int(pid)) for pid in caller.stdout.readline().split()]
        if is_killed:
            caller.kill()
        caller.wait()
        deadline = time.monotonic() + 30
        while any(map(is_alive, helpers)):  # while the fork waits for its stdin to close
            assert time.monotonic() < deadline
            time.sleep(0.05)
    assert len(helpers) == 2


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
