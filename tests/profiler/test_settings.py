import contextlib
import shlex

from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.settings import RunSettings
from onnxtop.tui.cli import build_parser
from onnxtop.tui.console.run_options import parse_input_dims, run_settings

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
        assert all(size >= 0 for shape in parse_input_dims(words).values() for size in shape)
