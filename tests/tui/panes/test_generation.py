"""The screen while a model generates."""

import pytest

from onnxtop.profiler.formats.opening import read_frames
from onnxtop.profiler.frame import Finding, Phase
from tests.support.frames import frame_of, gpu_frame, node, starting_frame
from tests.support.generation_frames import TEXT, generation_frame, phase
from tests.support.screen import browse, in_event_loop, watch

SMALL = (80, 24)


@in_event_loop
async def test_the_boxes_come_and_go_with_a_generation():
    async with watch(starting_frame(), SMALL) as user:
        assert "Generation" not in user.text
        await user.show(generation_frame())
        for figure in (
            "llama  batch 1  128+64 tokens", "800.0 tokens/s", "711 mJ/tok", "4.000 ms", "50%",
            "32,000 tokens/s", "cache 6.00 MiB", "Each token 1.250 ms", "depth 128 → 190",
        ):  # fmt: skip
            assert figure in user.text
        assert "Text" not in user.text
        await user.show(gpu_frame())
        assert "Generation" not in user.text
        assert "phase" not in user.text


@in_event_loop
async def test_the_time_at_stake_says_that_it_is_of_a_whole_generation():
    findings = (Finding("layout", "Layouts change", "", "", at_stake_ms=20.0),)
    async with watch(generation_frame(findings=findings), SMALL) as user:
        assert "Layouts change · 20.00 ms a generation" in user.text


LONG = Finding("layout", "Layouts change" + ", again" * 7, "seen", "think", at_stake_ms=20.0)


@in_event_loop
async def test_a_long_headline_gives_way_to_its_stake():
    async with watch(generation_frame(findings=(LONG,) * 3), SMALL) as user:
        assert user.text.count("… · 20.00 ms a generation") == 2
        assert "f 1 more" in user.text
        await user.press("f")
        assert user.line("At stake").rstrip("│┃ ").endswith("of a generation")


@in_event_loop
async def test_a_slim_screen_has_the_headline_and_no_part_of_the_stake():
    short = Finding("layout", "Layouts change often", "", "", at_stake_ms=20.0)
    async with watch(generation_frame(findings=(short,)), (44, 24)) as user:
        assert user.line("Layouts") == "! Layouts change often f why"


@in_event_loop
async def test_one_key_takes_every_view_and_the_baseline_to_the_next_phase():
    async with watch(generation_frame(), baseline=generation_frame(prefill_ms=2.0)) as user:
        assert "Kernels · decode" in user.text
        assert "838 µs 75%" in user.line("› MatMul")
        assert "✗" not in user.line("› MatMul")
        await user.press("p")
        assert "Kernels · prefill" in user.text
        assert "Prefill 4.000 ms" in user.text
        assert "800.0 tokens/s" in user.text
        assert "3.273 ms 91%" in user.line("› MatMul")
        assert "✗ 2.00×" in user.line("› MatMul")
        await user.press("enter")
        assert "MatMul · prefill" in user.text
        assert "1.636 ms" in user.line("Pinned")
        await user.press("t")
        assert "Timeline · prefill · one traced run, 3.619 ms ✗" in user.text
        await user.press("p")
        assert "Timeline · decode · one traced run, 1.144 ms 0.0%" in user.text
        await user.press("l", "p")
        assert "Roofline · prefill" in user.text
        assert "3.273 ms" in user.line("MatMul")


@pytest.mark.parametrize(
    ("baseline", "matched"),
    [(gpu_frame(), [True, False]), (generation_frame(new=1), [False, True])],
)
@in_event_loop
async def test_a_phase_is_set_only_against_its_like(baseline, matched):
    async with watch(generation_frame(), baseline=baseline) as user:
        in_decode = "vs pinned" in user.line("Calls")
        await user.press("p")
        assert [in_decode, "vs pinned" in user.line("Calls")] == matched


@in_event_loop
async def test_a_snapshot_and_a_pin_hold_every_phase(tmp_path):
    async with watch(generation_frame(), folder=tmp_path) as user:
        await user.press("p", "b", "s")
        await user.sees("Saved")
        assert read_frames(user.session.saved[0]) == [user.session.baseline] == [generation_frame()]


@in_event_loop
async def test_a_phase_with_no_figures_yet():
    phases = [Phase("prefill"), phase("decode", 1.25)]
    unmeasured = {"ttft_ms": None, "prefill_tokens_per_s": None, "peak_gigabytes_per_s": None}
    async with watch(generation_frame(phases=phases, **unmeasured), SMALL) as user:
        assert "(TTFT) n/a" in user.line("TTFT")
        assert "bandwidth 1,600 GB/s" in user.line("bandwidth")
        await user.press("p")
        assert "waiting for the first trace" in user.text
        await user.press("t")
        assert "Timeline · prefill" in user.text


@in_event_loop
async def test_roles_add_up_the_layers():
    async with watch(generation_frame()) as user:
        await user.press("g", "g", "g", "g")
        assert "/model/layers.*/mlp/down_proj/MatMul 4 176 µs" in user.line("down_proj")
        assert len(user.column()) == 6


@in_event_loop
async def test_roles_with_one_long_operator_are_told_apart():
    operator = "SkipSimplifiedLayerNormalization"
    nodes = [node(f"/model/layers.0/{part}_norm/n", operator, 1.0) for part in ("input", "output")]
    async with watch(frame_of(nodes, 2.0), (60, 24)) as user:
        await user.press("g", "g", "g", "g")
        assert [name[:16] for name in user.column()] == ["…/input_norm/Ski", "…/output_norm/Sk"]


@pytest.mark.parametrize("points", [2, 64, 500])
@in_event_loop
async def test_the_plot_rises_where_the_steps_slow_down(points):
    by_depth = tuple((100 + 7 * i, 1.0 if i < points / 2 else 2.0) for i in range(points))
    async with watch(generation_frame(ms_by_depth=by_depth), SMALL) as user:
        top = next(line for line in user.lines if "2.000 ms" in line).partition("2.000 ms ")[2][:-2]
        assert top.strip(" ") == "⣿" * len(top.lstrip(" "))
        assert len(top.lstrip(" ")) == pytest.approx(len(top) / 2, abs=1)


@in_event_loop
async def test_the_text_streams_as_plain_text():
    text = "[b]old[/] \x1b[2J\n" + "word " * 3000 + "finis"
    async with watch(generation_frame(text=text, streamed=6)) as user:
        assert "│ [b]old  " in user.text
        await user.show(generation_frame(text=text, streamed=14))
        assert "[b]old[/] \\x1b[2J" in user.text
        await user.show(generation_frame(text=text, streamed=len(text)))
        assert "finis" in user.text
        assert "old[/]" not in user.text


@in_event_loop
async def test_a_saved_text_is_shown_from_its_start():
    async with browse([generation_frame(text=TEXT, streamed=0)]) as user:
        assert "there was a little girl" in user.text


@in_event_loop
async def test_any_size_keeps_the_rate_and_the_table():
    async with watch(generation_frame(text=TEXT, streamed=70)) as user:
        for size in ((40, 10), (40, 24), (60, 16), (60, 21), (80, 24), (200, 60)):
            await user.resize(*size)
            assert "800.0 tokens/s" in user.text
            assert "MatMul" in user.text
            assert ("Generation" in user.text) == (size[1] > 20)
