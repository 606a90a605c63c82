from tests.support.frames import (
    as_text,
    cpu_frame,
    cpu_nodes_frame,
    frame_of,
    fused_frame,
    gpu_frame,
    kernel,
    large_frame,
    node,
    starting_frame,
    untraced_frame,
)
from tests.support.screen import in_event_loop, watch


def nodes(**times):
    return frame_of([node(name, "Op", ms) for name, ms in times.items()], 10.0)


@in_event_loop
async def test_figures_of_a_row():
    conv = node("c", "Conv", 2.0, flops=1e11, bytes_moved=4 * 10**8, compute_type="f16")
    async with watch(frame_of([conv, node("r", "Relu", 0.5)], 3.0)) as user:
        assert "device time · by operator · traced 0.4 s ago, cost 1.9%" in user.text
        assert user.line("Conv").startswith("│ › Conv 1 2.000 ms 80% ━")
        assert user.line("Conv").endswith(" 50.0 200 f16 │")


@in_event_loop
async def test_host_time_is_called_host_time():
    async with watch(cpu_frame()) as user:
        assert "Nodes · host time" in user.text
        assert "device time" not in user.text


@in_event_loop
async def test_each_grouping():
    async with watch(gpu_frame()) as user:
        assert user.column() == ["Conv", "Relu", "Add", "Gemm", "Flatten"]
        await user.press("g")
        assert user.column()[0] == "/layer1/layer1.0/conv3/Conv"
        await user.press("g")
        assert user.column()[0] == "sm90_xmma_fprop_implicit_gemm_tf32f32_nhwc"
        await user.press("g")
        assert "▸ layer1 28 2.817 ms" in user.line("layer1")


@in_event_loop
async def test_modules_fold():
    async with watch(gpu_frame()) as user:
        await user.press("g", "g", "g", "right", "down", "right", "down")
        assert "› conv3/Conv" in user.line("conv3/Conv")
        await user.press("left")
        assert "› ▾ layer1.0" in user.line("layer1.0")
        await user.press("left")
        assert "conv3" not in user.text
        await user.click("▾ layer1")
        assert "layer1.0" not in user.text


@in_event_loop
async def test_sorting_by_key_and_by_click():
    async with watch(gpu_frame()) as user:
        await user.press("<", "<")
        assert "Name ↑" in user.text
        assert user.column() == ["Add", "Conv", "Flatten", "Gemm", "Relu"]
        await user.press("-")
        assert user.column() == ["Relu", "Gemm", "Flatten", "Conv", "Add"]
        await user.press("<")
        assert "in order of execution" in user.text
        assert user.column() == ["Conv", "Relu", "Add", "Flatten", "Gemm"]
        await user.click("GB/s")
        assert user.column()[:3] == ["Relu", "Add", "Conv"]


@in_event_loop
async def test_typing_a_filter_runs_no_command(tmp_path):
    async with watch(gpu_frame(), folder=tmp_path) as user:
        await user.burst(*"/qs?")
        assert "No row matches" in user.text
        await user.press("ctrl+u", "R", "e", "x", "backspace", "enter")
        assert user.column() == ["Relu"]
        assert "filter Re · 15% of the time" in user.text
        await user.press("escape")
        assert len(user.column()) == 5
        assert [call[0] for call in user.script.calls] == ["start"]
    assert list(tmp_path.iterdir()) == []


@in_event_loop
async def test_the_cursor_stays_on_its_row_when_the_order_changes():
    async with watch(nodes(a=3.0, b=2.0, c=1.0)) as user:
        await user.press("g", "down")
        await user.show(nodes(a=3.0, b=0.5, c=1.0))
        assert user.column() == ["a", "c", "b"]
        assert "› b " in user.text


@in_event_loop
async def test_a_reports_text_is_compared_only_where_its_rows_can_be_matched():
    async with watch(gpu_frame(), baseline=as_text(gpu_frame())) as user:
        assert " 0.0% " in user.line("› Conv")
        for grouping in ("node", "kernel", "module"):
            assert " new " not in user.text
            await user.press("g")
            assert f"a report's text has no match by {grouping}" in user.text
    async with watch(fused_frame(), baseline=as_text(fused_frame())) as user:
        await user.press("g", "g")
        assert " 0.0% " in user.line("│ › ")


@in_event_loop
async def test_long_names_that_differ_in_the_middle_are_told_apart():
    names = [
        f"/encoder/{'stage/' * depth}layer.{n}/{'inner/' * 20}Op"
        for depth in (0, 30)
        for n in (1, 2)
    ]
    async with watch(nodes(**dict.fromkeys(names, 1.0))) as user:
        await user.press("g")
        assert len(set(user.column())) == len(names)


@in_event_loop
async def test_rows_that_came_and_went_since_the_baseline():
    async with watch(nodes(a=4.0, b=1.01, new=1.0), baseline=nodes(a=1.0, b=1.0, old=2.0)) as user:
        await user.press("g", ">")
        assert "↓ vs pinned" in user.text
        assert user.column() == ["a", "old", "new", "b"]
        assert user.line("› a").endswith("✗ 4.00× │")
        assert user.line(" old ") == "│ old gone │"
        assert user.line(" new ").endswith(" new │")
        assert user.line(" b  ").endswith("⠶ +1.0% │")
        await user.press("B")
        assert "↓ Time" in user.text


@in_event_loop
async def test_nodes_on_the_cpu_are_marked_and_have_no_device_time():
    async with watch(cpu_nodes_frame(), (80, 24)) as user:
        assert user.line("Det") == "│ Det on CPU 1 900 µs host │"


@in_event_loop
async def test_a_compiled_model_shows_libraries_even_on_a_small_screen():
    async with watch(fused_frame(), (80, 24)) as user:
        assert user.line("Cijk_").endswith("hipBLASLt │")


@in_event_loop
async def test_an_empty_table_says_why():
    async with watch(starting_frame("compiling")) as user:
        assert "compiling 00:12" in user.line("resnet50.onnx")
        await user.show(untraced_frame())
        assert "No kernel times: tracing is off" in user.text
        assert "5,781 inferences/sec" in user.text


@in_event_loop
async def test_only_the_rows_in_view_are_worked_out():
    async with watch(large_frame(10_000)) as user:
        await user.press("g", "end")
        rows = user.app.screen.table.rows
        assert f"{len(rows):,} of {len(rows):,}" in user.text
        assert "› /Flatten" in user.text
        assert sum(row.merged is not None for row in rows) < 100


@in_event_loop
async def test_a_double_click_opens_the_detail_which_follows_the_run():
    async with watch(gpu_frame(11.07)) as user:
        await user.click("Gemm", times=2)
        assert user.lines[1].startswith("╭ Gemm ")
        assert "103 µs a run" in user.text
        await user.show(gpu_frame(22.14))
        assert "205 µs a run" in user.text


@in_event_loop
async def test_detail_of_a_node():
    async with watch(gpu_frame(), (160, 50), baseline=gpu_frame(22.14)) as user:
        await user.press("g", "enter")
        for text in (
            "float32 [64, 64, 3, 3]  weight",
            "kernel_shape = [3, 3]",
            "Time in the last 12 traced runs",
            "void cudnn::nchwToNhwcKernel<float, float>(float const*, float*, int)",
            "✓ -50.0% · 1 call · cuDNN · grid 392×1×1, block 256×1×1",
            "conv -F 1 -f GNC01 -I NGC01 -O NGC01 -n 64 -c 64 -H 56 -W 56 -k 64",
        ):
            assert text in user.text
        await user.press("B")
        assert "✓" not in user.text


@in_event_loop
async def test_a_wide_screen_has_the_detail_beside_the_table():
    async with watch(gpu_frame(), (200, 55)) as user:
        await user.press("down")
        assert "╭ Relu " in user.line("Kernels · device time")


@in_event_loop
async def test_spare_lines_show_what_the_selected_operator_consists_of():
    async with watch(gpu_frame(), baseline=gpu_frame(22.14)) as user:
        assert "Kernels of Conv" in user.text
        assert user.line("nchwToNhwcKernel").startswith("│ nchwToNhwcKernel 48 745 µs 7.0%")
        assert "✓ -50.0%" in user.line("nchwToNhwcKernel")
        await user.show(cpu_frame())
        assert "pinned is device time" in user.text
        await user.press("down")
        assert "Nodes of Relu" in user.text
        assert " more " in user.text
        await user.resize(80, 24)
        assert "Nodes of" not in user.text


@in_event_loop
async def test_long_kernel_names_keep_the_part_that_differs():
    names = [
        f"sm90_xmma_fprop_{'implicit_gemm_' * 6}tile{n}_execute_{'cudnn_' * 9}" for n in (64, 128)
    ]
    conv = node("c", "Conv", kernels=[kernel(name, 1.0) for name in names])
    async with watch(frame_of([conv], 3.0), (80, 24)) as user:
        await user.press("g", "g")
        assert user.column() == ["sm90_xmma_fprop…tile64…", "sm90_xmma_fprop…tile128…"]


@in_event_loop
async def test_names_are_whole_before_there_are_bars():
    names = [f"/encoder/layer.{n}/attention/output/dense/MatMul" for n in (10, 11)]
    frame = frame_of([node(name, "MatMul", 1.0) for name in names], 3.0, "cpu")
    async with watch(frame, (80, 24)) as user:
        assert "━" in user.line("› MatMul")
        await user.press("g")
        assert user.column() == names
        assert "━" not in user.line(names[0])
        await user.resize(100, 24)
        assert "━" in user.line(names[0])
        await user.resize(60, 24)
        assert user.column()[0] == "…" + names[0][-36:]
