"""Pressing Ctrl+C in a batch command."""

import signal
import subprocess

from tests.support.cli import ONNXTOP


def interrupt(*arguments, at, **keywords):
    """Run a command until a line of its progress starts with `at`, then interrupt it."""
    with subprocess.Popen(
        [*ONNXTOP, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **keywords,
    ) as process:
        next(line for line in process.stderr if line.startswith(at))
        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate()
    assert process.returncode == 130, stderr
    return stdout, stderr
