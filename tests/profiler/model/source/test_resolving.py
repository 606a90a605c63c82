import hashlib
import http.server
import json
import os
import subprocess
import sys
import threading

import pytest

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.source.resolving import display_name, resolve
from tests.support import decoders
from tests.support.cli import onnxtop
from tests.support.graphs import with_external_weights, write


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("models/a.onnx", "a.onnx"),
        ("sample:tiny", "tiny.onnx"),
        ("hf://Xenova/MiniLM/onnx/model.onnx", "MiniLM/model.onnx"),
        ("hf://Xenova/gpt2/", "gpt2"),
        ("exports/gpt2/onnx/..", "gpt2"),
    ],
)
def test_display_name(model, name):
    assert display_name(model) == name


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("absent.onnx", "absent.onnx: no such file"),
        ("resnet50", "the sample is called sample:resnet50"),
        ("sample:resnet", "choose from 'resnet50'"),
        ("s3://bucket/a.onnx", r"hf://OWNER/REPO\[/FILE]"),
        ("hf://owner", "not of the form"),
        ("pipe", "not a regular file"),
        ("dangling", "points to nowhere"),
        ("a\0b", "is not a path"),
    ],
)
def test_what_names_no_model_is_refused(tmp_path, monkeypatch, model, message):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    (tmp_path / "dangling").symlink_to("nowhere")
    with pytest.raises(InputError, match=message):
        resolve(model, print)


def test_a_sample_is_built_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    path = resolve("sample:tiny", print)
    path.unlink()
    kill_while_writing = (
        f"import os; os.fsync = lambda _: os._exit(9); from {resolve.__module__} import resolve;"
        "resolve('sample:tiny', print)"
    )
    assert subprocess.run([sys.executable, "-P", "-c", kill_while_writing]).returncode == 9
    assert [file.suffix for file in path.parent.iterdir()] == [".tmp"]
    stages = []
    assert resolve("sample:tiny", lambda *told: stages.append(told)) == path
    assert resolve("sample:tiny", lambda *told: stages.append(told)) == path
    assert stages == [("building the sample", None)]
    assert list(path.parent.iterdir()) == [path]


def test_a_cache_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    with pytest.raises(InputError, match="Set XDG_CACHE_HOME"):
        resolve("sample:tiny", print)


def test_naming_a_model_imports_nothing_heavy():
    code = f"import sys, {resolve.__module__}; print({{'onnx', 'numpy'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True) == "set()\n"


@pytest.fixture
def hub(tmp_path, request):
    """The environment for a hub on loopback, whose one repository has external weights.

    As a "mirror", it answers for a missing file with a bare 404.
    """
    is_mirror = getattr(request, "param", None) == "mirror"
    pytest.importorskip("huggingface_hub")
    folder = with_external_weights(tmp_path / "served").parent
    (folder / "config.json").write_text('{"image_size": 96}')
    write(folder, "(float[N, 3, H, W] x) => (float[] y) { y = Relu(x) }", "picture.onnx")

    def listing():
        places = (("" if f.suffix == ".json" else "onnx/") + f.name for f in folder.iterdir())
        return [{"type": "file", "path": place, "size": 1, "oid": "a"} for place in places]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            file = folder / self.path.rpartition("/")[2]
            found = self.path.startswith("/owner/repo/resolve/") and file.is_file()
            found &= file.suffix != ".json" or self.path.count("/") == 5  # at the top alone
            content = file.read_bytes() if found else b""
            if self.path.startswith("/api/models/owner/repo/tree/"):
                found, content = True, json.dumps(listing()).encode()
            self.send_response(200 if found else 404)
            if not (found or is_mirror):
                self.send_header("X-Error-Code", "EntryNotFound")
            if found or not is_mirror:
                self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        do_HEAD = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
            "HF_HUB_CACHE": str(tmp_path / "hf" / "hub"),
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        server.shutdown()


def test_a_download_reports_progress_and_brings_the_weights(hub):
    model = "hf://owner/repo/onnx/model.onnx"
    code = f"from onnxtop.profiler.model.source.resolving import resolve; resolve({model!r}, print)"
    stages = subprocess.check_output([sys.executable, "-P", "-c", code], env=os.environ | hub)
    assert stages.decode().splitlines()[-1] == "downloading weights 100"

    done = onnxtop("perf", model, "-n", 2, env=hub | {"HF_HUB_OFFLINE": "1"})
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("hub", "folder"),
    [("hub", ""), ("hub", "onnx/"), ("hub", "exports/onnx/fp32/"), ("mirror", "onnx/")],
    indirect=["hub"],
)
def test_a_repositorys_config_sizes_its_model(hub, folder):
    for offline in "01":
        model, env = f"hf://owner/repo/{folder}picture.onnx", hub | {"HF_HUB_OFFLINE": offline}
        done = onnxtop("perf", model, "-n", 2, env=env)
        assert "H = 96, W = 96 from image_size in config.json" in done.stdout, done.stderr


def test_a_file_that_the_hub_lacks_is_named(hub):
    done = onnxtop("configs", "hf://owner/repo/absent.onnx", env=hub)
    assert done.returncode == 2
    assert "owner/repo has no file absent.onnx" in done.stderr


@pytest.mark.parametrize("place", ["", "/onnx", "/onnx/decoder_model_merged.onnx"])
def test_a_repository_brings_the_plainest_export_whole_and_no_other(hub, tmp_path, place):
    served = tmp_path / "served"
    for file in served.iterdir():
        file.unlink()
    decoders.merged(served, "text")
    decoders.merged(served, name="decoder_model_merged_fp16.onnx")
    decoders.write_tokenizer(served)
    expected = decoders.greedy([decoders.START], 4, decoders.encode_text([5, 6]))
    for offline in "01":
        flags = ("--prompt", "w5 w6", "--new-tokens", 4, "-n", 1, "--tracer", "none", "--json")
        env = hub | {"HF_HUB_OFFLINE": offline}
        done = onnxtop("perf", f"hf://owner/repo{place}", *flags, env=env)
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)["generation"]["token_ids"] == expected
    fetched = {file.name for file in (tmp_path / "hf").glob("**/snapshots/**/*.onnx")}
    assert fetched == {"decoder_model_merged.onnx", "encoder_model.onnx"}
