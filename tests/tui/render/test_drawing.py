import math

from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from onnxtop.tui.render.charts import bar, columns, histogram, trend
from onnxtop.tui.render.drawing import box, fit, fit_name, scroll_thumb, width_of, wrap

TEXTS = st.text("ab /模é\x1b\n\u202e", max_size=40)


@given(TEXTS, st.integers(0, 30))
def test_fitted_text_has_its_width_and_is_printable(text, width):
    for fitted in (fit(text, width), fit(text, width, right=True), fit_name(text, width)):
        assert cell_len(fitted) == width
        assert fitted.isprintable()


@given(TEXTS, st.integers(2, 30))
def test_wrapped_lines_fit(text, width):
    assert all(width_of(line) <= width for line in wrap(text, width))


@given(TEXTS, TEXTS, st.integers(4, 60))
def test_a_box_is_square_whatever_its_labels(title, corner, width):
    labels = {"title": [(title, "text")], "corner": [(corner, "text")]}
    assert {width_of(line) for line in box([[(title, "text")]], width, 3, **labels)} == {width}


def test_a_long_name_keeps_what_tells_it_apart():
    assert fit_name("pooling_kernel<float, max>(float*)", 18) == "pooling_kernel<fl…"
    assert fit_name("/encoder/layer.11/attention/MatMul", 18) == "…/attention/MatMul"


def test_the_thumb_reaches_both_ends():
    assert scroll_thumb(0, 10, 10_000) == range(1)
    assert scroll_thumb(9_990, 10, 10_000) == range(9, 10)
    assert not scroll_thumb(0, 10, 10)


def test_bars_and_columns_are_to_scale():
    assert [bar(share, 4) for share in (0.5, 0.625, 7, -1, math.nan)] == [
        "━━",
        "━━╸",
        "━━━━",
        "",
        "",
    ]
    assert columns([0, 0.001, 0.25, 0.75, 1], 2) == ["   ▄█", " ▁▄██"]
    assert trend([9, 1, 9, 10.4, 11, 99], 10, 5) == "⣀⠤⠶⠒⠉"


def test_a_histogram_counts_the_samples():
    (row,), (labels,) = histogram([1.0, 1.0, 1.0, 2.0], 20, 1, "accent")
    assert row[0] == "█████" + "․" * 10 + "▃▃▃▃▃"
    assert labels[0] == "1.000 ms    2.000 ms"
