"""Running onnxtop as a user does."""

import os
import subprocess
import sys

ONNXTOP = [sys.executable, "-P", "-m", "onnxtop.tui"]


def onnxtop(*arguments, env=None, **keywords):
    """Run one command to its end. No command may ever show a traceback."""
    done = subprocess.run(
        [*ONNXTOP, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        **keywords,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done
