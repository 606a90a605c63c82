import random
import statistics
from itertools import pairwise

import pytest
from msgspec.structs import replace

from onnxtop.profiler.analysis.compare import compare
from onnxtop.profiler.analysis.noise import noise_between
from onnxtop.profiler.formats.ci_table import remarks
from onnxtop.profiler.frame import CpuUse, Frame, Input, Timing
from tests.support import frames


def at(rate, batch=1):
    return Frame(batch=batch, timing=Timing(batch * 1000 / rate, rate))


def noise_of_runs(old_ms, new_ms):
    old, new = (Timing(1.0, 1000.0, samples_ms=tuple(each)) for each in (old_ms, new_ms))
    return noise_between(old, new)[0]


def in_rounds(*rounds_ms):
    frame = two_operators("k", statistics.median(rounds_ms) - 1.1, statistics.median(rounds_ms))
    return replace(frame, timing=replace(frame.timing, rounds_ms=rounds_ms))


def two_operators(conv_kernel, conv_ms, total_ms):
    conv = frames.node("c", "Conv", kernels=[frames.kernel(conv_kernel, conv_ms)])
    relu = frames.node("r", "Relu", kernels=[frames.kernel("relu", 1.0)])
    return frames.frame_of([conv, relu], total_ms)


def causes(old, new):
    return [(c.kind, c.name, round(c.change_ms, 6)) for c in compare("t", old, new).causes]


@pytest.mark.parametrize(
    ("rate", "threshold", "mark"),
    [
        (97.01, 0.03, "ok"),
        (97, 0.03, "slower"),
        (102.99, 0.03, "ok"),
        (103, 0.03, "faster"),
        (96, 0.05, "ok"),
        (100, 0, "ok"),
        (99.99, 0, "slower"),
    ],
)
def test_marks(rate, threshold, mark):
    assert compare("t", at(100), at(rate), threshold).mark == mark


def test_a_side_with_no_total_time_is_missing():
    row = compare("t", at(100, 8), Frame())
    assert (row.mark, row.batch, row.rate_old, row.diff) == ("missing", 8, 100, None)
    assert row.warnings == ("the new report has no total time",)


def test_the_rate_comes_from_the_total_time():
    row = compare("t", at(100), Frame(batch=1, timing=Timing(total_ms=20.0, rate=100.0)))
    assert (row.rate_new, row.mark) == (50, "slower")
    assert "is not its batch over its total time" in row.warnings[0]


def test_causes_name_the_operator_and_the_kernel_that_replaced_another():
    assert causes(two_operators("fast", 2.0, 3.1), two_operators("slow", 3.0, 4.1)) == [
        ("operator", "Conv", 1.0),
        ("kernel", "slow", 3.0),
        ("kernel", "fast", -2.0),
    ]


def test_time_lost_between_kernels_is_not_blamed_on_them():
    old, new = two_operators("k", 2.0, 3.1), two_operators("k", 2.01, 4.1)
    assert causes(old, new) == [("overhead", "time outside instructions", 0.99)]


def test_no_causes_across_clocks_or_batches():
    old, new = two_operators("k", 2.0, 3.1), two_operators("k", 4.0, 5.1)
    assert causes(old, replace(new, profile=replace(new.profile, clock="host"))) == []
    assert causes(old, replace(new, batch=8)) == []


@pytest.mark.parametrize(("spread", "within"), [(0.005, False), (0.3, True)])
def test_noise_is_told_and_does_not_change_the_mark(spread, within):
    old, new = (Frame(batch=1, timing=frames.timing(ms, spread=spread)) for ms in (1.0, 1.05))
    row = compare("t", old, new)
    assert (row.mark, row.within_noise) == ("slower", within)
    assert compare("t", old, at(900)).within_noise is None


def test_one_disturbed_stretch_excuses_nothing():
    assert noise_of_runs([10.0] * 2 + [1.0] * 14, [1.3] * 16) == 0


def test_a_change_within_the_rounds_spread_has_no_causes_and_is_excused_only_on_request():
    old, new = in_rounds(9.5, 10.0, 10.5), in_rounds(10.0, 10.6, 11.0)
    assert (compare("t", old, new).mark, compare("t", old, new).causes) == ("slower", ())
    excused = compare("t", old, new, beyond_noise=True)
    assert (excused.mark, excused.noise_from, excused.causes) == ("ok", "rounds", ())
    assert "within the noise: the spread of the rounds explains" in remarks(excused)[1]
    assert compare("t", new, old, beyond_noise=True).mark == "ok"


@pytest.mark.parametrize("old_ms", [(10.0, 10.1, 9.9), (10.0, 10.1, 9.9, 10.0, 30.0), (10.0,)])
def test_a_change_beyond_the_rounds_spread_is_marked_and_explained(old_ms):
    row = compare("t", in_rounds(*old_ms), in_rounds(10.5, 10.6, 10.7), beyond_noise=True)
    assert (row.mark, row.causes[0].name, row.warnings) == ("slower", "Conv", ())


def test_steady_rounds_do_not_lower_the_threshold():
    row = compare("t", in_rounds(10.0, 10.0), in_rounds(10.2, 10.2), beyond_noise=True)
    assert (row.mark, row.within_noise) == ("ok", False)


def test_reports_with_no_noise_keep_the_plain_rule_and_say_so():
    row = compare("t", at(1000), at(900), beyond_noise=True)
    assert row.mark == "slower"
    assert row.warnings[0].startswith("the noise between processes is unknown")


@pytest.mark.parametrize("rounds", [3, 5, 9])
def test_identical_builds_seldom_fail_though_their_processes_differ(rounds):
    generator = random.Random(rounds)
    builds = [in_rounds(*(generator.gauss(10, 0.6) for _ in range(rounds))) for _ in range(201)]
    plain, gated = (
        [compare("t", *pair, beyond_noise=flag).mark for pair in pairwise(builds)].count("slower")
        for flag in (False, True)
    )
    assert gated <= 5 < 20 < plain


def test_runs_that_wander_together_are_seldom_called_different():
    def wandering(seed):
        generator, level = random.Random(seed), 0.0
        return [1 + (level := 0.97 * level + generator.gauss(0, 0.01)) for _ in range(256)]

    pairs = [(wandering(seed), wandering(seed + 1000)) for seed in range(100)]
    beyond = [abs(sum(new) / sum(old) - 1) > noise_of_runs(old, new) for old, new in pairs]
    assert sum(beyond) <= 5


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"device": frames.MI300X}, "device differs: old NVIDIA H100 80GB HBM3, new AMD"),
        ({"provider_label": "ROCm"}, "provider differs: old CUDA, new ROCm"),
        (
            {"inputs": (Input("input", "float32", (64, 9), ""),)},
            "input shape differs: old input 64x",
        ),
        ({"precision": "fp16", "tf32": False}, "precision differs: old fp32 with TF32, new fp16"),
    ],
)
def test_unlike_set_ups_are_warned_of(fields, warning):
    new = frames.gpu_frame(setup=frames.setup("cuda", 64, **fields))
    (only,) = compare("t", frames.gpu_frame(), new).warnings
    assert only.startswith(warning)


def test_doubtful_runs_are_warned_of():
    sensors = frames.gpu_sensors(throttled_share=0.4, throttle_causes=("temperature",))
    assert compare("t", frames.gpu_frame(sensors=sensors), frames.failed_frame()).warnings == (
        "the old run was throttled in 40% of polls (temperature)",
        "the new run failed: the runner was killed by SIGSEGV",
    )


def test_throttling_that_the_device_counts_is_a_share_of_the_time():
    sensors = frames.gpu_sensors(throttled_share=0.4, throttle_causes=("power",))
    sensors = replace(sensors, latest=replace(sensors.latest, throttled_percent=35.0))
    assert compare("t", frames.gpu_frame(), frames.gpu_frame(sensors=sensors)).warnings == (
        "the new run was throttled in 40% of the time (power)",
    )


def test_a_run_that_was_kept_from_its_cores_is_warned_of():
    alone = frames.gpu_frame()
    old, new = (
        replace(alone, timing=replace(alone.timing, cpu=CpuUse(1, taken, 0.01)))
        for taken in (0.01, 0.6)
    )
    assert compare("t", old, new).warnings == (
        "the new run lost 61% of its CPU time to others or to a quota",
    )
