import pytest

from onnxtop.profiler import profile
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.ort.options import session_options
from onnxtop.profiler.settings import RunSettings


def options(**given):
    return session_options(RunSettings(model="m", session_options=given))


def test_a_key_with_a_dot_is_a_config_entry_and_any_other_an_attribute():
    made = options(
        **{"session.disable_prepacking": "1"},
        enable_mem_pattern="False",
        execution_mode="ORT_PARALLEL",
        inter_op_num_threads="3",
    )
    assert made.get_session_config_entry("session.disable_prepacking") == "1"
    assert (made.enable_mem_pattern, made.inter_op_num_threads) == (False, 3)
    assert made.execution_mode.name == "ORT_PARALLEL"


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("enable_mem_patern", "0", "choose from 'enable_mem_pattern'"),
        ("enable_mem_pattern", "maybe", "takes 0 or 1 or false or true, not 'maybe'"),
        ("execution_mode", "fast", "takes sequential or parallel"),
        ("inter_op_num_threads", "-1", "takes 0 to 4096"),
        ("intra_op_num_threads", "2", "use --threads in place of"),
        ("a." + "b" * 5000, "1", "Config key is empty or longer"),
        ("a.b", "\udcff", "is not UTF-8"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_a_bad_option_is_refused_with_its_cause(key, value, cause):
    with pytest.raises(InputError, match=cause):
        options(**{key: value})


def operators(**fields):
    report = profile("sample:tiny", iterations=1, provider="cpu", **fields).to_dict()
    return {line["name"] for line in report["summary"]}


def test_the_options_decide_what_is_executed():
    assert "FusedConv" not in operators(optimization="none")
    assert "FusedConv" in operators(optimization="extended")
    unfused = {"optimization.disable_specified_optimizers": "ConvActivationFusion"}
    assert "FusedConv" not in operators(optimization="extended", session_options=unfused)


def test_a_value_that_the_runtime_refuses_is_blamed_on_the_flag():
    with pytest.raises(InputError, match="--session-option was refused"):
        operators(session_options={"session.intra_op_thread_affinities": "x"}, threads=2)
