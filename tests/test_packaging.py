import os
import subprocess
import sys
from collections import Counter

import pytest

from onnxtop.profiler.backends.registry import BACKENDS, PROVIDER_NAMES
from onnxtop.tui.commands.parser import COMMANDS, LIVE
from tests.support.project import PYPROJECT, ROOT

MOST_FILES = 19


def modules_after(code):
    script = f"import sys\n{code}\nprint(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def test_every_folder_of_code_is_in_the_wheel():
    setuptools = PYPROJECT["tool"]["setuptools"]
    folders = {
        ".".join(["onnxtop", *file.parent.relative_to(ROOT).parts])
        for top in setuptools["package-dir"].values()
        for file in (ROOT / top).rglob("*.py")
    }
    assert folders == set(setuptools["packages"])


@pytest.mark.parametrize("extra", ["migraphx", "rocm"])
def test_an_extra_for_amd_brings_its_sensors(extra):
    requirements = PYPROJECT["project"]["optional-dependencies"][extra]
    assert requirements == [f"onnxruntime-{extra}", "amdsmi"]


@pytest.mark.parametrize("command", [LIVE, *COMMANDS])
def test_help_imports_nothing_heavy(command):
    modules = modules_after(
        f"from onnxtop.tui.commands.parser import build_parser; build_parser({command!r})"
    )
    assert not modules & {"numpy", "onnx", "onnxruntime", "textual"}


def test_the_front_process_of_perf_loads_neither_the_screen_nor_the_runtime():
    modules = modules_after(
        "from onnxtop.tui.cli import main; main('perf sample:tiny -n1'.split())"
    )
    assert "onnxtop.profiler.formats.report.writing" in modules
    assert not modules & {"onnx", "onnxruntime", "textual"}


def test_no_folder_is_a_heap():
    files = (file for top in ("profiler", "tui", "tests") for file in (ROOT / top).rglob("*.py"))
    counts = Counter(file.parent for file in files)
    assert [folder for folder, count in counts.items() if count > MOST_FILES] == []


@pytest.fixture
def with_no_packages(tmp_path):
    """Run Python with the checkout and the standard library alone."""
    (tmp_path / "onnxtop").symlink_to(ROOT)

    def run(*arguments):
        command, env = (
            [sys.executable, "-SP", *arguments],
            os.environ | {"PYTHONPATH": str(tmp_path)},
        )
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return run


def test_tracers_load_with_no_packages(with_no_packages):
    tracers = [tracer for backend in BACKENDS for tracer in backend.device_tracers().values()]
    done = with_no_packages("-c", "\n".join(f"import {tracer.__module__}" for tracer in tracers))
    assert (done.returncode, done.stderr) == (0, "")
    assert "No module named 'msgspec'" in with_no_packages("-c", "import msgspec").stderr


def test_the_installer_picks_a_build_with_no_packages(with_no_packages):
    assert with_no_packages("-m", "onnxtop.profiler.backends.install").stdout[:-1] in PROVIDER_NAMES


def test_the_installer_keeps_a_build_that_is_there():
    command = [sys.executable, "-P", "-m", "onnxtop.profiler.backends.install"]
    assert subprocess.check_output(command) == b""
