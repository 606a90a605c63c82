from msgspec.structs import replace

from onnxtop.profiler.frame import Ceilings, Device, Finding, Poll, Reading, Span
from onnxtop.tui import keys
from tests.support.frames import (
    H100,
    changed,
    failed_frame,
    frame_of,
    fused_frame,
    gpu_frame,
    node,
    setup,
)
from tests.support.screen import browse, in_event_loop, watch


def timeline_frame():
    """A kernel, an idle gap of 2 ms, a copy, and a kernel that overlaps the copy."""
    frame = frame_of(
        [node("first", "Conv", 4.0), node("move", "Copy", 2.0), node("last", "Relu", 3.0)], 10.0
    )
    spans = (Span(0.0, 4.0, "kernel", 0), Span(6.0, 2.0, "copy", 1), Span(7.0, 3.0, "kernel", 2))
    return changed(frame, profile=replace(frame.profile, timeline=spans, traced_run_ms=10.0))


def lane(user, label):
    return next(line for line in user.lines if line.startswith(f"│ {label} "))[12:-2]


@in_event_loop
async def test_timeline_lanes_are_to_scale():
    async with watch(timeline_frame(), (114, 24)) as user:
        await user.press("t")
        assert "one traced run, 10.00 ms · idle 20%" in user.text
        assert lane(user, "kernels") == "█" * 40 + " " * 30 + "█" * 30
        assert lane(user, "copies") == " " * 60 + "█" * 20 + " " * 20
        assert lane(user, "idle") == " " * 40 + "█" * 20 + " " * 40
        assert user.line("last").endswith("7.000 ms 3.000 ms 0 ms │")


@in_event_loop
async def test_timeline_finds_the_gap_and_zooms_on_it():
    async with watch(timeline_frame(), (114, 24)) as user:
        await user.press("t", "n", "+")
        assert user.line("› move").endswith("6.000 ms 2.000 ms 2.000 ms │")
        assert "zoom 2×" in user.text
        assert lane(user, "copies") == " " * 30 + "█" * 40 + " " * 30
        await user.press("-", "-")
        await user.click("Conv")
        assert "› first" in user.text


@in_event_loop
async def test_roofline_has_no_roof_until_it_is_measured():
    dense = node("a", "Conv", 1.0, flops=5e10, bytes_moved=10**8, compute_type="f32")
    sparse = node("b", "Add", 0.5, flops=10**8, bytes_moved=4 * 10**8, compute_type="f32")
    frame = frame_of([dense, sparse], 2.0)
    async with watch(frame) as user:
        await user.press("l")
        assert "no ceilings yet" in user.text
        assert user.line("A Conv").endswith("50.0 100 500 n/a │")
        await user.press("c")
        assert user.script.calls[-1] == ("measure_ceilings",)
        await user.show(frame)
        assert "Measuring the ceilings" in user.text
        await user.show(changed(frame, ceilings=Ceilings({"f32": 100.0}, 1000.0)))
        assert "Measuring the ceilings" not in user.text
        assert user.line("A Conv").endswith("50% compute │")
        assert user.line("B Add").endswith("80% memory │")
        assert "f32 100 TFLOP/s · 1,000 GB/s" in user.text


@in_event_loop
async def test_a_point_above_its_roof_says_why():
    nodes = [
        node("a", "Conv", 1.0, flops=1.09e11, bytes_moved=10**8, compute_type="f32"),
        node("b", "Gemm", 0.9, flops=1e11, bytes_moved=10**8, compute_type="f32"),
        node("c", "Add", 0.001, flops=10**5, bytes_moved=2**21, compute_type="f32"),
    ]
    frame = frame_of(nodes, 2.0, ceilings=Ceilings({"f32": 100.0}, 1000.0))
    async with watch(frame, (80, 24)) as user:
        await user.press("l")
        assert user.line("A Conv").endswith("109% compute │")
        assert "A is above its roof: Winograd or FFT can take fewer FLOPs than counted" in user.text
        await user.press("down")
        assert "B is above its roof: it outruns the one product" in user.text
        await user.press("down")
        assert "C is above its roof: a cache can serve some of the 2.00 MiB of a call" in user.text
        await user.show(changed(frame, ceilings=Ceilings({"f32": 200.0}, 3000.0)))
        assert "above its roof" not in user.text


@in_event_loop
async def test_ceilings_are_not_promised_without_a_runner():
    async with watch(failed_frame()) as user:
        await user.press("l", "c")
        assert "press R to restart" in user.text
        assert ("measure_ceilings",) not in user.script.calls
    async with browse([failed_frame()]) as user:
        await user.press("l")
        assert "measure ceilings" not in user.text


@in_event_loop
async def test_roofline_of_a_compiled_model_says_why_it_is_empty():
    async with watch(fused_frame()) as user:
        await user.press("l")
        assert "MIGraphX compiles the nodes away" in user.text


@in_event_loop
async def test_findings_are_headlines_first_and_evidence_one_key_away():
    findings = tuple(
        Finding("kind", f"headline {n}", f"evidence {n}", f"advice {n}") for n in "abc"
    )
    frame = gpu_frame(findings=findings, setup=setup(notes=("passed over MIGraphX",)))
    async with watch(frame, (80, 24)) as user:
        assert user.line("headline b") == "! headline b f 2 more"
        assert "evidence" not in user.text
        await user.press("f", "end")
        for text in ("evidence c", "advice c", "passed over MIGraphX"):
            assert text in user.text


ADVISED = (
    Finding("a", "first", "seen", "think", at_stake_ms=4.0),
    Finding("b", "second", "seen", "switch", "--provider-option b=1", 2.0),
)


@in_event_loop
async def test_enter_tries_the_advice_against_the_pinned_run():
    frame = gpu_frame(findings=ADVISED)
    settings = frame.settings.changed(provider_options={"mine": "1"})
    async with watch(frame, (80, 24), settings=settings) as user:
        assert user.line("first") == "! first · 4.000 ms"
        await user.press("f", "enter")
        assert "up to 4.000 ms, which is 36% of a run" in user.text
        assert "No flag tries this advice" in user.text
        await user.press("down")
        await user.show(gpu_frame(findings=ADVISED[::-1]))  # the cursor follows its finding
        assert "› second" in user.text
        assert "enter tries --provider-option b=1" in user.text
        await user.press("enter")
        tried = settings.changed(provider_options={"mine": "1", "b": "1"})
        assert user.script.calls[-1] == ("restart", tried)
        assert "vs pinned" in user.text


@in_event_loop
async def test_every_line_of_saved_findings_can_be_reached_and_none_is_tried():
    long = Finding("c", "third", "word " * 100 + "last", "nothing")
    frame = gpu_frame(findings=(*ADVISED, long), setup=setup(notes=("the end",)))
    async with browse([frame], (60, 12)) as user:
        await user.press("f", "down", "enter")
        seen = user.text
        for _ in range(4):
            await user.press("down")
            seen += user.text
        assert all(text in seen for text in ("› second", "› third", "last", "the end"))
        assert "tries" not in seen


@in_event_loop
async def test_precision_audit_warns_of_a_name_that_misleads():
    frame = gpu_frame(findings=(), setup=setup(model_name="resnet50_int8.onnx"))
    async with watch(frame) as user:
        await user.press("f")
        assert user.line("f32  ").startswith("│ f32 100% ━")
        assert "run as TF32" in user.text
        assert "! the file name says int8" in user.text


@in_event_loop
async def test_info_has_the_inputs_the_command_and_the_log():
    async with watch(failed_frame()) as user:
        await user.press("i")
        assert "float32 [64, 3, 224, 224], random in [-1, 1)" in user.text
        assert "/models/resnet50.onnx --batch 64" in user.text
        assert "Segmentation fault" in user.text


@in_event_loop
async def test_help_has_every_key_and_defines_every_heading():
    async with watch(gpu_frame(), (165, 250), baseline=gpu_frame()) as user:
        headings = ["Calls", "Time", "Share", "Trend", "vs pinned", "TFLOP/s", "GB/s", "Type"]
        figures = [*headings, "Library", "Rate", "Run", "drift", "overhead", "Power", "cost"]
        assert all(figure in user.text for figure in figures)
        await user.press("?")
        for figure in figures:
            assert f"│ {figure}  " in user.text
        for binding in (*keys.APP_KEYS, *keys.TABLE_KEYS, *keys.TIMELINE_KEYS):
            assert binding.tooltip in user.text


@in_event_loop
async def test_the_overview_moves_the_run_to_a_gpu_that_the_provider_sees():
    gpus = [H100, *(Device("nvidia", f"Card {n}", n, f"0000:2{n}:00.0") for n in (1, 2, 3))]
    readings = [Reading(100.0 * n + 100, 700.0, busy_percent=n * 40) for n in range(3)]
    readings.append(Reading.failed("no permission"))
    seen = (H100, replace(gpus[2], ordinal=1))
    async with watch(gpu_frame(setup=setup(visible_devices=seen))) as user:
        user.script.gpus = [
            Poll(gpu, "NVML", each) for gpu, each in zip(gpus, readings, strict=True)
        ]
        await user.press("d")
        await user.sees("Card 2")
        assert "0 ● ours" in user.line("0000:18:00.0")
        assert "80% 300/700 W" in user.line("Card 2")
        assert "n/a: no permission" in user.line("Card 3")
        await user.press("down", "enter")
        assert "does not see that GPU" in user.text
        await user.press("down", "enter")
        calls = {name: arguments for name, *arguments in user.script.calls}
        assert (calls["restart"][0].device, calls["watch_gpus"]) == (1, [False])
        assert "vs pinned" in user.lines[1]


@in_event_loop
async def test_the_overview_with_no_gpu():
    async with watch(gpu_frame()) as user:
        await user.press("d", "enter")
        await user.sees("No sensor sees a GPU")


@in_event_loop
async def test_the_info_page_says_where_a_run_was_made_if_that_is_known():
    known = setup(host="gpu17", driver="nvidia 580.1, CUDA 13.0", onnxtop_version="0.2.0")
    async with browse([gpu_frame(setup=known), gpu_frame()]) as user:
        await user.press("i")
        assert "│ Host gpu17 " in user.line("Host")
        assert "│ Driver nvidia 580.1, CUDA 13.0 " in user.line("Driver")
        await user.press("]")
        assert "Driver" not in user.text
