from msgspec.structs import replace

from onnxtop.profiler.frame import Allocator, Memory
from tests.support.frames import changed, fused_frame, gpu_frame
from tests.support.screen import browse, in_event_loop, watch

MIB = 2**20
MEMORY = Memory(
    weights_bytes=98 * MIB,
    free_bytes=80_000 * MIB,
    load_ms=1250.0,
    first_ms=840.0,
    grown_bytes=2000 * MIB,
    allocator=Allocator(98 * MIB, peak_bytes=598 * MIB, held_bytes=1122 * MIB),
)


@in_event_loop
async def test_estimates_and_measurements_are_told_apart_on_the_smallest_usual_screen():
    lighter = gpu_frame(memory=replace(MEMORY, weights_bytes=49 * MIB))
    async with watch(gpu_frame(memory=MEMORY), (80, 24), baseline=lighter) as user:
        await user.press("M")
        estimated, measured = " ".join(user.text.split()).split("Measured")
        assert "Estimated" in estimated
        assert "Weights 98.0 MiB" in estimated
        assert "2.00×" in user.line("Weights")
        assert "Activations 147 MiB at /layer1/layer1.0/relu1/Relu" in estimated
        assert "a batch of about 9,400 fits the 78.1 GiB" in estimated
        assert "Allocator holds 1.10 GiB, and had up to 598 MiB in use" in measured
        assert "Load time 1.250 s to build the session, 840.0 ms for the first run" in measured
        assert "Alive at the peak: 3 tensors" in measured
        assert "49.0 MiB input float32 [64, 64, 56, 56]" in measured


@in_event_loop
async def test_the_page_follows_a_run_that_gets_its_nodes_later():
    frame = gpu_frame(memory=MEMORY)
    async with watch(changed(frame, profile=None)) as user:
        await user.press("M")
        assert "waiting for a traced run" in user.line("Activations")
        await user.show(frame)
        assert "Alive at the peak" in user.text


@in_event_loop
async def test_an_older_snapshot_shows_what_its_nodes_tell():
    async with browse([gpu_frame(), fused_frame()]) as user:
        await user.press("M")
        assert ("Alive at the peak" in user.text, "Weights" in user.text) == (True, False)
        await user.press("]")
        assert "n/a: the tensors of the nodes are not known" in user.text
