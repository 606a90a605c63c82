import pytest

from onnxtop.profiler.backends.registry import backend_of
from onnxtop.profiler.workflows.doctor import machine


@pytest.mark.parametrize(
    ("vendor", "variables", "culprit"),
    [
        ("amd", "HIP=2", None),
        ("amd", "HIP=", None),
        ("amd", "HIP=2 CUDA=2", None),
        ("amd", "ROCR=2,3 HIP=1", None),
        ("amd", "ROCR=2 HIP=2", "HIP"),
        ("amd", "ROCR=2,3 CUDA=2,3", "CUDA"),
        ("amd", "HIP=0 CUDA=1", "CUDA"),
        ("amd", "HIP=-1", "HIP"),
        ("amd", "ROCR=", "ROCR"),
        ("nvidia", "CUDA=GPU-8932f937 HIP=-1", None),
        ("nvidia", "CUDA=", "CUDA"),
    ],
)
def test_visibility_variables(vendor, variables, culprit):
    pairs = (word.split("=") for word in variables.split())
    environment = {f"{name}_VISIBLE_DEVICES": value for name, value in pairs}
    [check] = machine.check_visibility(backend_of(vendor), environment | {"HF_TOKEN": "secret"})
    assert (check.state, check.fix) == (
        ("FAIL", f"unset {culprit}_VISIBLE_DEVICES") if culprit else ("ok", "")
    )
    assert "secret" not in check.detail
