"""The screen under load and for a mix."""

import pytest

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.protocol.messages import ChangeLoad
from onnxtop.profiler.settings import RunSettings
from onnxtop.tui.state.load_steps import next_load
from tests.profiler.analysis.load_frames import loaded_frame, mix_frame
from tests.support.frames import gpu_frame
from tests.support.generation_frames import generation_frame
from tests.support.screen import browse, in_event_loop, watch


@pytest.mark.parametrize(
    ("fields", "direction", "change"),
    [
        ({}, 1, (2, None)),
        ({}, -1, (1, None)),
        ({"sessions": 5}, 1, (6, None)),
        ({"concurrency": 8}, -1, (6, None)),
        ({"concurrency": 256}, 1, (256, None)),
        ({"request_rate": 100.0, "concurrency": 4}, 1, (4, 120)),
        ({"request_rate": 120.0}, -1, (None, 100)),
        ({"request_rate": 1e6}, 1, (None, 1e6)),
    ],
)
def test_steps_of_load(fields, direction, change):
    assert next_load(RunSettings(model="m", **fields), "cuda", direction) == ChangeLoad(*change)


def test_no_step_leads_to_a_race():
    with pytest.raises(InputError, match="one request at a time"):
        next_load(RunSettings(model="m", provider_options={"enable_cuda_graph": "1"}), "cuda", 1)


@in_event_loop
async def test_keys_change_the_load_and_a_restart_keeps_it():
    async with watch(gpu_frame()) as user:
        assert "Load" not in user.text
        await user.press(")", ")", "(", "R")
        *steps, (verb, settings) = user.script.calls[1:]
        assert steps == [("change_load", n, None) for n in (2, 3, 2)]
        assert (verb, settings.concurrency) == ("restart", 2)


@in_event_loop
async def test_a_generation_takes_no_load():
    async with watch(generation_frame()) as user:
        await user.press(")")
        assert user.script.calls[1:] == []
        assert "give --batch" in user.text


@in_event_loop
async def test_past_capacity_the_pane_says_so():
    async with watch(loaded_frame(2.0, 900.0, 1, offered_rate=800.0, backlog=2400)) as user:
        assert "overload 500.0 of 800.0/s" in user.line("overload")
        assert ("backlog 2,400" in user.text, "p50" in user.text) == (True, False)


@in_event_loop
async def test_a_mix_opens_on_its_mean_request_and_p_goes_round_its_shapes():
    async with browse([mix_frame()]) as user:
        for title in ("Mean run 2.367", "Run 2.000", "Run 2.100", "Run 3.000", "Mean"):
            assert title in user.line("Rate")
            await user.press("p")


@pytest.mark.parametrize("size", [(30, 10), (56, 21), (60, 40), (80, 24), (200, 60)])
@in_event_loop
async def test_any_size_draws(size):
    for frame in (loaded_frame(concurrency=12), mix_frame()):
        async with watch(frame, size) as user:
            assert "Conv" in user.text
            await user.press("t", "end")
            assert "Timeline" in user.text
