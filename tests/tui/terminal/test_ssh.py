"""The live view through a real sshd, which the test starts on the loopback address."""

import shlex

import pytest

from tests.support.account import TINY, wait_until
from tests.support.hosts.sshd import serving_ssh
from tests.support.terminals import FIGURES


@pytest.fixture
def ssh(account):
    """The command that runs the live view on the far side."""
    variables = [f"{name}={value}" for name, value in account.environment.items()]
    remote = f"cd {shlex.quote(str(account.folder))} && {shlex.join(['env', *variables, *TINY])}"
    with serving_ssh(account.root / "ssh", {"node": "127.0.0.1"}) as folder:
        yield [folder / "ssh", "-t", "node", remote]


def test_a_dropped_link_is_recovered_from(account, start, ssh):
    first = start(ssh)
    first.wait_for(FIGURES)
    first.process.kill()

    account.assert_nothing_is_left()
    [(path, snapshot)] = account.recovered().items()
    assert snapshot["rate"] > 0

    second = start(ssh)
    second.wait_for(str(path))
    second.wait_for(FIGURES)
    second.type(b"s")
    wait_until(account.snapshots)
    second.type(b"q")

    assert second.status() == 0
    second.assert_restored()
    account.assert_nothing_is_left()
