import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.backends.amd.elf import Needs, read_needs

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs a C compiler")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    file = tmp_path_factory.mktemp("elf") / "libsample.so"
    links = "-Wl,--no-as-needed,-l:libm.so.6,-rpath,$ORIGIN/../libs:/opt/rocm-7.2.4/lib:"
    subprocess.run(
        ["gcc", "-shared", "-nostdlib", "-xc", "/dev/null", links, "-o", file], check=True
    )
    return file


def test_libraries_and_folders_are_read(library):
    needs = read_needs(library)
    assert needs.libraries == ("libm.so.6",)
    assert list(map(str, needs.folders)) == [f"{library.parent}/../libs", "/opt/rocm-7.2.4/lib"]


@pytest.mark.parametrize("content", [None, b"", b"not a library", b"\x7fELF\x02\x01"])
def test_other_files_need_nothing(tmp_path, content):
    if content is not None:
        (tmp_path / "file").write_bytes(content)
    assert read_needs(tmp_path / "file") == Needs()


@given(st.data())
def test_a_damaged_library_is_never_an_error(library, tmp_path, data):
    image = bytearray(library.read_bytes())
    headers = st.integers(6, 63) | st.integers(len(image) - 800, len(image) - 1)
    for place in data.draw(st.lists(headers, max_size=30)):
        image[place] = data.draw(st.integers(0, 255))
    (tmp_path / "damaged.so").write_bytes(image)
    assert all(isinstance(name, str) for name in read_needs(tmp_path / "damaged.so").libraries)
