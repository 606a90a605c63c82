"""However a command ends, status 1 is kept for a verdict, and Ctrl+C prints no traceback."""

import subprocess
import sys

import pytest

from tests.support.cli import ONNXTOP
from tests.support.reports import FOOTER

# Runs `show`, with a fault at the moment when a module is first imported.
FAULT_AT_IMPORT = """
import runpy, signal, sys

class Finaliser:
    def __del__(self):
        raise KeyboardInterrupt

def swallowed_interrupt():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise ImportError("initialisation failed") from None

class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            {fault}

sys.meta_path.insert(0, Finder())
sys.argv[1:] = ["show", "-"]
runpy.run_module("onnxtop.tui", run_name="__main__")
"""
LATE = "onnxtop.profiler.formats.opening"
EARLY_AND_LATE = ["onnxtop.tui.console", "onnxtop.profiler.errors", "argparse", "msgspec", LATE]


def show_with(fault, module):
    code = FAULT_AT_IMPORT.format(module=module, fault=fault)
    return subprocess.run(
        [sys.executable, "-P", "-c", code], input=FOOTER, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("fault", "module"),
    [
        *(("signal.raise_signal(signal.SIGINT)", m) for m in ["onnxtop.tui.cli", *EARLY_AND_LATE]),
        ("swallowed_interrupt()", LATE),
        ("Finaliser()", LATE),
    ],
)
def test_ctrl_c_during_start_up_is_quiet(fault, module):
    done = show_with(fault, module)
    assert (done.returncode, done.stdout) == (130, "")
    assert done.stderr in ("", "onnxtop: interrupted\n")


@pytest.mark.parametrize("module", EARLY_AND_LATE)
@pytest.mark.parametrize(
    ("error", "message"),
    [
        ("MemoryError", "out of memory"),
        ("ImportError('no libz.so')", "cannot load a package that it needs: no libz.so"),
    ],
)
def test_a_failure_of_the_machine_is_one_line_and_status_3(module, error, message):
    done = show_with(f"raise {error}", module)
    assert (done.returncode, done.stderr) == (3, f"onnxtop: {message}\n")


def test_a_bug_is_a_traceback_and_status_3():
    done = show_with("raise RecursionError", LATE)
    assert done.returncode == 3
    assert done.stderr.startswith("Traceback")
    assert done.stderr.endswith("onnxtop: internal error: RecursionError()\n")


@pytest.mark.parametrize("closing", [">&-", "2>&-"])
def test_a_closed_stream_changes_no_verdict(tmp_path, closing):
    (tmp_path / "a.txt").write_text(FOOTER)
    command = ["sh", "-c", f'"$@" {closing}', "sh", *ONNXTOP, "compare", "a.txt", "a.txt"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
