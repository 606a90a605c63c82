"""The live view in a real terminal, over the real MIGraphX provider and the stand-ins."""

import os
import shutil
import subprocess
import time

import psutil
import pytest

from tests.support.cli import ONNXTOP

pytestmark = [pytest.mark.amd, pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")]


def wait_until(condition, describe=str):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.1)
    return result


class Terminal:
    def __init__(self, node):
        self._node = node

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", os.devnull, "-S", "tmux.socket", *arguments]
        env = os.environ | self._node.env | {"LC_ALL": "C.UTF-8"}
        return subprocess.run(
            command, env=env, cwd=self._node.folder, capture_output=True, text=True
        )

    def start(self):
        self.tmux("new-session", "-d", "-x", "160", "-y", "50", *ONNXTOP, "model.onnx")

    def text(self):
        return self.tmux("capture-pane", "-p").stdout

    def line_with(self, *words):
        def find():
            lines = self.text().splitlines()
            return next((line for line in lines if all(word in line for word in words)), None)

        return wait_until(find, self.text)

    def quit(self):
        self.tmux("send-keys", "q")
        wait_until(lambda: self.tmux("has-session").returncode, self.text)


@pytest.fixture
def terminal(node):
    terminal = Terminal(node)
    yield terminal
    terminal.tmux("kill-server")


def test_the_screen_and_its_snapshot_show_what_the_gpu_did(node, terminal):
    terminal.start()
    terminal.line_with("MIGraphX", "MI300X")
    terminal.line_with("p50", "p99")
    terminal.line_with("Power", "569", "750")
    terminal.line_with("mlir_convolution_add_relu", "230", "MLIR")
    terminal.line_with("gpu::hip_gemm", "60.0", "hipBLASLt")
    terminal.tmux("send-keys", "s")
    (snapshot,) = wait_until(lambda: list(node.folder.glob("*.txt")), terminal.text)
    terminal.quit()
    assert "\nTotal instructions time: 0.385ms\n" in snapshot.read_text()


def test_a_compile_that_blocks_shows_its_stage_and_can_be_quit(node, terminal):
    node.set_faults("compile-blocks")
    terminal.start()
    (blocked,) = wait_until(lambda: node.calls("blocked"), terminal.text)
    wait_until(lambda: "compiling" in terminal.text().lower(), terminal.text)
    terminal.quit()
    assert not psutil.pid_exists(int(blocked.split()[1]))
