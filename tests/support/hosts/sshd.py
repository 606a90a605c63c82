"""A real sshd, which lets in one key of the test's own."""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support.account import wait_until

SSH = shutil.which("ssh")
SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
PRIVILEGE_FOLDER = Path("/run/sshd")


@contextlib.contextmanager
def serving_ssh(root, hosts, inside=()):
    """Serve each of `hosts`, a name and its address, and yield a folder with an `ssh` for them.

    A login finds its host's name in $NODE. `inside` is the command that enters their network.
    """
    if not (SSH and SSHD):
        pytest.skip("OpenSSH is missing")
    root.mkdir()
    _configure(root, hosts)
    if os.geteuid() == 0:
        PRIVILEGE_FOLDER.mkdir(0o755, exist_ok=True)  # the service would have made it
    log = root / "sshd.log"
    log.touch()
    with subprocess.Popen([*inside, SSHD, "-D", "-f", root / "sshd_config", "-E", log]) as server:
        try:
            wait_until(lambda: "Server listening" in log.read_text(), log.read_text)
            trial = [*inside, root / "bin" / "ssh", next(iter(hosts)), "true"]
            subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True)
            if "account is locked" in log.read_text():
                pytest.skip("sshd lets nobody log in to this account")
            yield root / "bin"
        finally:
            server.terminate()


def _configure(root, hosts):
    """The host `stranger` has a key that is not let in. Any other name finds a closed port."""
    for key in ("host", "user", "stranger"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", root / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (root / "known_hosts").write_text(f"node {(root / 'host.pub').read_text()}")
    (root / "sshd_config").write_text(
        "".join(f"ListenAddress {address}:{port}\n" for address in set(hosts.values()))
        + f"HostKey {root}/host\nAuthorizedKeysFile {root}/user.pub\nAcceptEnv NODE\n"
        f"SetEnv HOME={root}\nAuthenticationMethods publickey\nStrictModes no\nPermitUserRC no\n"
        "PidFile none\n"
    )
    logins = [(name, address, "user") for name, address in hosts.items()]
    logins.append(("stranger", logins[0][1], "stranger"))
    (root / "ssh_config").write_text(
        "".join(
            f"Host {name}\nHostName {address}\nIdentityFile {root}/{key}\nSetEnv NODE={name}\n"
            for name, address, key in logins
        )
        + f"Host *\nHostName 127.0.0.2\nPort {port}\nIdentitiesOnly yes\nIdentityAgent none\n"
        f"BatchMode yes\nHostKeyAlias node\nUserKnownHostsFile {root}/known_hosts\n"
    )
    client = shlex.join([SSH, "-F", str(root / "ssh_config")])
    write_script(root / "bin" / "ssh", f'exec {client} "$@"')


def write_script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path
