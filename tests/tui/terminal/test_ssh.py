"""The live view through a real sshd, which the test starts on the loopback address."""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.account import TINY, wait_until
from tests.support.terminals import FIGURES

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
PRIVILEGE_FOLDER = Path("/run/sshd")

pytestmark = pytest.mark.skipif(not (SSHD and shutil.which("ssh")), reason="OpenSSH is missing")


@pytest.fixture
def ssh(account):
    """The command that runs the live view on the far side."""
    root = account.root
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", root / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (root / "known_hosts").write_text(f"[127.0.0.1]:{port} {(root / 'host.pub').read_text()}")
    (root / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {root}/host\nAuthorizedKeysFile {root}/user.pub\n"
        "AuthenticationMethods publickey\nStrictModes no\nPermitUserRC no\nPidFile none\n"
    )
    (root / "ssh_config").write_text(
        f"Port {port}\nIdentityFile {root}/user\nIdentitiesOnly yes\nBatchMode yes\n"
        f"UserKnownHostsFile {root}/known_hosts\n"
    )
    variables = [f"{name}={value}" for name, value in account.environment.items()]
    remote = f"cd {shlex.quote(str(account.folder))} && {shlex.join(['env', *variables, *TINY])}"

    with contextlib.ExitStack() as cleanup:
        if os.geteuid() == 0 and not PRIVILEGE_FOLDER.exists():  # the service would have made it
            PRIVILEGE_FOLDER.mkdir(0o755)
            cleanup.callback(PRIVILEGE_FOLDER.rmdir)
        log = root / "sshd.log"
        log.touch()
        server = subprocess.Popen([SSHD, "-D", "-f", root / "sshd_config", "-E", log])
        cleanup.callback(server.wait)
        cleanup.callback(server.terminate)
        wait_until(lambda: "Server listening" in log.read_text(), log.read_text)
        client = ["ssh", "-t", "-F", root / "ssh_config", "127.0.0.1"]
        subprocess.run([*client, "true"], stdin=subprocess.DEVNULL, capture_output=True)
        if "account is locked" in log.read_text():
            pytest.skip("sshd lets nobody log in to this account")
        yield [*client, remote]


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
