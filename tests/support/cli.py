"""Running onnxtop as a user does."""

import json
import os
import subprocess
import sys
import textwrap

ONNXTOP = [sys.executable, "-P", "-m", "onnxtop.tui"]


def environment(changes):
    """Ours, with changes. A PYTHONPATH goes before our own, which may be what finds onnxtop."""
    paths = os.pathsep.join(
        filter(None, (each.get("PYTHONPATH") for each in (changes, os.environ)))
    )
    return os.environ | changes | {"PYTHONPATH": paths}


def onnxtop(*arguments, env=None, **keywords):
    """Run one command to its end. No command may ever show a traceback."""
    done = subprocess.run(
        [*ONNXTOP, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=environment(env or {}),
        **keywords,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def result_of(code, env, **keywords):
    """Run code in a process of its own, and return the value that it leaves in `result`."""
    report = "import msgspec; print(msgspec.json.encode(result).decode())"
    done = subprocess.run(
        [sys.executable, "-c", f"{textwrap.dedent(code)}\n{report}"],
        env=environment(env),
        capture_output=True,
        text=True,
        **keywords,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)
