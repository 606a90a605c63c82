import shutil
import subprocess

import pytest

from onnxtop.profiler.backends.amd.elf import Needs
from onnxtop.profiler.backends.amd.rocm_install import LibraryNotFoundError, load_needed

needs_compiler = pytest.mark.skipif(not shutil.which("gcc"), reason="needs a C compiler")


def build(file, source, *libraries):
    file.parent.mkdir(parents=True, exist_ok=True)
    command = ["gcc", "-shared", "-fPIC", f"-Wl,-soname,{file.name}", "-o", file, "-xc", "-"]
    subprocess.run([*command, "-xnone", *libraries], input=source, text=True, check=True)
    return file


@needs_compiler
def test_the_linker_path_beats_rocm_path_which_beats_the_wheels_own(tmp_path, monkeypatch):
    folders = [tmp_path / "private", tmp_path / "rocm" / "lib", tmp_path / "built-against"]
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folders[0]))
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    for first in range(3):
        name = f"liborder{first}.so.1"
        for index in range(first, 3):
            build(folders[index] / name, f"int folder(void) {{ return {index}; }}")
        assert load_needed(name, Needs(folders=(folders[2],))).folder() == first


@needs_compiler
def test_libraries_that_cannot_find_each_other_are_loaded_in_turn(tmp_path):
    low = build(tmp_path / "a" / "libchain_low.so.1", "int low(void) { return 7; }")
    middle = build(tmp_path / "b/libchain_mid.so.1", "int low(); int mid() { return low(); }", low)
    top = build(tmp_path / "c/libchain_top.so.1", "int mid(); int top() { return mid(); }", middle)
    with pytest.raises(OSError, match=r"libchain_low\.so\.1: cannot open") as raised:
        load_needed(top.name, Needs(folders=(top.parent, middle.parent)))
    assert not isinstance(raised.value, LibraryNotFoundError)
    assert load_needed(top.name, Needs(folders=(top.parent, middle.parent, low.parent))).top() == 7


def test_a_missing_library_is_named():
    with pytest.raises(LibraryNotFoundError, match=r"^libabsent\.so\.3 was not found$"):
        load_needed("libabsent.so.3", Needs())
