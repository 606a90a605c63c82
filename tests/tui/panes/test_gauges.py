import re

import pytest
from msgspec.structs import replace

from onnxtop.profiler.frame import CpuUse, Load, Reading, Status, Tracing
from onnxtop.profiler.settings import RunSettings
from tests.support.entries import reading
from tests.support.frames import (
    as_text,
    changed,
    cpu_frame,
    frame_of,
    gpu_frame,
    gpu_sensors,
    node,
    setup,
    timing,
)
from tests.support.screen import browse, in_event_loop, watch


@in_event_loop
async def test_a_model_in_fp16_is_not_said_to_run_as_tf32():
    frame = gpu_frame()
    async with watch(replace(frame, setup=replace(frame.setup, precision="fp16"))) as user:
        assert "batch 64 fp16 CUDA" in user.line("resnet50")


@in_event_loop
async def test_the_smallest_usual_screen_has_every_figure():
    async with watch(gpu_frame(), (80, 24)) as user:
        assert user.line("resnet50").startswith("resnet50.onnx batch 64 fp32 (TF32) CUDA GPU 0")
        for text in ("5,781 inferences/sec", "p50 11.1 p90 11.1 p99 11.1", "host time, ms"):
            assert text in user.text
        for text in ("569/700 W", "99%", "3.1/80 GiB", "1980 MHz", "71°C", "98.4 mJ/inf"):
            assert text in user.text
        assert "kernels ━━━━━ 96%" in user.line("kernels")
        assert "overhead ───── 4%" in user.line("overhead")


@in_event_loop
async def test_what_really_works_is_shown_beside_busy_at_any_size():
    sensors = gpu_sensors()
    latest = replace(sensors.latest, sm_percent=89, tensor_percent=13, bandwidth_percent=45)
    async with watch(gpu_frame(sensors=replace(sensors, latest=latest)), (80, 24)) as user:
        assert "SM 89% TC 13% BW 45%" in user.text
        await user.resize(160, 24)
        assert "SM 89% TC 13% BW 45% · 1980 MHz · 71°C" in user.text
        await user.resize(160, 50)
        assert "│ TC 13% ━━━━" in user.line(" TC ")
        assert all(text in user.text for text in ("71°C", "this run holds"))


@pytest.mark.parametrize(
    ("total_ms", "latency", "unit"), [(0.01, "p50 10.0", "µs"), (30_000, "p50 30.0", "s")]
)
@in_event_loop
async def test_very_quick_and_very_slow_models(total_ms, latency, unit):
    frame = frame_of(None, total_ms, timing=timing(total_ms, spread=0))
    async with watch(frame, (80, 24)) as user:
        assert latency in user.text
        assert f"host time, {unit} " in user.text


@pytest.mark.parametrize(("runs", "lacking"), [(9, "p90"), (99, "p99")])
@in_event_loop
async def test_a_percentile_is_left_out_until_there_are_enough_runs(runs, lacking):
    async with watch(gpu_frame(timing=timing(11.07, runs=runs)), (80, 24)) as user:
        assert f"too few runs for {lacking} · ms" in user.text
        assert "p50 11." in user.text
        assert f"{lacking} 11." not in user.text


@in_event_loop
async def test_the_state_is_a_word():
    frame = gpu_frame()
    async with watch(frame) as user:
        assert user.line("resnet50").endswith("steady 02:14")
        await user.show(gpu_frame(timing=replace(frame.timing, settled=False, drift=0.08)))
        assert "unsettled" in user.lines[0]
        assert "drift +8.0%" in user.text
        await user.show(gpu_frame(status=Status("running", stage_s=21.0, elapsed_s=3700)))
        assert user.line("resnet50").endswith("21 s into a run 1:01:40")


@in_event_loop
async def test_traced_times_beyond_a_clean_run_are_said_to_be():
    async with watch(frame_of([node("a", "Conv", 1.2)], 1.0)) as user:
        assert "traced sum +20%" in user.text
        assert "0 ms 0%" in user.line("overhead")


@in_event_loop
async def test_a_missing_reading_has_its_reason_and_blanks_no_other():
    latest = Reading(busy_percent=50, throttling=("power",), missing={"power_w": "no access"})
    async with watch(gpu_frame(sensors=gpu_sensors(latest=latest))) as user:
        assert "Power n/a: no access" in user.text
        assert "Busy 50%" in user.line("Busy")
        assert "GPU · throttled: power" in user.text


@in_event_loop
async def test_the_cpu_has_its_own_pane_and_no_copies():
    async with watch(cpu_frame(), (80, 24)) as user:
        assert "CPU 87%" in user.line(" 87%")
        assert "RAM 9.0/64 GiB" in user.line("RAM")
        assert "copies" not in user.text


@in_event_loop
async def test_the_header_has_the_folder_the_sequence_and_the_threads():
    dims = {"batch": 1, "sequence_length": 128}
    loaded = setup("cpu", model_name="model.onnx", model_path="/z/MiniLM/model.onnx", dims=dims)
    frame = cpu_frame(setup=loaded)
    async with watch(frame, (80, 24)) as user:
        assert user.line("MiniLM").startswith("MiniLM/model batch 1 seq 128 fp32 CPU auto threads")
        await user.press("b")
        await user.show(replace(frame, settings=frame.settings.changed(threads=2)))
        assert "MiniLM/model batch 1 fp32 CPU auto threads" in user.line("vs pinned")
        assert "CPU 2 threads" in user.line("MiniLM")
        await user.show(gpu_frame())
        assert "threads" not in user.lines[0]


@in_event_loop
async def test_the_host_shows_each_core_and_our_share_of_them():
    frame = reading(cpu_frame(), busy_percent=40.0, core_percents=(100, 0, 10, 50))
    frame = changed(frame, timing=timing(24.0, cpu=CpuUse(1.0, 0.0, 0.0)))
    async with watch(frame, (80, 24)) as user:
        assert "Cores 40% of 4 █▁▁▄ │" in user.line("Cores")
        assert "Ours 1.0 cores ━╸──── │" in user.line("Ours")
        assert "this run holds 412 MiB" in user.text
        await user.show(reading(frame, core_percents=(100,) * 128 + (0,) * 128))
        assert "40% of 256 ███▁▁▁ │" in user.line("Cores")


@in_event_loop
async def test_a_low_screen_still_has_the_rate():
    async with watch(gpu_frame(), (60, 10)) as user:
        assert "5,781 inf/s" in user.lines[0]
        assert "Conv" in user.text


@in_event_loop
async def test_runs_are_not_called_clean_while_a_tracer_stays_attached():
    async with watch(gpu_frame(tracing=Tracing("cupti", residual=0.14)), (80, 24)) as user:
        assert "Rate · tracer adds 14%" in user.text
        assert "clean" not in user.text


@in_event_loop
async def test_the_header_says_what_else_the_pinned_run_had():
    def run(ordinal, seq, **settings):
        device = replace(setup().device, ordinal=ordinal)
        return gpu_frame(
            setup=setup(device=device, dims={"batch": seq, "seq": seq, "same": 1}),
            settings=RunSettings(model="m", **settings),
        )

    async with watch(
        run(0, 16, fixed_shapes=True), (160, 40), baseline=run(1, 128, threads=2)
    ) as user:
        assert re.search(
            r"CUDA GPU 1 H100.* 2 threads seq 128 no --fixed-shapes ", user.line("pinned")
        )
        assert "same" not in user.line("pinned")


@in_event_loop
async def test_a_reports_text_claims_nothing_about_copies():
    async with browse([as_text(gpu_frame())]) as user:
        assert ("overhead" in user.text, "copies" in user.text) == (True, False)


@in_event_loop
async def test_the_histogram_has_the_median_of_all_runs():
    async with watch(gpu_frame(timing=timing(10.0, median_ms=9.5))) as user:
        assert "median 9.500 ms" in user.text


@in_event_loop
async def test_an_overhead_that_tracing_hides_has_not_fallen_by_everything():
    def run(traced_ms):
        return frame_of([node("a", "Conv", traced_ms)], 10.0, "cpu")

    async with watch(run(11.0), (160, 40), baseline=run(9.0)) as user:
        assert ("+22.2%" in user.line("nodes "), "-100" in user.text) == (True, False)


@in_event_loop
async def test_a_fall_to_almost_nothing_is_a_fraction():
    slow, quick = (gpu_frame(timing=timing(ms)) for ms in (5000.0, 1.0))
    async with watch(slow, (160, 40), baseline=quick) as user:
        assert "✗ 1/5,000" in user.line("inferences/sec")


@in_event_loop
async def test_the_table_counts_the_runs_that_lost_records():
    async with watch(gpu_frame(tracing=Tracing("cupti", lost_runs=3))) as user:
        assert "3 incomplete dropped" in user.line("traced runs")


@pytest.mark.parametrize("size", [(80, 24), (160, 50)])
@in_event_loop
async def test_the_share_within_a_latency_budget_stands_under_the_percentiles(size):
    settings = RunSettings(model="m", latency_budget=12)
    async with watch(gpu_frame(settings=settings, load=Load(within_budget=0.97)), size) as user:
        assert "97% within 12.00 ms" in user.text
        assert "p99 11.1" in user.text
