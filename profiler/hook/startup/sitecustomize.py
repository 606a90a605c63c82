"""Waits for ONNX Runtime to be imported, and then loads the hook.

Every Python that the program starts runs this, so it does next to nothing, and any Python 3 can.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_HERE = os.path.dirname(__file__)
_ADAPTERS = {"onnxruntime": "runtime", "onnxruntime_genai": "genai"}


class _Finder:
    """Has the other finders find a package that we watch, and follows its import."""

    def __init__(self) -> None:
        self._finding = False

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if name not in _ADAPTERS or self._finding:
            return None
        from importlib.machinery import SourceFileLoader
        from importlib.util import find_spec

        self._finding = True  # the import lock is held
        try:
            spec = find_spec(name)
        finally:
            self._finding = False
        if spec and isinstance(spec.loader, SourceFileLoader):  # which serves this module alone
            execute = spec.loader.exec_module

            def execute_and_hook(module: "ModuleType") -> None:
                execute(module)
                _hook(module)

            vars(spec.loader)["exec_module"] = execute_and_hook
        return spec


def _hook(package: "ModuleType") -> None:
    from contextlib import suppress
    from importlib import import_module

    adapter = _ADAPTERS.pop(package.__name__, None)  # once, even if the package is loaded again
    if not adapter:
        return
    try:
        _make_importable()
        import_module("onnxtop.profiler.hook." + adapter).install(package)
    except Exception as error:  # the program runs unwatched; the names are those of `wire.py`
        with suppress(Exception), open(os.environ["ONNXTOP_CHANNEL"] + "/failure", "x") as file:
            file.write(ascii(error))


def _make_importable() -> None:
    """Import the onnxtop that this file is part of, and put none of its neighbours on the path."""
    from importlib import import_module, machinery, util

    if "onnxtop.profiler" in sys.modules:
        return
    try:
        top = import_module("onnxtop")
    except ImportError:
        namespace = machinery.ModuleSpec("onnxtop", None, is_package=True)
        top = sys.modules["onnxtop"] = util.module_from_spec(namespace)
    file = os.path.join(os.path.dirname(os.path.dirname(_HERE)), "__init__.py")
    spec = util.spec_from_file_location("onnxtop.profiler", file)
    assert spec
    assert spec.loader
    vars(top)["profiler"] = sys.modules[spec.name] = util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])


def _give_way() -> None:
    """Leave the path as the program expects it, and run the `sitecustomize` that this one hid."""
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
        sys.modules[__name__] = ours


if __name__ == "sitecustomize":
    if sys.version_info >= (3, 10):
        sys.meta_path.insert(0, _Finder())
    _give_way()
