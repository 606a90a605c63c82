import contextlib
import json
import re
import shlex

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.flags import read_flags, run_settings
from onnxtop.profiler.options import NamedShapes, Trait
from onnxtop.profiler.settings import OPTIONS, RunSettings, options_with
from onnxtop.tui.commands.parser import build_parser
from tests.saved_formats.documents import FULL_SNAPSHOT
from tests.support.project import ROOT

NAMES = st.text("ab /:'$[]=@é", min_size=1)
SIZES = st.integers(0, 5000)


@given(
    st.builds(
        RunSettings,
        model=NAMES,
        batch=st.none() | st.integers(1, 64),
        fp16=st.booleans(),
        provider_options=st.dictionaries(st.text("ab_", min_size=1), NAMES),
        input_dims=st.dictionaries(NAMES, st.lists(SIZES).map(tuple)),
        dim_params=st.dictionaries(NAMES, SIZES),
        fill1=st.lists(NAMES).map(tuple),
    )
)
def test_the_printed_command_line_repeats_the_run(settings):
    _, command, *words = shlex.split(settings.command_line("perf"))
    assert run_settings(build_parser(command).parse_args(words)) == settings


@given(st.lists(st.text("@x0-9²٣ .")))
def test_any_words_give_shapes_or_a_clear_error(words):
    with contextlib.suppress(InputError):
        assert all(
            size >= 0
            for shape in NamedShapes("SIZE").read("--input-dim", words).values()
            for size in shape
        )


def test_every_option_is_written_as_it_is_read():
    saved = json.loads(FULL_SNAPSHOT.read_text())["frame"]["settings"]
    for field, value in msgspec.convert(saved, RunSettings).given(*OPTIONS).items():
        flags = RunSettings(model="m", **{field: value}).flags(field)
        assert flags[0] == OPTIONS[field].flag
        assert msgspec.to_builtins(read_flags(flags)) in ({field: value}, {field: saved[field]})


def test_paths_are_found_in_every_shape_of_option():
    settings = RunSettings(
        model="m", inputs="a", custom_op_libraries=("b", "c"), load_args={"x": "d"}, fill0=("e",)
    )
    assert sorted(settings.paths()) == ["a", "b", "c", "d"]
    assert settings.paths("inputs", "fill0") == ["a"]
    assert settings.with_paths(str.upper) == RunSettings(
        model="m", inputs="A", custom_op_libraries=("B", "C"), load_args={"x": "D"}, fill0=("e",)
    )


def test_an_option_that_takes_a_file_is_declared_a_path():
    metavars = {f: str(each.syntax.argparse_keywords.get("metavar")) for f, each in OPTIONS.items()}
    taking_files = [field for field, words in metavars.items() if re.search("FILE|PATH|DIR", words)]
    assert taking_files == list(options_with(Trait.PATH))


@pytest.mark.parametrize(("field", "option"), OPTIONS.items(), ids=OPTIONS)
def test_every_option_is_in_the_manual(field, option):
    assert re.search(rf"`{option.flag}[` ]", (ROOT / "docs/commands.md").read_text())
    if option.flag != f"--{field.replace('_', '-')}":
        assert f"`{field}=" in (ROOT / "docs/python.md").read_text()


@pytest.mark.parametrize("budget", ["0", "-1", "nan", "inf"])
def test_a_latency_budget_is_a_time(budget):
    with pytest.raises(InputError, match=r"^--latency-budget: must be (above 0|at most 10+)$"):
        RunSettings.checked(model="m", **read_flags([f"--latency-budget={budget}"]))
