import os
import shutil

import pytest

from onnxtop.profiler.backends.amd.providers import compiled_models
from onnxtop.profiler.backends.amd.providers.compiled_models import folder_for


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "model.onnx").write_bytes(b"weights")
    return tmp_path / "model.onnx"


def test_the_folder_depends_on_the_facts_and_not_on_their_order(model):
    folder = folder_for([model], [], {"options": {"a": "1", "b": "\udcff"}})
    assert folder.is_dir()
    assert folder == folder_for([model], [], {"options": {"b": "\udcff", "a": "1"}})
    assert folder != folder_for([model], [], {"options": {"a": "2", "b": "\udcff"}})


def test_a_changed_file_gets_another_folder(model, tmp_path):
    library = tmp_path / "libmigraphx_gpu.so"
    library.write_bytes(b"1")
    before = folder_for([model], [library], {})
    library.write_bytes(b"22")
    assert folder_for([model], [library], {}) != before


def test_the_least_recently_used_models_go_first(model, monkeypatch):
    monkeypatch.setattr(compiled_models, "MAX_BYTES", 25)
    folders = {name: folder_for([model], [], {"name": name}) for name in ("compiling", *"abc")}
    for age, (name, folder) in enumerate(folders.items()):
        if name != "compiling":
            (folder / "model.mxr").write_bytes(bytes(10))
        os.utime(folder, (age, age))
    folder_for([model], [], {"name": "a"})
    assert [name for name, folder in folders.items() if folder.exists()] == ["compiling", "a", "c"]


def test_a_full_disk_is_refused_before_the_compile(model, monkeypatch):
    usage = shutil.disk_usage(model.parent)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    with pytest.raises(OSError, match="No space left"):
        folder_for([model], [], {})
