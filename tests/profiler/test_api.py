import json
import socket

import pytest

from onnxtop import profiler
from onnxtop.profiler.version import VERSION


def test_the_public_names():
    assert profiler.__all__ == ["InputError", "OnnxtopError", "RunError", "Snapshot", "profile"]


def test_a_snapshot_has_the_same_figures_in_every_form(tmp_path):
    snapshot = profiler.profile("sample:tiny", iterations=20, batch=4, provider="cpu")
    assert snapshot.batch_size == 4
    assert snapshot.rate == pytest.approx(4000 / snapshot.total_time_ms)
    assert f"\nRate: {snapshot.rate:g} inferences/sec\n" in snapshot.report()
    assert snapshot.to_dict()["total_time_ms"] == snapshot.total_time_ms
    setup = snapshot.to_dict()["frame"]["setup"]
    assert (setup["onnxtop_version"], setup["host"]) == (VERSION, socket.gethostname())

    assert snapshot.save(tmp_path / "run.txt").read_text() == snapshot.report()
    assert json.loads((tmp_path / "run.json").read_text()) == snapshot.to_dict()
    with pytest.raises(profiler.InputError):
        snapshot.save(tmp_path / "run.txt")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"iterations": 0}, "iterations must be"),
        ({"duration": float("nan")}, "duration must be"),
        ({"iterations": 1, "duration": 1}, "not both"),
        ({"batch": 0}, "--batch"),
        ({"provider": "cdua"}, "--provider: no provider is named 'cdua'; choose from 'cuda'"),
        ({"tracer": "nsys"}, "--tracer: no tracer is named 'nsys'"),
        ({"gemm": "mkl"}, "--gemm: "),
        ({"bacth": 2}, "unknown field `bacth`"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(profiler.InputError, match=message):
        profiler.profile("sample:tiny", **arguments)
