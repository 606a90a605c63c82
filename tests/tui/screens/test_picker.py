import pytest

from onnxtop.profiler.frame import Failure, Frame, Status
from onnxtop.profiler.settings import RunSettings
from onnxtop.tui.screens.picker import model_items
from onnxtop.tui.state.preferences import remember_model
from tests.support.frames import gpu_frame
from tests.support.screen import in_event_loop, watch

NO_MODEL = RunSettings(model="", batch=8, dim_params={"seq": 16})


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    for name in ("data.onnx", "a.onnx", "sub/b.ort", ".venv/hidden.onnx", "1/2/3/4/deep.onnx"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"12345")
    (tmp_path / "dangling.onnx").symlink_to("nowhere")
    monkeypatch.chdir(tmp_path)


def test_recent_then_nearby_then_samples():
    for model in ("deleted.onnx", "sub/b.ort", "sample:tiny", "sample:withdrawn"):
        remember_model(model)
    assert [(choice.label, choice.note[:11]) for choice in model_items()][:5] == [
        ("sample:tiny", "recent"),
        ("sub/b.ort", "recent, 5 B"),
        ("a.onnx", "nearby, 5 B"),
        ("data.onnx", "nearby, 5 B"),
        ("sample:resnet50", "ResNet-50 v"),
    ]


def test_a_folder_that_generates_is_listed_before_its_files(tmp_path):
    files = ("lm/generation_config.json", "lm/onnx/model.onnx", "torch/generation_config.json")
    for name in files:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"12345")
    remember_model("sub")
    assert [(choice.label, choice.note) for choice in model_items()][:7] == [
        ("sub/", "recent folder"),
        ("a.onnx", "nearby, 5 B"),
        ("data.onnx", "nearby, 5 B"),
        ("lm/", "nearby folder"),
        ("lm/onnx/model.onnx", "nearby, 5 B"),
        ("sub/b.ort", "nearby, 5 B"),
        ("sample:resnet50", "ResNet-50 v1.5, 224x224 images (100 MB)"),
    ]


def test_a_model_in_hugging_faces_cache_is_listed_by_its_repository(tmp_path):
    def cached(repository, commit):
        folder = tmp_path / ".cache" / f"models--{repository}" / "snapshots" / (commit * 40)
        (folder / "onnx").mkdir(parents=True)
        (folder / "onnx/model.onnx").write_bytes(b"12345")
        return folder

    old, new, only = cached("own--two", "a"), cached("own--two", "b"), cached("own--one", "c")
    models = [str(path) for path in (only / "onnx/model.onnx", only, new, old)]
    for model in reversed(models):
        remember_model(model)
    assert [item.value for item in model_items()][:4] == models
    assert [item.label for item in model_items()][:4] == [
        "own/one/onnx/model.onnx",
        "own/one/",
        "own/two@bbbbbbb/",
        "own/two@aaaaaaa/",
    ]


@in_event_loop
async def test_the_chosen_model_runs_with_the_flags(tmp_path):
    async with watch(gpu_frame(), settings=NO_MODEL) as user:
        await user.type("a.onnx")
        await user.press("enter")
        assert user.script.calls == [("start", NO_MODEL.changed(model=str(tmp_path / "a.onnx")))]
        assert "inferences/sec" in user.text

        await user.press("m")
        await user.paste("hf://owner/repo/model.onnx")
        await user.press("enter")
        assert user.script.calls[-1][1] == RunSettings(model="hf://owner/repo/model.onnx", batch=8)


@in_event_loop
async def test_the_next_model_gets_no_calibration_table_of_the_last():
    settings = RunSettings(model="a.onnx", int8=True, calibration_table="a.cache", threads=2)
    async with watch(gpu_frame(), settings=settings) as user:
        await user.press("m")
        await user.paste("sample:tiny")
        await user.press("enter")
        assert user.script.calls[-1][1] == RunSettings(model="sample:tiny", int8=True, threads=2)


@in_event_loop
async def test_a_bad_choice_stays_in_the_app():
    corrupt = Frame(status=Status("failed", failure=Failure("a.onnx is not an ONNX model", 2)))
    async with watch(corrupt, settings=NO_MODEL) as user:
        await user.press("enter")
        assert "a.onnx is not an ONNX model" in user.text
        await user.press("m", "escape")
        assert user.app.return_code is None


@in_event_loop
async def test_closing_the_first_picker_quits():
    async with watch(gpu_frame(), settings=NO_MODEL) as user:
        await user.press("escape")
        assert user.app.return_code == 0
        assert user.session.source is None
