import pytest

from onnxtop.profiler.analysis.compare import compare
from onnxtop.profiler.formats.pairing import read_pairs
from onnxtop.profiler.formats.report.writing import write_report
from tests.support import frames
from tests.support.reports import CURRENT, FOOTER, WITH_CHATTER


@pytest.fixture
def warnings(tmp_path):
    def compare_texts(old, new):
        (tmp_path / "old.txt").write_text(old)
        (tmp_path / "new.txt").write_text(new)
        [pair] = read_pairs(tmp_path / "old.txt", tmp_path / "new.txt", print)
        return compare(pair.test, pair.old, pair.new, problems=pair.problems).warnings

    return compare_texts


def ours(model="fp32", device="GPU 0, MI300X, 0000:05:00.0", shape="[16, 3]", more=""):
    return (
        f"{FOOTER}\nMeasured by onnxtop\nModel: a, b.onnx, {model}\nProvider: ROCm\n"
        f"Device: {device}\nInput: x, float32 {shape}, random in [-1, 1)\n{more}"
    )


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (ours(device="GPU 3, MI300X, 0000:85:00.0"), None),
        (f"$ migraphx-driver perf a.onnx --disable-fast-math\n{CURRENT}", None),
        (ours(model="fp16"), "precision differs: old fp32, new fp16"),
        (ours(device="GPU 0, MI250"), "device differs: old MI300X, new MI250"),
        (ours(shape="[16, 4]"), "input shape differs: old x [16, 3], new x [16, 4]"),
        (ours(more="Throttling: in 40% of polls"), "the new run was throttled in 40% of polls"),
    ],
    ids=range(6),
)
def test_our_reports_tell_their_conditions_without_json(warnings, new, expected):
    assert warnings(ours(), new) == ((expected,) if expected else ())


def test_the_conditions_are_read_from_what_is_really_written(warnings):
    old, new = (write_report(frame) for frame in (frames.untraced_frame(), frames.fused_frame()))
    assert {"device", "provider"} <= {warning.split()[0] for warning in warnings(old, new)}


def test_the_drivers_reports_tell_their_shapes_and_type(warnings):
    assert warnings(CURRENT, CURRENT) == warnings(CURRENT, FOOTER) == ()
    assert warnings(CURRENT, CURRENT.replace("half", "float").replace("14, 14", "7, 7")) == (
        "input shape differs: old x {16, 8, 14, 14}, new x {16, 8, 7, 7}",
        "precision differs: old mostly half, new mostly float",
    )


WITHOUT_FAST_MATH = WITH_CHATTER.replace("--batch 16", "--disable-fast-math --batch 16")


@pytest.mark.parametrize("drivers", [CURRENT, WITH_CHATTER], ids=["bare", "logged"])
def test_the_drivers_report_against_ours_is_warned_of_fast_math(warnings, drivers):
    [old], [new] = warnings(drivers, ours()), warnings(ours(), drivers)
    assert old.startswith("the old report may have used fast math")
    assert new.startswith("the new report may have used fast math")
    assert warnings(drivers, drivers) == ()


def test_only_a_command_that_turns_fast_math_off_spares_the_warning(warnings):
    assert warnings(WITHOUT_FAST_MATH, ours()) == ()
    continued = f"migraphx-driver perf a.onnx \\\n  --disable-fast-math\n{CURRENT}"
    assert warnings(continued, ours()) == ()
    assert warnings(f"I will try --disable-fast-math next.\n{WITH_CHATTER}", ours())
    assert warnings(f"migraphx-driver perf a.onnx --disable-fast-math\n{WITH_CHATTER}", ours())


def test_a_line_for_each_layer_is_like_one_line_for_all(warnings):
    def cache(*layers, length=0):
        lines = (
            f"Input: past.{n}.{part}, float16 [{length}], zeros\n" for n in layers for part in "kv"
        )
        return ours(more="".join(lines))

    assert warnings(cache(0, 1, 2), cache("{0..2}")) == ()
    assert warnings(cache("{0,2}", 1), cache("{0..2}")) == ()
    assert warnings(cache(0, 1, 2), cache("{0..2}", length=8)) == (
        "input shape differs: old past.{0..2}.k [0], past.{0..2}.v [0], x [16, 3],"
        " new past.{0..2}.k [8], past.{0..2}.v [8], x [16, 3]",
    )
