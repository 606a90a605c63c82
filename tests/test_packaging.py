import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from onnxtop.tui.cli import COMMANDS, LIVE

ROOT = Path(__file__).parent.parent


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def test_every_folder_of_code_is_in_the_wheel():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = {
        ".".join(["onnxtop", *file.parent.relative_to(ROOT).parts])
        for top in setuptools["package-dir"].values()
        for file in (ROOT / top).rglob("*.py")
    }
    assert folders == set(setuptools["packages"])


@pytest.mark.parametrize("command", [LIVE, *COMMANDS])
def test_help_imports_nothing_heavy(command):
    modules = modules_after(f"from onnxtop.tui.cli import build_parser; build_parser({command!r})")
    assert not modules & {"numpy", "onnx", "onnxruntime", "textual"}


def test_the_front_process_of_perf_loads_neither_the_screen_nor_the_runtime():
    modules = modules_after(
        "from onnxtop.tui.cli import main; main('perf sample:tiny -n1'.split())"
    )
    assert "onnxtop.profiler.formats.report.writing" in modules
    assert not modules & {"onnx", "onnxruntime", "textual"}
