import subprocess

import pytest

from tests.support.cli import ONNXTOP
from tests.support.hosts.cluster import NODES, own_network, running_slurm
from tests.support.hosts.nodes import Nodes
from tests.support.hosts.sshd import serving_ssh


@pytest.fixture
def nodes(account):
    nodes = Nodes(account)
    for node in NODES:
        nodes.add(node)
    yield nodes
    nodes.kill()


@pytest.fixture
def ssh(account):
    """The user's ssh reaches the nodes, which are all on the loopback address."""
    with serving_ssh(account.root / "ssh", dict.fromkeys(NODES, "127.0.0.1")) as folder:
        account.environment["PATH"] = f"{folder}:{account.environment['PATH']}"
        yield


@pytest.fixture
def network():
    with own_network() as network:
        yield network


@pytest.fixture
def ssh_in_network(account, network):
    """The same inside `network`, where each node has an address of its own."""
    with serving_ssh(account.root / "ssh", NODES, network.inside) as folder:
        account.environment["PATH"] = f"{folder}:{account.environment['PATH']}"
        yield


@pytest.fixture
def run(account):
    """Run onnxtop to its end, as the account's user and with no terminal."""

    def run(*arguments, before=()):
        command = [*before, *ONNXTOP, *map(str, arguments)]
        where = {"cwd": account.folder, "env": account.environment, "stdin": subprocess.DEVNULL}
        done = subprocess.run(command, capture_output=True, text=True, **where)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def slurm(account, network, tmp_path_factory):
    with running_slurm(tmp_path_factory.mktemp("slurm"), network) as slurm:
        account.environment |= slurm.environment
        yield slurm
