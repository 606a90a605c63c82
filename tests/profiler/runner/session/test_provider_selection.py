import pytest

from onnxtop.profiler.backends.registry import provider_named
from onnxtop.profiler.runner.session.provider_selection import select_provider
from onnxtop.profiler.settings import RunSettings


@pytest.mark.parametrize(("asked", "choices"), [("cpu", ("cuda", "cpu")), ("auto", ("cpu",))])
def test_the_choices_are_those_installed_less_any_passed_over(monkeypatch, asked, choices):
    for name in ("migraphx", "rocm", "cuda"):
        monkeypatch.setattr(provider_named(name), "is_installed", lambda self: self.name == "cuda")
    settings = RunSettings(model="", provider=asked)
    assert select_provider(settings, {"cuda": "it crashed"}, lambda _: None).choices == choices
