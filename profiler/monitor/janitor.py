"""A temporary folder, and a runner, that go however the front process ends."""

import contextlib
import os
import secrets
import subprocess
import tempfile
import threading
import weakref
from pathlib import Path
from typing import IO

EXIT_WAIT_S = 1.5

# A runner deep in a compile holds the GIL and notices nothing, and a killed front process cleans
# up nothing. This shell waits for an empty line on its pipe, the leash, or for the pipe to close,
# which happens however the front process ends.
_JANITOR = """
trap '' HUP INT QUIT TERM
read -r runner; [ -z "$runner" ] || { read -r _; kill -s KILL -- "-$runner"; }
rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
"""

# A fork of the program that calls `profile` inherits every pipe, and would keep them from closing.
# So none happens in the middle of a launch, and one that happens later lets go of the leashes.
LAUNCHING = threading.Lock()
_LEASHES: weakref.WeakSet[IO[bytes]] = weakref.WeakSet()


def _let_go_after_fork() -> None:
    LAUNCHING.release()
    for leash in _LEASHES:
        leash.close()


os.register_at_fork(
    before=LAUNCHING.acquire,
    after_in_parent=LAUNCHING.release,
    after_in_child=_let_go_after_fork,
)


class Janitor:
    """Makes a folder that only this user can enter, or raises `OSError`."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.gettempdir(), f"onnxtop-{secrets.token_hex(8)}")
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _JANITOR, "onnxtop-janitor", self.folder],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
            start_new_session=True,  # so Ctrl+C and Ctrl+Z do not reach it
        )
        assert self._shell.stdin
        self._leash = self._shell.stdin
        _LEASHES.add(self._leash)
        self.folder.mkdir(mode=0o700)  # only now that there is someone to remove it

    @property
    def has_cleaned_up(self) -> bool:
        return self._leash.closed

    def take_charge_of(self, runner: int) -> None:
        """Have it kill the group of this process too."""
        self._leash.write(b"%d\n" % runner)

    def clean_up(self) -> None:
        with contextlib.suppress(OSError), self._leash:  # it may have been killed
            self._leash.write(b"\n")
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._shell.wait(EXIT_WAIT_S)
