"""Finding and refusing the MIGraphX plugin, whose real wheel pip cannot fetch."""

import pytest

from tests.support.compiling import gcc

pytestmark = pytest.mark.amd


@pytest.fixture
def plugin(node):
    """A package like AMD's beside the stock ONNX Runtime. Its library links ROCm, and is empty."""
    package = node.folder / "site-packages" / "onnxruntime_ep_migraphx"
    package.mkdir(parents=True)
    library = package / "libmigraphx-ep.so"
    (package / "__init__.py").write_text(f"def get_library_path(): return {str(library)!r}")
    links = [node.rocm / "lib" / name for name in ("libmigraphx_c.so.3", "libamdhip64.so.7")]
    gcc(library, "-shared", "-Wl,--no-as-needed", *links)
    node.env["PYTHONPATH"] = str(package.parent)
    return package


def failure(node):
    done = node.onnxtop("perf", "model.onnx", "--provider", "migraphx")
    assert done.returncode == 3
    return done.stderr


def test_its_missing_libraries_are_named(node, plugin):
    node.remove("libmigraphx*")
    assert "libmigraphx_c.so.3 was not found" in failure(node)


def test_a_library_that_onnx_runtime_refuses_is_explained(node, plugin):
    message = failure(node)
    assert "cannot load the MIGraphX plugin" in message
    assert "CreateEpFactories" in message  # so it was loaded, and ROCm with it


def test_a_placeholder_package_is_explained(node, plugin):
    (plugin / "__init__.py").write_text("")
    assert "onnxruntime_ep_migraphx holds no plugin" in failure(node)
