import pytest

from onnxtop.profiler.backends.registry import provider_named
from onnxtop.profiler.backends.sharing import sessions_for
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.settings import RunSettings


def sessions(provider, **fields):
    settings = RunSettings(model="m.onnx", **fields)
    return sessions_for(provider_named(provider)(settings), settings)


def test_only_a_provider_that_compiles_needs_a_session_for_each_worker():
    assert [sessions(name, concurrency=4) for name in ("cuda", "rocm", "migraphx")] == [1, 1, 4]
    assert sessions("cuda", concurrency=2, sessions=4) == 2


@pytest.mark.parametrize("provider", ["cuda", "rocm", "migraphx"])
@pytest.mark.parametrize("load", [{"concurrency": 2}, {"sessions": 2}, {"mix": ("batch=1,2",)}])
def test_a_captured_graph_is_never_shared_or_fed_anew(provider, load):
    option = provider_named(provider).graph_capture_option
    assert sessions(provider, provider_options={option: "1"}, request_rate=10.0) == 1
    with pytest.raises(InputError, match=f"drop {option}, or"):
        sessions(provider, provider_options={option: "1"}, **load)
