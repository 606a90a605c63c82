"""Small programs that use ONNX Runtime, and what `onnxtop run` makes of them."""

import json
import subprocess
import sys
import textwrap

import msgspec

from onnxtop.profiler.frame import Frame
from tests.support import graphs
from tests.support.cli import ONNXTOP, onnxtop

MODEL = """(float[N, 8] x) => (float[N, 8] y) {
    [product] h = MatMul(x, w)
    [squash] y = Tanh(h)
}"""
PRELUDE = """
import os, re, sys, threading, time
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np, onnxruntime as ort

if tracing := sys.modules.get("onnxtop.profiler.hook.tracing"):  # only counts end its stages
    tracing._WARM_UP_S = tracing._BURST_S = tracing._LONGEST_ATTACHMENT_S = 1e9
    sys.modules["onnxtop.profiler.hook.gate"].PATIENCE_S = 60

def hook():
    return sys.modules["onnxtop.profiler.hook.watcher"].the_watcher()

def load(model="model.onnx", providers=("CPUExecutionProvider",), options=None):
    return ort.InferenceSession(model, options, providers=list(providers))

def feed(batch=1):
    return {"x": np.full((batch, 8), batch, np.float32)}

def call(session, times=1, batch=1):
    for _ in range(times):
        result = session.run(None, feed(batch))
    return result[0]

def in_threads(count, work):
    threads = [threading.Thread(target=work) for _ in range(count)]
    [each.start() for each in threads]
    [each.join() for each in threads]

def wait_for_onnxtop():
    while any(re.search(r"[.][0-9]+$", name) for name in os.listdir(hook().channel.folder)):
        time.sleep(0.01)

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)
"""


def write_program(folder, code):
    """The command that runs it in that folder, beside a `model.onnx`."""
    if not (folder / "model.onnx").exists():
        graphs.write(folder, MODEL, w=(8, 8))
    (folder / "program.py").write_text(PRELUDE + textwrap.dedent(code))
    return [sys.executable, "program.py"]


def started(account, code, *flags, **keywords):
    command = [*ONNXTOP, "run", *flags, "--", *write_program(account.folder, code)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    front = subprocess.Popen(
        command, cwd=account.folder, env=account.environment, **streams, **keywords
    )
    assert front.stdout.readline() == "ready\n"
    return front


class Watched:
    """A command that has run to its end under `onnxtop run`."""

    def __init__(self, folder, command, *flags, status=0, **keywords):
        done = onnxtop("run", "--output-dir", "out", *flags, "--", *command, cwd=folder, **keywords)
        assert done.returncode == status, done.stderr
        self.stdout, self.stderr = done.stdout, done.stderr
        self.snapshots = {
            path.stem: json.loads(path.read_text()) for path in (folder / "out").glob("*.json")
        }

    def frame(self, name="model"):
        assert name in self.snapshots, self.stderr
        return msgspec.convert(self.snapshots[name]["frame"], Frame)

    def counts(self, name="model"):
        """Its calls and processes."""
        program = self.frame(name).program
        return program.calls, program.processes

    def findings(self, name="model"):
        return {each.kind: each for each in self.frame(name).findings}


def watch(folder, code, *flags, **keywords):
    return Watched(folder, write_program(folder, code), *flags, **keywords)
