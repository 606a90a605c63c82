import pytest

from onnxtop.profiler.backends.registry import BACKENDS, backend_of, provider_named
from tests.support.project import PYPROJECT


@pytest.mark.parametrize("backend", BACKENDS, ids=lambda backend: backend.vendor)
def test_a_backends_facts_agree_with_its_parts(backend):
    providers = list(backend.providers())
    assert providers == [provider_named(name) for name in backend.builds]
    assert {provider.vendor for provider in providers} == {backend.vendor}
    assert list(backend.device_tracers()) == list(backend.tracer_names if backend.driver else [])
    assert backend.sensors()


@pytest.mark.parametrize("backend", BACKENDS, ids=lambda backend: backend.vendor)
def test_each_provider_has_an_extra_that_installs_its_build(backend):
    extras = PYPROJECT["project"]["optional-dependencies"]
    for name, build in backend.builds.items():
        assert extras[name][0].startswith(build.package)


def test_a_vendor_of_a_later_release_has_a_backend_that_knows_nothing():
    assert (backend_of("intel").brand, backend_of("intel").sensors()) == ("", ())
