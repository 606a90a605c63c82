"""The far side of a link: a folder for each node, and the command that starts onnxtop in it."""

import contextlib
import shlex

import psutil

from tests.support.cli import ONNXTOP
from tests.support.hosts.sshd import write_script


class Nodes:
    """Whatever runs in a node's folder was started by the test."""

    def __init__(self, account):
        self._root, self._environment = account.root / "nodes", account.environment
        self._root.mkdir()
        enter = f'cd {shlex.quote(str(self._root))}/"${{SLURMD_NODENAME:-$NODE}}" && . ./profile'
        script = f'{enter}\nexec {shlex.join(ONNXTOP)} "$@"'
        self.command = str(write_script(self._root / "onnxtop", script))

    def add(self, node, login="", **variables):
        """Make or change a node, and return its folder. `login` is run before onnxtop."""
        (self._root / node).mkdir(exist_ok=True)
        exports = (shlex.quote(f"{k}={v}") for k, v in (self._environment | variables).items())
        (self._root / node / "profile").write_text(f"export {' '.join(exports)}\n{login}\n")
        return self._root / node

    def processes(self, node=None, word=""):
        """Those of one node or of all, with an argument that starts with `word`."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                is_there = process.cwd().startswith(str(self._root / (node or "")))
                if is_there and any(each.startswith(word) for each in process.cmdline()):
                    found.append(process)
        return found

    def runners(self, node=None):
        return self.processes(node, "onnxtop.profiler.runner")

    def kill(self, node=None, word=""):
        for process in self.processes(node, word):
            with contextlib.suppress(psutil.Error):
                process.kill()
