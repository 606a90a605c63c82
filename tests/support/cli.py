"""Running onnxtop as a user does."""

import json
import os
import subprocess
import sys
import textwrap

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


def result_of(code, env, **keywords):
    """Run code in a process of its own, and return the value that it leaves in `result`."""
    report = "import msgspec; print(msgspec.json.encode(result).decode())"
    done = subprocess.run(
        [sys.executable, "-c", f"{textwrap.dedent(code)}\n{report}"],
        env=os.environ | env,
        capture_output=True,
        text=True,
        **keywords,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)
