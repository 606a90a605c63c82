"""All that `doctor` has seen, as one file from which another machine can repeat its checks."""

import contextlib
import getpass
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.files import read_within, write_new
from onnxtop.profiler.frame import Setup
from onnxtop.profiler.workflows.doctor.check import Check
from onnxtop.profiler.workflows.doctor.trial import Trial
from onnxtop.profiler.workflows.doctor.trial_checks import check_trial

MAX_BYTES = 32 * 2**20


class Bundle(msgspec.Struct):
    bundle_version: Literal[1]
    system: str
    """The versions of onnxtop, Python and the operating system, on one line."""
    packages: dict[str, str] = {}
    machine_checks: list[Check] = []
    """Those that only the machine itself can make."""
    trials: list[Trial] = []

    @property
    def profiled(self) -> Setup | None:
        """What the sample ran on, if it did."""
        frames = (trial.frame for trial in self.trials if trial.frame and trial.failure is None)
        return next((frame.setup for frame in frames), None)

    def replay(self) -> Iterator[Check]:
        """The machine's checks as they were, and those of the runs made again."""
        yield from self.machine_checks
        for trial in self.trials:
            yield from check_trial(trial)


def save_bundle(bundle: Bundle, path: Path) -> None:
    # Bytes stay bytes until then, or a user's name could be found in their base64.
    document = _anonymised(msgspec.to_builtins(bundle, builtin_types=[bytes]))
    write_new(path, msgspec.json.encode(document).decode() + "\n")


def read_bundle(path: Path) -> Bundle:
    try:
        data = read_within(path, MAX_BYTES)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    try:
        return msgspec.json.decode(data, type=Bundle)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is not a bundle that this onnxtop can read: {error}") from None


def anonymous(text: str) -> str:
    """Take the home folder, the user's name and the machine's out of what messages quote."""
    text = re.sub(r"(?<=\bhostname=)\S+", "$HOSTNAME", text)  # in ONNX Runtime's GPU errors
    given = os.environ.get("HOME", "").rstrip("/")
    for home in (os.path.realpath(given), given) if given else ():
        text = re.sub(rf"(?<![\w/]){re.escape(home)}(?![\w.-])", "~", text)
    with contextlib.suppress(KeyError, OSError):  # a container's user may have no name
        name = re.escape(getpass.getuser())
        text = re.sub(rf"(/(?:[\w.-]*[._-])?){name}(?![^\W_])", r"\1$USER", text)
    return text


def _anonymised(value: object) -> object:
    """Plain data without the user, or the name of the machine, which is often theirs too."""
    if isinstance(value, str):
        return anonymous(value).encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {key: _anonymised(item) for key, item in value.items() if key != "host"}
    if isinstance(value, list | tuple):
        return [_anonymised(item) for item in value]
    return value
