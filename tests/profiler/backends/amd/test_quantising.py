"""What onnxtop says the scales came from, against what the real provider gave MIGraphX."""

import numpy as np
import pytest

from tests.support import wheels

pytestmark = pytest.mark.amd

FROM_DATA = "the int8 scales come from one run on data.npz"
FROM_NOTHING = "the int8 scales come from empty buffers"


def save_data(node, value, batch=1):
    np.savez(node.folder / "data.npz", x=np.full((batch, 8), value, np.float32))


def start(node, *flags):
    """The notes of a run, and what MIGraphX was asked to do for it."""
    node.log.unlink(missing_ok=True)
    notes = node.measure("--tracer", "none", *flags).setup.notes
    return "\n".join(notes), node.calls("calibrate", "compile", "load")


@pytest.mark.parametrize("runtime", [wheels.MIGRAPHX, wheels.OLDER_MIGRAPHX])
@pytest.mark.parametrize(
    ("first_dim", "batch", "flags", "said"),
    [
        ("batch", 1, [], FROM_DATA),
        ("batch", 1, ["--fixed-shapes"], FROM_NOTHING),
        (1, 1, [], FROM_NOTHING),
        (None, 1, [], FROM_NOTHING),
        (None, 2, [], FROM_DATA),
    ],
)
def test_the_note_names_what_calibrated(node, runtime, first_dim, batch, flags, said):
    node.use_runtime(runtime)
    node.save_model(shape=(first_dim, 8))
    save_data(node, 7, batch)
    notes, calls = start(node, "--int8", "--inputs", "data.npz", *flags)
    assert said in notes
    assert ("drop --fixed-shapes" in notes) == bool(flags)
    assert calls[-1] == "compile int8"
    assert ("calibrate x 7" in calls) == (said == FROM_DATA)


def test_the_report_and_verify_say_that_generated_inputs_calibrated(node):
    said = "the fp8 scales come from one run on generated inputs; give real data with --inputs"
    assert said in node.onnxtop("perf", "model.onnx", "-n", 5, "--fp8").stdout
    assert node.onnxtop("verify", "model.onnx", "--fp8").stderr.count(said) == 1


@pytest.mark.parametrize("runtime", [wheels.MIGRAPHX, wheels.OLDER_MIGRAPHX])
def test_a_table_is_accepted_and_said_to_do_nothing(node, runtime):
    node.use_runtime(runtime)
    (node.folder / "table").write_text("TRT-8400-EntropyCalibration2\nx: 3c010a14\n")
    node.env["ORT_MIGRAPHX_INT8_USE_NATIVE_CALIBRATION_TABLE"] = "1"
    as_text = ("--provider-option", "migraphx_int8_use_native_calibration_table=1")
    notes, calls = start(node, "--int8", "--fill1", "x", "--calibration-table", "table", *as_text)
    assert "--calibration-table is not read" in notes
    assert calls == ["calibrate x 1", "compile int8"]


def test_a_kept_program_serves_only_the_values_that_calibrated_it(node):
    for value, calls in [
        (1, ["calibrate x 1", "compile int8"]),
        (2, ["calibrate x 2", "compile int8"]),
        (1, ["load int8"]),
    ]:
        save_data(node, value)
        assert start(node, "--int8", "--inputs", "data.npz")[1] == calls
    assert [start(node, "--int8", "--seed", seed)[1][-1] for seed in (1, 2, 1)] == [
        "compile int8",
        "compile int8",
        "load int8",
    ]


def test_the_users_own_cache_is_said_to_keep_old_scales(node):
    notes, _ = start(node, "--int8", "--provider-option", f"migraphx_model_cache_dir={node.folder}")
    assert "keeps its old scales" in notes
