import pytest

from onnxtop.profiler.frame import Frame
from onnxtop.profiler.settings import RunSettings
from tests.support.frames import gpu_frame, setup
from tests.support.generation_frames import generation_frame
from tests.support.screen import in_event_loop, watch

FRAME = gpu_frame(setup=setup(batch=64, dims={"N": 64, "seq": 128}, batch_dims=("N",)))


@in_event_loop
async def test_restarts_in_place_with_the_previous_run_pinned():
    async with watch(FRAME) as user:
        await user.press("o")
        assert "Dim seq automatic: 128" in user.line("Dim seq")
        assert "Dim N" not in user.text
        await user.press(
            "8", "down", "3", "2", "down", "right", "down", "left", "down", "1", "down", "4", "down"
        )
        await user.paste("--fixed-shapes --provider-option a=b")
        await user.press("enter")
        assert user.script.calls[-1][1] == RunSettings(
            model="/models/resnet50.onnx",
            batch=8,
            dim_params={"seq": 32},
            fp16=True,
            provider="cpu",
            device=1,
            threads=4,
            fixed_shapes=True,
            provider_options={"a": "b"},
        )
        assert user.session.baseline is FRAME


@in_event_loop
async def test_keys_that_a_slow_link_delivers_together_keep_their_order():
    async with watch(FRAME) as user:
        await user.burst(
            *"go5", "ctrl+u", *"16", "backspace", "8", "down", *"32", "down", "right", "enter", "t"
        )
        settings = user.script.calls[-1][1]
        assert (settings.batch, settings.dim_params, settings.fp16) == (18, {"seq": 32}, True)
        assert user.app.screen.name == "timeline"
        await user.burst("t", *":theme", "enter", *"light", "enter")
        assert (user.app.theme, "by node" in user.text) == ("light", True)


@pytest.mark.parametrize("model", [FRAME.settings.model, "another.onnx"])
@in_event_loop
async def test_before_a_run_only_the_same_models_pinned_dims_are_offered(model):
    async with watch(Frame(), settings=RunSettings(model=model), baseline=FRAME) as user:
        await user.press("o")
        assert ("Dim seq" in user.text) == (model == FRAME.settings.model)
        assert "will be pinned" not in user.text


@in_event_loop
async def test_settings_that_are_not_touched_stay_as_they_are():
    settings = RunSettings(
        model="m.onnx", fp16=True, int8=True, input_dims={"odd\tname": (1, 2)}, fill0=("-x",)
    )
    async with watch(FRAME, settings=settings) as user:
        await user.press("o", "enter")
        assert user.script.calls[-1] == ("restart", settings)


@in_event_loop
async def test_bad_values_keep_the_dialog_and_the_run():
    batches = {"1.5": "Batch: '1.5' is not a whole number", "0": "--batch: must be at least 1"}
    flags = {
        "--help": "unrecognized arguments: --help",
        "'open": "no closing quotation",
        "[/]": "'[/]' is not a flag",
        "--batch 2 --fp16 --bf16": "exclude each other",
    }
    async with watch(FRAME) as user:
        await user.press("o")
        for field in (batches, flags):
            for text, message in field.items():
                await user.press("end", "ctrl+u")
                await user.paste(text)
                await user.press("enter")
                assert message in user.text
            await user.press("up")
        await user.press("escape")
        assert [call[0] for call in user.script.calls] == ["start"]
        assert user.session.baseline is None


@in_event_loop
async def test_a_generation_has_its_prompt_and_lengths_in_place_of_dims():
    async with watch(generation_frame(), (80, 24)) as user:
        await user.press("o")
        assert "New tokens automatic: 64" in user.line("New tokens")
        assert "Dim" not in user.text
        await user.press("down", "h", "i", "down", "9", "down", "8", "enter")
        assert "exclude each other" in user.text
        await user.press("up", "ctrl+u", "enter")
        settings = RunSettings(model="/models/llama", prompt="hi", new_tokens=8)
        assert user.script.calls[-1] == ("restart", settings)
        await user.show(generation_frame(new=8, settings=settings))
        assert "128+64 tokens fp16 CUDA another prompt" in user.line("vs pinned")


@pytest.mark.parametrize(
    ("given", "keys", "expected"),
    [
        (
            {"prompt": "two\nlines", "generate": True},
            [],
            {"prompt": "two\nlines", "generate": True},
        ),
        ({"prompt": "hi"}, ["down", "end", "ctrl+u"], {"generate": True}),
        ({"generate": True}, ["up", "end", "ctrl+u"], {}),
    ],
)
@in_event_loop
async def test_a_file_generates_until_the_flag_is_taken_out(given, keys, expected):
    async with watch(generation_frame(settings=RunSettings(model="lm.onnx", **given))) as user:
        await user.press("o", *keys, "enter")
        assert user.script.calls[-1] == ("restart", RunSettings(model="lm.onnx", **expected))


@pytest.mark.parametrize(("width", "name"), [(80, "past_sequence_length"), (160, "a" * 40)])
@in_event_loop
async def test_a_label_is_whole_where_there_is_room(width, name):
    async with watch(gpu_frame(setup=setup(dims={name: 7})), (width, 24)) as user:
        await user.press("o")
        assert f"Dim {name} automatic: 7" in user.line("Dim ")


@pytest.mark.parametrize(
    ("providers", "precisions"),
    [(("cpu",), "fp16"), (("cuda", "cpu"), "fp16"), (("migraphx", "cpu"), "fp16 bf16 fp8 int8")],
)
@in_event_loop
async def test_only_what_this_machine_can_do_is_offered(providers, precisions):
    async with watch(gpu_frame(setup=setup(providers[0], providers=providers))) as user:
        await user.press("o")
        assert f"[auto] {' '.join(providers)} │" in user.line("Provider")
        assert f"[as saved] {precisions} │" in user.line("Precision")
        assert ("Device" in user.text) == (providers != ("cpu",))
