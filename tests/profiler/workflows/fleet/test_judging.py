import numpy as np
import pytest
from msgspec.structs import replace

from onnxtop.profiler.accuracy.sketches import sketch_outputs
from onnxtop.profiler.frame import CpuUse, Load
from onnxtop.profiler.monitor.remote.updates import brief
from onnxtop.profiler.workflows.fleet.judging import Entrant, Judge, Standing
from tests.support import frames

USUAL, SLOW = frames.gpu_frame(10.0), frames.gpu_frame(12.5)


def entrants(*whole, outputs=()):
    sketches = {n: (sketch_outputs({"y": np.full(4, y)}),) * 2 for n, y in enumerate(outputs)}
    return {
        str(n): Entrant(Standing("host", n, brief(frame)), frame, sketches.get(n))
        for n, frame in enumerate(whole)
    }


def statuses(judge, cards):
    return [standing.status for standing in judge.judge(cards).values()]


def reading(frame, **fields):
    latest = replace(frame.sensors.latest, **fields)
    return replace(frame, sensors=replace(frame.sensors, latest=latest))


def throttled(frame):
    sensors = replace(frame.sensors, throttled_share=0.8, throttle_causes=("temperature",))
    return replace(frame, sensors=sensors)


CONDITIONS = {
    "throttled by temperature in 80% of polls": throttled,
    "throttled by temperature in 80% of the time": lambda frame: throttled(
        reading(frame, throttled_percent=75.0)
    ),
    "clock 1400 MHz, not 1980": lambda frame: reading(frame, clock_mhz=1400.0),
    "power cap 400 W, not 700": lambda frame: reading(frame, power_cap_w=400.0),
    "another process is on the GPU": lambda frame: reading(frame, processes=2),
    "the host's CPU is short": lambda frame: replace(
        frame, timing=replace(frame.timing, cpu=CpuUse(0.6, 0.4, 0.0))
    ),
}


@pytest.mark.parametrize("told", CONDITIONS)
def test_a_condition_is_a_cause_only_if_the_usual_card_lacks_it(told):
    slow, usual = CONDITIONS[told](SLOW), CONDITIONS[told](USUAL)
    alone = Judge(0.1, None).judge(entrants(USUAL, USUAL, slow))["2"]
    shared = Judge(0.1, None).judge(entrants(usual, usual, slow))["2"]

    assert alone.cause.startswith(f"20% below the median: {told}")
    assert alone.gap == pytest.approx(-0.2)
    assert not any(words[:5] in shared.cause for words in CONDITIONS)


def test_the_extra_time_is_in_a_kernel_or_else_on_the_host():
    def run(gemm_ms, total_ms):
        launches = [frames.launch(0, "conv", 6.0), frames.launch(1, "gemm", gemm_ms)]
        return frames.frame_of(launches, total_ms)

    cards = entrants(*[run(3.0, 10.0)] * 3, run(6.0, 13.0), run(3.0, 13.0))
    standings = Judge(0.1, None).judge(cards)

    assert standings["3"].cause.endswith(": gemm takes 6.000 ms, not 3.000 ms")
    assert standings["4"].cause.endswith("the host's CPU: 3.000 ms more is outside the kernels")


def test_cards_are_judged_only_by_their_own_kind():
    older = replace(SLOW, setup=replace(SLOW.setup, device=replace(SLOW.setup.device, name="A100")))
    judge = Judge(0.1, None)
    assert set(statuses(judge, entrants(USUAL, USUAL, USUAL, older, outputs=[1, 1, 1, 2]))) == {
        "ok"
    }
    assert judge.notes == [
        "A100 (CUDA): speed is not judged, which takes 3 like cards or --baseline"
    ]


def test_a_baseline_serves_only_under_the_same_conditions():
    assert statuses(Judge(0.1, USUAL), entrants(SLOW, SLOW, SLOW)) == ["slow"] * 3
    assert statuses(Judge(0.1, frames.as_text(USUAL)), entrants(SLOW)) == ["slow"]
    judge = Judge(0.1, replace(USUAL, batch=128))
    assert statuses(judge, entrants(SLOW, SLOW, SLOW)) == ["ok"] * 3
    assert "the baseline is not used, since its batch size differs" in judge.notes[0]


def test_a_note_tells_of_cards_that_the_spread_has_spared():
    judge = Judge(0.1, None)
    assert statuses(judge, entrants(USUAL, USUAL, SLOW, SLOW, outputs=[1] * 4)) == ["ok"] * 4
    assert judge.notes[0].endswith("vary too much to blame the 2 of 4 past the threshold")
    judge.judge(entrants(USUAL, USUAL, USUAL, SLOW, outputs=[1] * 4))
    assert judge.notes == []


def test_under_a_request_rate_latency_is_judged_by_its_own_noise():
    def paced(frame, latencies_ms):
        return replace(
            frame,
            status=replace(frame.status, elapsed_s=5.0),
            load=Load(offered_rate=5.0, achieved_rate=5.0),
            rate_history=(3.0, 7.0, 5.0, 4.0, 8.0),
            latency_history_ms=latencies_ms,
        )

    usual = paced(USUAL, (10.0,) * 5)
    steady, noisy = paced(SLOW, (12.5,) * 5), paced(SLOW, (8.0, 10.0, 12.5, 16.0, 20.0))
    standings = Judge(0.1, None).judge(entrants(usual, usual, usual, usual, steady, noisy))

    assert standings["4"].cause.startswith("latency 25% above the median")
    assert standings["5"].status == "ok"


def test_a_card_that_has_gone_keeps_its_vote():
    judge, outputs = Judge(0.1, None), [1.0, 2.0, 1.0]
    assert statuses(judge, entrants(*[USUAL] * 3, outputs=outputs)) == ["ok", "wrong", "ok"]
    assert statuses(judge, entrants(USUAL, USUAL, outputs=outputs)) == ["ok", "wrong"]


def test_the_first_outputs_to_arrive_are_no_vote():
    judge = Judge(0.1, None)
    judge.watch_outputs(entrants(*[USUAL] * 3, outputs=[1.0, 2.0]))
    judge.watch_outputs(entrants(*[USUAL] * 3, outputs=[1.0, 2.0, 1.0]))
    assert list(judge.wrong) == ["1"]


def test_a_card_that_was_wrong_once_stays_wrong():
    judge = Judge(0.1, None)
    for outputs, last in (
        ([1.0, 1.0, 1.001], "ok"),
        ([1.0, 1.0, 2.0], "wrong"),
        ([1.0] * 3, "wrong"),
    ):
        assert statuses(judge, entrants(USUAL, USUAL, USUAL, outputs=outputs)) == ["ok", "ok", last]
