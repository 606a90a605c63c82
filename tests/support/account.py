"""One user's folders and processes, and waiting for things to happen to them."""

import contextlib
import json
import os
import time

import psutil

from tests.support.cli import ONNXTOP

PATIENCE_S = 60
TINY = [*ONNXTOP, "sample:tiny", "--provider", "cpu", "--threads", "1"]

# Stands in for ONNX Runtime in a compile: it has a child and a file, and never lets go of the GIL.
_ENDLESS_COMPILE = """
import ctypes, pathlib, subprocess, tempfile

subprocess.Popen(["onnxtop-compiler", "600"], executable="sleep")
pathlib.Path(tempfile.gettempdir(), "kernel.o").touch()
ctypes.PyDLL(None).pause()
"""


def wait_until(condition, describe=lambda: ""):
    """The first true value of `condition`."""
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited in vain\n{describe()}"
        time.sleep(0.02)
    return value


class Account:
    """Whatever runs in its working folder was started by the test."""

    def __init__(self, root):
        self.root = root
        self.folder, self.temporary = root / "work", root / "tmp"
        self.state = root / "state" / "onnxtop"
        self.folder.mkdir()
        self.temporary.mkdir()
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(root),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "TMPDIR": str(self.temporary),
            "XDG_CACHE_HOME": os.environ["XDG_CACHE_HOME"],
            "XDG_STATE_HOME": str(self.state.parent),
        }
        self.environment |= {
            name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ
        }

    def processes(self, word="onnxtop"):
        """Those that live, and have an argument that starts with `word`."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                is_ours = process.cwd() == str(self.folder)
                if is_ours and any(each.startswith(word) for each in process.cmdline()):
                    found.append(process)
        return found

    def runners(self):
        return self.processes("onnxtop.profiler.runner")

    def runner(self):
        return wait_until(self.runners)[0]

    def front(self):
        return self.runner().parent()

    def make_compiles_endless(self):
        (self.root / "onnxruntime.py").write_text(_ENDLESS_COMPILE)
        self.environment["PYTHONPATH"] = str(self.root)

    def wait_for_compile(self):
        wait_until(lambda: list(self.temporary.glob("*/kernel.o")))

    def snapshots(self):
        return _snapshots_in(self.folder)

    def recovered(self):
        return _snapshots_in(self.state / "recovery")

    def assert_nothing_is_left(self):
        def leftovers():
            # Unlike rglob, walk passes over a folder that is removed meanwhile.
            names = (
                name for _, *entries in os.walk(self.root) for each in entries for name in each
            )
            hidden = [name for name in names if name.startswith(".onnxtop-")]
            return [*self.processes(), *self.temporary.iterdir(), *hidden]

        wait_until(lambda: not leftovers(), leftovers)

    def end_all_processes(self):
        for process in self.processes(""):
            with contextlib.suppress(psutil.Error):
                process.kill()


def _snapshots_in(folder):
    texts = sorted(folder.glob("*.txt"), key=lambda path: path.stat().st_mtime_ns)
    return {path: json.loads(path.with_suffix(".json").read_text()) for path in texts}
