"""Other people's programs, in environments that do not have onnxtop. Counts of calls are exact."""

import os
import signal
import socket
import subprocess
import urllib.request

import pytest

from tests.program.programs import MODEL, Watched, write_program
from tests.support import graphs
from tests.support.account import wait_until
from tests.support.cli import ONNXTOP, onnxtop
from tests.support.exports import FOLDER, exported, python_of

pytestmark = [pytest.mark.network, pytest.mark.timeout(3600)]

FASTEMBED = f"""
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
source = ModelSource(hf="Xenova/all-MiniLM-L6-v2")
TextEmbedding.add_custom_model("mini", PoolingType.MEAN, True, source, dim=384)
model = TextEmbedding("mini", cache_dir={str(FOLDER / "fastembed")!r})
print(sum(each.sum() for each in model.embed(["word " * n for n in range(50)], batch_size=4)))
"""
OPTIMUM = """
import sys, transformers, optimum.onnxruntime as optimum
tokens = transformers.AutoTokenizer.from_pretrained(sys.argv[1])("Paris is", return_tensors="pt")
model = optimum.ORTModelForCausalLM.from_pretrained(sys.argv[1], use_io_binding={bound})
print(model.generate(**tokens, min_new_tokens=12, max_new_tokens=12, do_sample=False))
"""
GENAI = """
import sys, onnxruntime_genai as og
model = og.Model(sys.argv[1])
generator = og.Generator(model, og.GeneratorParams(model))
generator.append_tokens(og.Tokenizer(model).encode("The history of Paris is"))
for _ in range(12):
    generator.generate_next_token()
print(generator.get_sequence(0))
"""
SERVICE = """
session = load()

async def asgi(scope, receive, send):
    if scope["type"] == "http":
        call(session)
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"%d" % os.getpid()})

def wsgi(environment, respond):
    call(session)
    respond("200 OK", [])
    return [b"%d" % os.getpid()]
"""


def watched_as_alone(folder, tool, code, *arguments):
    command = [python_of(tool), "-c", code, *arguments]
    watched = Watched(folder, command, "--capture")
    assert watched.stdout == subprocess.check_output(command, cwd=folder, text=True)
    return watched


def test_fastembed_and_a_replay_of_its_traffic(tmp_path):
    watched = watched_as_alone(tmp_path, "serving", FASTEMBED)
    frame = watched.frame()
    assert (frame.program.calls, frame.program.inferences, frame.program.shapes) == (13, 50, 13)
    assert "MatMul" in {each.group for each in frame.profile.instructions}
    _, _, *replay = watched.stderr.splitlines()[-1].split()
    assert onnxtop("verify", *replay, "--optimization", "basic").returncode == 0
    assert "Shape: " in onnxtop("perf", *replay, "-n", 30).stdout


def test_rapidocr_and_its_three_models(tmp_path):
    code = """if True:
        import cv2, numpy, rapidocr
        image = numpy.full((200, 600, 3), 255, numpy.uint8)
        cv2.putText(image, "top for ONNX", (30, 110), cv2.FONT_HERSHEY_SIMPLEX, 2, (0, 0, 0), 4)
        engine = rapidocr.RapidOCR()
        print([engine(image).txts for _ in range(3)])
    """
    watched = watched_as_alone(tmp_path, "serving", code)
    assert [watched.counts(name) for name in watched.snapshots] == [(3, 1)] * 3


@pytest.mark.parametrize("bound", [False, True])
def test_optimum_generating(tmp_path, bound):
    model = exported("optimum", "distilbert/distilgpt2", "text-generation-with-past")
    watched = watched_as_alone(tmp_path, "optimum", OPTIMUM.format(bound=bound), model)
    assert (watched.counts(), watched.frame().program.shapes) == ((12, 1), 12)
    assert "saved 12 feeds" in watched.stderr


def test_genai_generating(tmp_path):
    model = exported("genai", "HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past")
    (snapshot,) = watched_as_alone(tmp_path, "genai", GENAI, model).snapshots.values()
    assert [each["runs"] for each in snapshot["phases"]] == [12, 1]


@pytest.mark.parametrize(
    "server",
    [
        "uvicorn program:asgi --workers 2 --lifespan off --fd {}",
        "gunicorn program:wsgi --workers 2 --preload --bind fd://{}",
    ],
)
def test_a_service_with_two_workers(tmp_path, server):
    graphs.write(tmp_path, MODEL, w=(8, 8))
    write_program(tmp_path, SERVICE)
    answers, client = [], urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [python_of("serving"), "-m", *server.format(listener.fileno()).split()]
        with (tmp_path / "stderr").open("w") as stderr:
            front = subprocess.Popen(
                [*ONNXTOP, "run", "--", *command],
                cwd=tmp_path,
                env=os.environ | {"HOME": str(tmp_path)},
                pass_fds=[listener.fileno()],
                stdout=subprocess.DEVNULL,
                stderr=stderr,
            )

        def both_have_answered():
            answers.append(client.open(f"http://127.0.0.1:{listener.getsockname()[1]}").read())
            return len(answers) >= 100 and len(set(answers)) == 2

        try:
            wait_until(both_have_answered)
        finally:
            front.send_signal(signal.SIGTERM)
            status = front.wait()
    assert status == 0
    assert f"Program: {len(answers):,} calls, 2 processes" in (tmp_path / "stderr").read_text()
