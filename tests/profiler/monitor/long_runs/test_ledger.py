import pytest
from msgspec.structs import replace

from onnxtop.profiler.frame import Frame, Phase, Status
from onnxtop.profiler.monitor.long_runs.ledger import MOST_PHASES, Ledger
from tests.support.entries import after, entry_of, reading
from tests.support.frames import cpu_frame, failed_frame, gpu_frame, timing
from tests.support.generation_frames import generation_frame

RUNNING = gpu_frame()
RESTARTING = Frame(settings=RUNNING.settings)


def mix(**runs_by_batch):
    phases = tuple(
        Phase(name, timing=timing(2.0, completed=runs), batch=int(name[1:]), share=0.5)
        for name, runs in runs_by_batch.items()
    )
    return after(sum(runs_by_batch.values()), phases=phases)


@pytest.mark.parametrize(
    ("frames", "runs"),
    [
        ([after(10), after(10), after(25)], 25),
        ([after(10), after(4), after(6)], 16),  # a reset
        ([after(10), RESTARTING, after(30)], 40),
    ],
)
def test_counters_go_on_across_resets_and_restarts(frames, runs):
    figures = entry_of(*frames).phases[""]
    assert (figures["runs_total"], figures["inferences_total"]) == (runs, runs * 64)


def test_each_shape_of_a_mix_counts_its_own_batch_and_the_whole_counts_nothing():
    phases = entry_of(mix(b1=5, b8=3)).phases
    assert {name: each.get("inferences_total") for name, each in phases.items()} == {
        "b1": 5,
        "b8": 24,
        "": None,
    }
    assert phases[""]["rate"] == RUNNING.timing.rate


def test_a_generation_has_figures_for_each_phase():
    frame = generation_frame()
    medians = {name: each["median_ms"] for name, each in entry_of(frame).phases.items()}
    assert medians == {phase.name: phase.timing.median_ms for phase in frame.phases}


def test_the_counters_of_past_phases_are_kept_up_to_a_limit():
    entry = entry_of(*(mix(**{f"b{batch}": 1}) for batch in range(1, 400)))
    assert list(entry.phases) == ["b399", ""]
    assert len(entry.past_phases) == MOST_PHASES - 1


def test_energy_adds_up_what_the_counter_gains():
    frames = [reading(energy_j=joules) for joules in (1000.0, 1500.0, 20.0, 120.0)]
    assert entry_of(*frames).figures["energy_total_j"] == 600


def test_energy_does_not_jump_when_the_run_moves_to_another_card():
    other = replace(RUNNING.setup, device=replace(RUNNING.setup.device, ordinal=1))
    moved = [replace(reading(energy_j=joules), setup=other) for joules in (9000.0, 9050.0)]
    assert entry_of(reading(energy_j=10.0), *moved).figures["energy_total_j"] == 50


def test_what_was_not_measured_is_absent():
    assert not {"power_w", "energy_total_j", "throttled"} & set(entry_of(cpu_frame()).figures)
    assert "power_w" not in entry_of(reading(power_w=float("nan"))).figures
    assert entry_of(RUNNING).figures["throttled"] == 0
    assert entry_of(reading(throttling=("power",))).figures["throttled"] == 1


def test_a_failed_run_gives_its_counters_and_no_old_figures():
    entry = entry_of(after(7, failed_frame()))
    assert entry.phases == {"": {"runs_total": 7, "inferences_total": 448}}
    assert entry.figures == {}


@pytest.mark.parametrize(
    ("later", "events"),
    [
        (RUNNING, []),
        (RESTARTING, ["restart"]),
        (Frame(settings=RUNNING.settings.changed(batch=None, fp16=True)), [
            "settings: no --batch, --fp16"
        ]),
        (Frame(settings=RUNNING.settings.changed(model="b.onnx")), ["settings: b.onnx"]),
        (replace(RUNNING, status=Status("running", elapsed_s=0.5)), ["reset"]),
        (replace(RUNNING, status=Status("running", "renewing the runner", elapsed_s=135)), [
            "pause: renewing the runner"
        ]),
        (failed_frame(), ["failure: the runner was killed by SIGSEGV"]),
        (replace(RUNNING, status=Status("finished")), ["end"]),
    ],
)  # fmt: skip
def test_each_event_is_told_once(later, events):
    ledger = Ledger("")
    ledger.take(RUNNING)
    assert list(map(str, ledger.entry().events)) == ["start"]
    ledger.take(later)
    ledger.take(later)
    assert list(map(str, ledger.entry().events)) == events
    assert ledger.entry().events == ()
