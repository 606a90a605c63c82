from pathlib import Path

import numpy as np
import pytest

from onnxtop.profiler.runner.session.loaded_files import LoadedFiles
from onnxtop.profiler.settings import RunSettings
from tests.support.graphs import inputs_for, parse, write


@pytest.mark.parametrize("change", [lambda path: path.write_bytes(b"other"), Path.unlink])
@pytest.mark.parametrize("name", ["model.onnx", "x.npy", "ops.so", "table"])
def test_any_file_of_the_run_counts(tmp_path, monkeypatch, name, change):
    monkeypatch.chdir(tmp_path)
    model = write(Path(), parse("(float[2] x) => (float[2] y) { y = Relu(x) }"))
    np.save("x.npy", np.ones(2, np.float32))
    Path("ops.so").touch()
    Path("table").touch()
    data = inputs_for(model, load_args={"x": "x.npy"}).files
    settings = RunSettings(model="", custom_op_libraries=("ops.so",), calibration_table="table")

    files = LoadedFiles([model, *data], settings)
    assert files.first_changed() is None
    change(Path(name))
    assert files.first_changed() == tmp_path / name
