import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from onnxtop.profiler.analysis.compare import compare
from onnxtop.profiler.formats.ci_table import markdown
from onnxtop.profiler.text import printable
from tests.support import frames

OLD = frames.untraced_frame()
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def at(total_ms):
    return frames.changed(OLD, timing=frames.timing(total_ms, 64, samples_ms=()))


def test_the_table_of_the_bot():
    rows = [compare("bert_fp16", OLD, at(11.1)), compare("gone", OLD, None)]
    assert markdown(rows) == (
        "| Test | Batch | Rate new | Rate old | Diff | Compare |\n"
        "| :--- | ---: | ---: | ---: | ---: | :---: |\n"
        "| bert_fp16 | 64 | 5,765.77 | 5,781.39 | -0.27% | :white_check_mark: |\n"
        "| gone | 64 | nan | 5,781.39 | nan% | :x: |\n"
        "\n"
        "This build is not recommended to merge :red_circle:\n"
    )


@pytest.mark.parametrize(
    ("times", "verdict"),
    [
        ([11.0], "This build is OK for merge :white_check_mark:"),
        ([11.0, 9.0], "Check results before merge :high_brightness:"),
        ([13.0, 9.0], "This build is not recommended to merge :red_circle:"),
    ],
)
def test_verdicts(times, verdict):
    assert verdict in markdown([compare("a", OLD, at(ms)) for ms in times]).splitlines()


def test_a_regression_is_explained():
    text = markdown([compare("net", frames.gpu_frame(), frames.gpu_frame(12.5))])
    assert "\n:red_circle: net\n- A run takes 1.430 ms more.\n- The difference is beyond" in text
    assert "\n| operator | `Conv` | 7.449 ms | 8.411 ms | +962 µs |\n" in text


MARKUP = [*"|`*_~[]<>&\\!#$: \n", "@user", ":x:", "<b>", "www.a.b", "&amp;", "[a](b)", "a", "\x1b"]


@given(st.lists(st.sampled_from(MARKUP), max_size=8))
def test_names_stay_text(pieces):
    name = f"a{''.join(pieces)}z"
    tokens = GITHUB.parse(markdown([compare(name, OLD, None, problems=[name])]))
    inlines = [token.children for token in tokens if token.type == "inline"]
    shown = ["".join(child.content for child in children) for children in inlines]
    assert shown[6:12] == [printable(name), "64", "nan", "5,781.39", "nan%", ":x:"]
    assert shown[-1] == f"Warning: {printable(name)}"
    assert {child.type for children in inlines for child in children} <= {"text", "code_inline"}
    plain = "".join(child.content for child in inlines[6] if child.type == "text")
    assert not any(live in plain for live in ("@", "#", "$", ":x:", "www."))
