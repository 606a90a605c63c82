"""How an agent is started on another host, and what it means when that fails.

No model, path or option is ever on a launcher's command line: they travel as messages.
"""

import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.version import VERSION

AGENT_FLAG = "--agent"
DEFAULT_COMMAND = "onnxtop"
HOST_PLACE = "{host}"

# ssh puts the name into the user's ProxyCommand, which a shell then reads.
_HOST = re.compile(r"\w[\w.@:/+-]{0,252}", re.ASCII)
_NOT_FOUND = (126, 127)
_SSH_FAILED = 255  # any other status is that of the command there
_NAME_IT = "or say how it starts there, as in --remote-command /path/to/venv/bin/onnxtop"
_SSH_CURES = {
    "Permission denied (": "load your key with ssh-add, or install it with 'ssh-copy-id {}'",
    "Host key verification failed": "check the host's key by running 'ssh {}' once",
}


class Launcher(NamedTuple):
    """A command whose stdin and stdout reach an agent."""

    host: str
    arguments: tuple[str, ...]
    environment: Mapping[str, str] | None = None


class Loss(NamedTuple):
    """Why there is no agent, with the cure where one is known."""

    cause: str
    is_unreachable: bool = True
    """False where the host has answered, and its onnxtop is at fault."""


NO_AGENT = Loss(f"no onnxtop answered: install it there, {_NAME_IT}", is_unreachable=False)


def checked_host(name: str) -> str:
    if not (isinstance(name, str) and _HOST.fullmatch(name)):
        raise InputError(
            f"{name!r:.80} is not a host's name, which starts with a letter or digit "
            "and has only those and . _ - @ : / +"
        )
    return name


def through_ssh(host: str, command: str | None) -> Launcher:
    """The user's own ssh. `command` is for the shell there, so it may set up an environment."""
    options = ("-T", "-o", "BatchMode=yes", "-o", "RemoteCommand=none")
    line = f"{command or DEFAULT_COMMAND} {AGENT_FLAG}"
    return Launcher(host, ("ssh", *options, "--", checked_host(host), line))


def through_template(template: str, host: str, command: str | None) -> Launcher:
    """Any other launcher, such as `kubectl exec -i {host} --`. No shell here reads it."""
    words = [
        word.replace(HOST_PLACE, checked_host(host)) for word in words_of("--launcher", template)
    ]
    program = words_of("--remote-command", command or DEFAULT_COMMAND)
    return Launcher(host, (*words, *program, AGENT_FLAG))


def words_of(flag: str, text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"{flag}: {str(error).lower()}") from None


def launcher_for(host: str | None, command: str | None) -> Launcher | None:
    """The launcher that `--host` and `--remote-command` ask for. None runs here."""
    if host is None and command is not None:
        raise InputError("--remote-command does nothing without --host")
    return None if host is None else through_ssh(host, command)


def unlike_release(found: str) -> Loss:
    cause = f"its onnxtop is {found}, and this is {VERSION}: install the same there, {_NAME_IT}"
    return Loss(cause, is_unreachable=False)


def failure_to_start(launcher: Launcher, status: int, last_words: str) -> Loss:
    """Why a launcher has ended before any agent spoke."""
    if status in _NOT_FOUND or "executable file not found" in last_words:
        cause = f"onnxtop was not found ({last_words}): install it there, {_NAME_IT}"
        return Loss(cause, is_unreachable=False)
    if f"unrecognized arguments: {AGENT_FLAG}" in last_words:
        return unlike_release("an older one")
    for sign, cure in _SSH_CURES.items():
        if sign in last_words:
            return Loss(f"{last_words.rstrip('.')}: {cure.format(launcher.host)}")
    if status == 0:
        return NO_AGENT
    program = launcher.arguments[0]
    has_answered = program == "ssh" and 0 < status < _SSH_FAILED
    return Loss(last_words or f"{program} ended with status {status}", not has_answered)
