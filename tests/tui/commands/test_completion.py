"""The scripts, in the real shells."""

import os
import pty
import re
import shutil
import subprocess

import pytest

from onnxtop.profiler.formats.driver_flags import ADVICE
from onnxtop.tui.commands.parser import COMMANDS, LIVE, build_parser
from tests.support.cli import onnxtop

_INTERACTIVE = {
    "bash": (["bash", "--norc", "-i"], "source ./script"),
    "zsh": (["zsh", "-f", "-i"], "autoload -U compinit; compinit -u -D; source ./script"),
}
CASES = {
    "ver": "verify",
    "sample:ti": "sample:tiny",
    "my": "my model.onnx",
    "--prov cpu --fixed-s": "--prov cpu --fixed-shapes",
    "perf sample:res": "perf sample:resnet50",
    "perf my": "perf my model.onnx",
    "perf ver": "perf ver",
    "perf x --provider mig": "perf x --provider migraphx",
    "perf x --batch my": "perf x --batch my",
    "perf x --inputs da": "perf x --inputs data.npz",
    "perf --fp16 sample:b": "perf --fp16 sample:bert-base",
    "tune x --bud": "tune x --budget",
    "sw": "sweep",
    "sweep x --ov": "sweep x --over",
    "perf x --lat": "perf x --latency-budget",
    "verify x --bud": "verify x --bud",
    "compare data.npz my": "compare data.npz my model.onnx",
    "doctor --tracer cu": "doctor --tracer cupti",
    "show x --theme colo": "show x --theme colorblind",
    "completion z": "completion zsh",
}


@pytest.fixture
def folder(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (tmp_path / "script").write_text(onnxtop("completion", shell, check=True).stdout)
    for name in ("my model.onnx", "data.npz"):
        (tmp_path / name).touch()
    return tmp_path


def type_with_tab(command, setup, lines, folder):
    """The arguments that onnxtop gets after each line is typed, then Tab and Enter."""
    ours, theirs = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "TERM": "vt100"}
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(
        command, cwd=folder, env=environment, start_new_session=True, **streams
    ) as process:

        def enter(keys):
            os.write(ours, f"{keys}\n".encode())
            screen = ""
            while not (found := re.search(r"GOT<(.*)>.*READY>", screen, re.DOTALL)):
                screen += os.read(ours, 4096).decode()
            return found[1].partition(">")[0]

        try:
            enter(f"""{setup}; PS1=READ'Y>'; onnxtop() {{ echo GO"T<$*>"; }}; onnxtop""")
            return [enter(f"onnxtop {line}\t") for line in lines]
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def fish_completions(lines, folder):
    script = "source ./script; for line in $argv; complete -C $line; echo ==; end"
    done = subprocess.run(
        ["fish", "--no-config", "-c", script, *(f"onnxtop {line}" for line in lines)],
        cwd=folder,
        capture_output=True,
        text=True,
        check=True,
        env={"PATH": os.environ["PATH"], "HOME": str(folder)},
    )
    assert done.stderr == ""
    blocks = done.stdout.split("==\n")[:-1]
    return [[row.partition("\t")[0] for row in block.splitlines()] for block in blocks]


@pytest.mark.parametrize("shell", _INTERACTIVE)
def test_tab_completes(shell, folder):
    completed = type_with_tab(*_INTERACTIVE[shell], CASES, folder)
    assert dict(zip(CASES, completed, strict=True)) == CASES


@pytest.mark.parametrize("shell", ["zsh"])
def test_zsh_loads_it_from_fpath(shell, folder):
    (folder / "script").rename(folder / "_onnxtop")
    setup = "fpath+=($PWD); autoload -U compinit; compinit -u -D"
    assert type_with_tab(_INTERACTIVE[shell][0], setup, ["tu"], folder) == ["tune"]


@pytest.mark.parametrize("shell", ["fish"])
def test_fish_completes(shell, folder):
    for (typed, whole), offers in zip(CASES.items(), fish_completions(CASES, folder), strict=True):
        assert offers == ([] if whole == typed else [whole[typed.rfind(" ") + 1 :]]), typed


@pytest.mark.parametrize("shell", ["fish"])
def test_every_flag_of_every_parser_is_offered(shell, folder):
    lines = [f"{command} --" for command in COMMANDS] + ["--"]
    for command, offers in zip([*COMMANDS, LIVE], fish_completions(lines, folder), strict=True):
        flags = build_parser(command)._option_string_actions.keys() - " ".join(ADVICE).split()
        assert set(offers) == {flag for flag in flags if flag.startswith("--")} - {"--agent"}
