import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.protocol.messages import Probe, ProviderProbe
from onnxtop.profiler.settings import OPTIONS
from onnxtop.profiler.workflows.sweep import axes
from onnxtop.profiler.workflows.sweep.axes import read_axes
from onnxtop.profiler.workflows.sweep.points import Sweep

NAMES = [option.flag.removeprefix("--") for option in OPTIONS.values()]


def flags_of(*texts, **fields):
    sweep = Sweep(read_axes(texts, fields), {"model": "m", **fields})
    return [point.error or " ".join(point.settings.arguments()) for point in sweep.points]


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("batch=1, 8", ["m --batch 1", "m --batch 8"]),
        ("fp16=off,ON", ["m", "m --fp16"]),
        ("enable-offload-copy=true", ["m --enable-offload-copy"]),
        ("model=a b.onnx,default", ["a b.onnx", "default"]),
        ("provider-option=default,a=1", ["m", "m --provider-option a=1"]),
        ("input-dim=@x 1 3,@x 2 3", ["m --input-dim @x 1 3", "m --input-dim @x 2 3"]),
        ('prompt="Well, then",--fp16', ["m --prompt Well, then", "m --prompt=--fp16"]),
        ("latency-budget=0.5", ["m --latency-budget 0.5"]),
    ],
)
def test_every_kind_of_option_is_an_axis(text, flags):
    assert flags_of(text) == flags


def test_an_axis_replaces_its_own_flag_and_keeps_other_dims():
    assert flags_of("@a=1,2", "@b=3", "batch=4", batch=9, dim_params={"a": 7, "c": 5}) == [
        f"m --batch 4 --dim-param @a {a} --dim-param @c 5 --dim-param @b 3" for a in (1, 2)
    ]


def test_values_that_contradict_each_other_fail_only_their_point():
    assert flags_of("fp16=off,on", "bf16=on") == [
        "m --bf16",
        "--fp16 and --bf16 exclude each other: choose one",
    ]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["batch"], "takes NAME=A,B"),
        (["@=1"], "takes NAME=A,B"),
        (["bacth=1"], "choose from 'batch', .* a dim is @NAME"),
        (["batch="], "a value is missing"),
        (["batch=1,,2"], "a value is missing"),
        (["batch=1,0"], "--over batch=0: --batch: must be at least 1"),
        (["batch=x"], "invalid int value"),
        (["batch=1,01"], "01 is listed twice"),
        (["batch=1", "batch=2"], "given twice"),
        (["@seq=big"], "'big' is not a size"),
        (["fp16=maybe"], "give on or off"),
        (["provider=cpu,cdua"], "is named 'cdua'; choose from 'cuda'"),
        (["tracer=tpu"], "invalid choice"),
        (["fill0=x --fp16"], "cannot hold other flags"),
        (['prompt="a'], "check the quotes"),
        ([f"@d{n}=1,2" for n in range(40)], "1,099,511,627,776 points, and the limit is 256"),
    ],
)
def test_a_bad_axis_is_refused_with_its_cause(texts, cause):
    with pytest.raises(InputError, match=cause):
        read_axes(texts, {})


def test_a_provider_on_offer_is_taken_in_any_spelling(monkeypatch):
    offered = Probe("1.0", (ProviderProbe("openvino", "OpenVINO", installed=True),))
    monkeypatch.setattr(axes, "probe", lambda: offered)
    assert len(flags_of("provider=OpenVINOExecutionProvider,CUDA,default")) == 3


def test_the_limit_itself_is_taken():
    assert len(flags_of(*(f"@d{n}=1,2" for n in range(8)))) == 256


@given(st.sampled_from([*NAMES, "model", "@s"]), st.text('01,=@- "\nonx.²', max_size=8))
def test_any_text_gives_points_or_a_clear_error(name, values):
    with contextlib.suppress(InputError):
        assert 1 <= len(flags_of(f"{name}={values}")) <= values.count(",") + 1
