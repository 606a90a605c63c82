"""Three nodes in a network namespace of their own, reached by a real sshd or a real Slurm.

Slurm listens on every interface, here with no authentication, so it must never run outside one.
"""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.account import wait_until

NODES = {"n1": "192.0.2.1", "n2": "192.0.2.2", "n3": "192.0.2.3"}

_PATH = f"{os.environ['PATH']}:/usr/sbin"
_SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/pgid
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
GresTypes=gpu
MailProg=/bin/true
StateSaveLocation={root}
SlurmctldPidFile={root}/controller.pid
SlurmctldLogFile={root}/controller.log
SlurmdSpoolDir={root}/%n
SlurmdPidFile={root}/%n.pid
SlurmdLogFile={root}/%n.log
{nodes}
PartitionName=gpu Nodes=ALL Default=YES State=UP
"""


class Network:
    """It lasts as long as its one process. `inside` goes before a command that is to run in it."""

    def __init__(self, pid):
        self.inside = [shutil.which("nsenter"), f"--net=/proc/{pid}/ns/net"]
        self._ip("link", "set", "lo", "up")
        for node in NODES:
            self.connect(node)

    def connect(self, node):
        self._ip("address", "replace", f"{NODES[node]}/32", "dev", "lo")

    def cut(self, node):
        """From now on its packets vanish, and neither end is told."""
        self._ip("address", "delete", f"{NODES[node]}/32", "dev", "lo")

    def _ip(self, *arguments):
        subprocess.run([*self.inside, shutil.which("ip", path=_PATH), *arguments], check=True)


@contextlib.contextmanager
def own_network():
    _require("ip", "nsenter", "unshare")
    holder = ["unshare", "--net", "sh", "-c", "echo ready; exec cat"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(holder, text=True, **pipes) as process:
        if not process.stdout.readline():
            pytest.skip(f"a network namespace takes root: {process.stderr.read().strip()}")
        yield Network(process.pid)


class Slurm:
    """A controller and the nodes' daemons. Each node has two GPUs, as far as Slurm knows."""

    def __init__(self, root, network):
        self.environment = {"SLURM_CONF": str(root / "slurm.conf")}
        self.daemons = {}
        self._root, self._network = root, network

    def start(self):
        nodes = (
            f"NodeName={name} NodeAddr={address} Port={6820 + number} CPUs=4 Gres=gpu:2"
            for number, (name, address) in enumerate(NODES.items())
        )
        host, user = socket.gethostname().partition(".")[0], getpass.getuser()
        text = _SLURM_CONF.format(host=host, user=user, root=self._root, nodes="\n".join(nodes))
        (self._root / "slurm.conf").write_text(text)
        (self._root / "gres.conf").write_text("Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        self._start("controller", "slurmctld", "-c")
        for node in NODES:
            self._start(node, "slurmd", "-N", node)
        self.wait_until_idle()

    def wait_until_idle(self):
        wait_until(lambda: self.ask("sinfo", "-ho", "%D %T") == "3 idle", self._logs)

    def ask(self, *command):
        command = [*self._network.inside, *command]
        return subprocess.run(
            command, env=self._variables, capture_output=True, text=True
        ).stdout.strip()

    def stop(self):
        for daemon in self.daemons.values():
            daemon.kill()
            daemon.wait()

    @property
    def _variables(self):
        return {"PATH": _PATH} | self.environment

    def _start(self, name, program, *flags):
        command = [*self._network.inside, program, "-D", *flags]
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        self.daemons[name] = subprocess.Popen(command, env=self._variables, cwd=self._root, **quiet)

    def _logs(self):
        return "\n".join(map(Path.read_text, self._root.glob("*.log")))


@contextlib.contextmanager
def running_slurm(root, network):
    _require("slurmctld", "slurmd", "srun")
    slurm = Slurm(root, network)
    try:
        slurm.start()
        yield slurm
    finally:
        slurm.stop()


def _require(*programs):
    if missing := [name for name in programs if not shutil.which(name, path=_PATH)]:
        pytest.skip(f"{', '.join(missing)} is not installed")
