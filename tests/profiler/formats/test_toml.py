import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.toml import read_toml


def read(folder, text):
    (folder / "a.toml").write_text(text)
    return read_toml(folder / "a.toml", 2**20)


@pytest.mark.parametrize("part", ["a.", ' "a.b" . ', "'#'."])
@pytest.mark.parametrize("place", ["{}z = 1", "[{}z]", "[[{}z]]", "t = {{ {}z = 1 }}", "{}"])
@pytest.mark.parametrize("before", ["", 's = """ " \\""" """""\n', "s = '''\\'''' # \"\n"])
def test_a_long_dotted_key_is_refused_wherever_it_stands(tmp_path, part, place, before):
    with pytest.raises(InputError, match="dotted key of more than 8 parts"):
        read(tmp_path, before + place.format(part * 40_000))


def test_tables_are_limited(tmp_path):
    with pytest.raises(InputError, match="more than 20,000 tables"):
        read(tmp_path, "".join(f"[t{number}.a.b.c]\n" for number in range(6000)))


@given(st.text("\"'\\#.a[{\n", max_size=12))
def test_strings_and_comments_count_for_nothing(tmp_path, start):
    value, dots = start + ".a" * 20, ".a" * 20
    text = f"a.b = {json.dumps(value)} # {dots}\nc = '''\n{dots}'''\nd = '{dots}'"
    assert read(tmp_path, text) == {"a": {"b": value}, "c": dots, "d": dots}


@given(st.text("\"'\\#.a[]{}=,1 \n"))
def test_any_text_is_read_or_refused(tmp_path, text):
    with contextlib.suppress(InputError):
        assert isinstance(read(tmp_path, text), dict)
