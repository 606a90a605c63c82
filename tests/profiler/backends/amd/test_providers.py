"""What AMD's providers decide without ROCm. test_runs.py runs them."""

import os
from unittest import mock

import pytest

from onnxtop.profiler.backends.amd.providers import migraphx
from onnxtop.profiler.backends.amd.providers.migraphx import MigraphxProvider
from onnxtop.profiler.backends.amd.providers.rocm import RocmProvider
from onnxtop.profiler.backends.provider import ProviderUnavailableError
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.settings import RunSettings


def check(kind, **fields):
    kind(RunSettings.checked(model="model.onnx", **fields)).refuse_ignored_settings()


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        (MigraphxProvider, {"int8": True, "calibration_table": "absent"}, "absent: No such file"),
        (MigraphxProvider, {"provider_options": {"migraphx_fp16_enable": "1"}}, "use --fp16 in"),
        (MigraphxProvider, {"provider_options": {"bf16_enable": "1"}}, "use --bf16 in"),
        (RocmProvider, {"provider_options": {"device_id": "1"}}, "use --device in"),
        (RocmProvider, {"bf16": True}, "the ROCm provider has no --bf16"),
    ],
)
def test_a_request_that_would_be_ignored_or_misreported_is_refused(kind, fields, message):
    with pytest.raises(InputError, match=message):
        check(kind, **fields)


def test_a_gpu_that_hip_has_and_the_plugin_lacks_is_explained(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(migraphx, "_is_plugin", lambda: True)
    monkeypatch.setattr(migraphx, "_plugin_devices", lambda: ["first", "second"])
    options = mock.Mock()
    MigraphxProvider(RunSettings(model="", device=1)).attach(options, {})
    options.add_provider_for_devices.assert_called_once_with(["second"], {})
    with pytest.raises(ProviderUnavailableError, match=r"finds only 2 .* HIP_VISIBLE_DEVICES"):
        MigraphxProvider(RunSettings(model="", device=2)).attach(options, {})


@pytest.mark.parametrize("kind", [MigraphxProvider, RocmProvider])
def test_every_tweak_for_tune_is_a_request_that_the_provider_honours(kind):
    tweaks = kind(RunSettings(model="model.onnx")).tweaks()
    assert {"gemm", "precision", "tuning"} <= {tweak.axis for tweak in tweaks}
    for tweak in tweaks:
        check(kind, **tweak.fields)
        assert tweak.lowers_precision == (tweak.axis == "precision")
