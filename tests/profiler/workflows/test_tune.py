import itertools

import pytest

from onnxtop.profiler.backends.provider import Tweak
from onnxtop.profiler.errors import RunError
from onnxtop.profiler.workflows.tune.candidates import SearchSpace
from tests.support.scripted_gpu import SETTINGS, Bench, bert_1, resnet_1, resnet_64


@pytest.fixture
def bench(monkeypatch):
    return lambda *arguments, **keywords: Bench(monkeypatch, *arguments, **keywords)


def dropped(tuner):
    return {trial.candidate.label: trial.dropped for trial in tuner.trials if trial.dropped}


@pytest.mark.parametrize("job_s", [3, 4, 5, 6])
@pytest.mark.parametrize("budget_s", [60, 75])
@pytest.mark.parametrize(
    ("run_ms", "drift", "lower", "target"),
    [(resnet_1, 0.1, False, 1.4), (bert_1, 0.1, False, 1.8), (resnet_64, 0.005, True, 1.7)],
)
def test_a_minute_finds_and_confirms_the_known_gains(
    bench, run_ms, drift, lower, target, budget_s, job_s
):
    for seed in range(5):
        tuner = bench(run_ms, job_s, drift, seed).tune(budget_s, allow_lower_precision=lower)
        assert tuner.winner.rate / tuner.baseline.rate >= target
        assert tuner.winner.verdict.status == "passed"
        assert min(len(tuner.winner.rounds), len(tuner.baseline.rounds)) >= 2
        assert tuner.winner.candidate.settings.fp16 == lower


def test_a_tweak_that_loses_alone_is_found_in_combination(bench):
    tuner = bench(resnet_1).tune(120, allow_lower_precision=True)
    assert tuner.winner.candidate.settings.command_line("perf") == (
        "onnxtop perf model.onnx --provider cuda --provider-option enable_cuda_graph=1 "
        "--provider-option prefer_nhwc=1 --provider-option fuse_conv_bias=1 --fp16"
    )


def test_tweaks_that_pay_only_together_are_found(bench):
    def run_ms(on):
        return len(on) + (5 if {"nhwc", "fp16"} <= on else 10)

    tuner = bench(run_ms).tune(150, allow_lower_precision=True)
    assert {"NHWC", "fp16"} <= set(tuner.winner.candidate.labels)


def test_a_setting_that_does_nothing_is_left_off_and_a_refusal_is_listed_once(bench):
    tuner = bench(bert_1).tune(120)
    assert tuner.winner.candidate.labels == ("CUDA graph with fixed shapes",)
    assert dropped(tuner) == {"CUDA graph": "graph capture is refused: some nodes stay on the CPU"}


def test_the_finalists_and_the_baseline_take_turns(bench):
    gpu = bench(resnet_64)
    gpu.tune(60)
    measured = [on for job, on in gpu.jobs if job == "measure"]
    assert measured[-6:] == [set(), {"graph", "nhwc", "bias"}] * 3


def test_drift_alone_seldom_gives_a_winner(bench):
    runs = [bench(lambda on: 2.0, 4, 0.1, seed).tune(75) for seed in range(40)]
    assert sum(tuner.winner is not None for tuner in runs) <= 2


def test_one_lucky_round_of_the_baseline_does_not_settle_it(bench):
    lucky_ms = iter([1.5])
    gpu = bench(lambda on: 1.55 if on == {"graph"} else next(lucky_ms, 2.0))
    tuner = gpu.tune(60)
    assert tuner.ranking[0].candidate.label == "CUDA graph"
    assert tuner.baseline.rate == 500


def test_precision_is_not_lowered_unless_allowed(bench):
    gpu = bench(resnet_64)
    gpu.tune(300)
    assert not any("fp16" in on for _, on in gpu.jobs)


@pytest.mark.parametrize("status", ["failed", "inconclusive"])
def test_a_lower_precision_that_does_not_pass_is_dropped_everywhere(bench, status):
    gpu = bench(resnet_64, verdict=lambda on: status if "fp16" in on else "passed")
    tuner = gpu.tune(120, allow_lower_precision=True)
    assert tuner.winner.candidate.label == "CUDA graph + NHWC with fused bias"
    assert not any(trial.candidate.settings.fp16 for trial in tuner.ranking)
    assert sum(job == "verify" and "fp16" in on for job, on in gpu.jobs) == 1
    assert dropped(tuner)["CUDA graph + NHWC with fused bias + fp16"] == (
        "failed verify: output 'y', error 0.5: [0] is 3, expected 2"
        if status == "failed"
        else "cannot be verified: as scripted"
    )


def test_a_fast_but_wrong_setting_never_wins(bench):
    gpu = bench(resnet_64, verdict=lambda on: "failed" if "nhwc" in on else "passed")
    assert gpu.tune(120).winner.candidate.label == "CUDA graph"


def test_an_endless_compile_is_stopped_and_the_search_goes_on(bench):
    tuner = bench(resnet_64, lambda on: 9999 if on == {"graph"} else 4).tune(90)
    assert dropped(tuner)["CUDA graph"].startswith("stopped after")
    assert "NHWC with fused bias" in tuner.winner.candidate.labels


def test_a_slow_first_start_does_not_end_the_search(bench):
    times_s = iter([18])
    tuner = bench(resnet_1, lambda on: next(times_s, 4)).tune(60)
    assert "CUDA graph" in tuner.winner.candidate.labels


def test_a_budget_too_small_claims_nothing(bench):
    with pytest.raises(RunError, match="raise --budget"):
        bench(resnet_1).tune(3)
    tuner = bench(resnet_1).tune(13)
    assert tuner.winner is None
    assert "NHWC" in tuner.untried


def test_a_sweep_measures_every_batch_and_tunes_the_best(bench):
    tuner = bench(resnet_64).tune(120, batches=[1, 8, 64, 8])
    labels = [trial.candidate.label for trial in tuner.trials]
    assert labels[:3] == ["baseline", "batch 8", "batch 64"]
    assert tuner.winner.candidate.label == "batch 64 + CUDA graph + NHWC with fused bias"


def test_what_the_user_set_is_kept():
    given = SETTINGS.changed(threads=4, fp16=True, provider_options={"layout": "a"})
    tweaks = [
        Tweak("threads", "other threads", {"threads": 2}),
        Tweak("threads", "same threads", {"threads": 4}),
        Tweak("layout", "other layout", {"provider_options": {"layout": "b"}}),
        Tweak("precision", "bf16", {"bf16": True}),
        Tweak("capture", "graph", {"provider_options": {"graph": "1"}}),
    ]
    space = SearchSpace(given, tweaks)
    [only] = space.first_tries(space.baseline, tried=())
    assert only.settings == given.changed(provider_options={"layout": "a", "graph": "1"})


def test_the_winner_is_the_fastest_within_a_latency_budget(bench):
    settings = SETTINGS.changed(latency_budget=40)
    tuner = bench(resnet_64).tune(120, settings, batches=[8, 64])
    assert tuner.winner.candidate.label == "batch 8 + CUDA graph + NHWC with fused bias"
    assert max(tuner.ranking, key=lambda trial: trial.rate).meets_budget is False


def test_a_slower_candidate_wins_where_the_baseline_is_over_the_budget(bench):
    settings = SETTINGS.changed(batch=64, latency_budget=40)
    tuner = bench(resnet_64).tune(120, settings, batches=[8])
    assert tuner.winner.candidate.settings.batch == 8
    assert tuner.winner.rate < tuner.baseline.rate


def test_one_late_round_of_the_baseline_makes_no_winner(bench):
    baseline_ms = itertools.chain([5.0], itertools.repeat(2.0))
    gpu = bench(lambda on: 2.0 if on else next(baseline_ms))
    assert gpu.tune(120, SETTINGS.changed(latency_budget=3)).winner is None
