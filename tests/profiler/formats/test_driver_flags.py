import shlex

import pytest

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.driver_flags import ADVICE
from onnxtop.profiler.formats.flags import read_flags, run_settings
from onnxtop.profiler.settings import RunSettings
from onnxtop.tui.commands.parser import LIVE, build_parser
from tests.support.cli import onnxtop
from tests.support.project import ROOT

# Every flag that `perf` has in MIGraphX 2.16, by src/driver/main.cpp.
WORKING = [
    "--onnx", "--gpu", "--cpu", "--batch 2", "--input-dim @x 1", "--dim-param @n 1", "--fill0 x",
    "--fill1 x", "--load-arg @x f", "--enable-offload-copy", "--disable-fast-math",
    "--exhaustive-tune", "--fp16", "--bf16", "--int8", "--fp8", "--iterations 5", "-n 5",
    "--detailed", "-d", "--json",
]  # fmt: skip
ADVISED = [
    "--test", "--tf", "--migraphx", "--migraphx-json", "--nhwc", "--nchw",
    "--skip-unknown-operators", "--debug-symbols", "--trim 3", "-t 3", "--trim-size 2", "-s 2",
    "--dyn-input-dim @x [1]", "--ref", "--default-dyn-dim {min:1}", "--output-names a b",
    "--optimize", "-O", "--mlir", "--replace-literals", "--apply-pass dce", "-p dce",
    "--strip-context", "--graphviz", "-g", "--brief", "--cpp", "--python", "--py", "--text",
    "--binary", "--netron", "--output a.mxr", "-o a.mxr", "--int4-weights", "--log-level 3",
    "--log-file a b",
]  # fmt: skip


def settings_of(line, command="perf"):
    return run_settings(build_parser(command).parse_args(shlex.split(line)))


@pytest.mark.parametrize("words", WORKING)
def test_a_flag_that_means_something_here_is_taken(words):
    assert settings_of(f"m.onnx {words}").model == "m.onnx"


@pytest.mark.parametrize("words", ADVISED)
@pytest.mark.parametrize("line", ["m.onnx {}", "{} m.onnx", "{}"])
def test_any_other_gets_one_line_of_advice(words, line):
    with pytest.raises(InputError, match=rf"^{words.split()[0]} is for migraphx-driver only: .+$"):
        settings_of(line.format(words))


@pytest.mark.parametrize("command", [LIVE, "perf", "verify", "tune", "configs"])
def test_every_command_that_runs_a_model_takes_them(command):
    settings = settings_of("--onnx m.onnx --gpu --disable-fast-math --fp16", command)
    assert settings == RunSettings(model="m.onnx", provider="gpu", fp16=True)


@pytest.mark.parametrize(
    ("flags", "provider"),
    [
        ("--cpu", "cpu"),
        ("--cpu --gpu", "gpu"),
        ("--gpu --cpu", "cpu"),
        ("--provider auto --gpu", "gpu"),
        ("--provider rocm --gpu", "rocm"),
        ("--gpu --provider rocm", "rocm"),
    ],
)
def test_the_last_target_wins_but_gpu_keeps_a_named_one(flags, provider):
    assert read_flags(flags.split()) == {"provider": provider}


def test_a_range_of_sizes_gets_advice():
    with pytest.raises(InputError, match="a run has one shape, so give one size"):
        settings_of("m.onnx --dim-param @n '{min:1, max:4}'")


def test_gpu_never_runs_on_the_cpu():
    done = onnxtop("perf", "--onnx", "sample:tiny", "--gpu", "-n", 1)
    if done.returncode == 0:
        assert "\nDevice: GPU " in done.stdout
    else:
        assert (done.returncode, done.stdout) == (3, "")
        assert "provider" in done.stderr


def test_the_manual_names_every_flag_that_gets_advice():
    manual = (ROOT / "docs/commands.md").read_text()
    assert [flag for flags in ADVICE for flag in flags.split() if f"`{flag}`" not in manual] == []
