"""Greedy tokens of real exports, against those of transformers."""

import json

import numpy as np
import pytest

from tests.support.cli import onnxtop
from tests.support.exports import exported, greedy_in_transformers

pytestmark = [pytest.mark.network, pytest.mark.timeout(3600)]

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
COUNT = 32
LAYOUTS = ["", "decoder_with_past_model.onnx"]  # the folder gives the merged decoder


def tokens(model, prompt, *flags):
    lengths = ("--prompt", prompt, "--new-tokens", COUNT, "-n", 2)
    done = onnxtop("perf", model, *lengths, "--tracer", "none", "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["generation"]["token_ids"]


@pytest.mark.parametrize(
    ("tool", "name"), [("optimum", "distilbert/distilgpt2"), ("optimum", SMOLLM), ("genai", SMOLLM)]
)
def test_a_decoder(tool, name):
    folder, prompt = exported(tool, name, "text-generation-with-past"), "The history of Paris is"
    expected = greedy_in_transformers(name, "AutoModelForCausalLM", prompt, COUNT)
    assert tokens(folder, prompt) == tokens(folder, prompt, "--batch", 3) == expected


def test_t5():
    name, prompt = "google-t5/t5-small", "translate English to German: The old house is for sale."
    folder = exported("optimum", name, "text2text-generation-with-past")
    expected = greedy_in_transformers(name, "AutoModelForSeq2SeqLM", prompt, COUNT)
    assert [tokens(folder / file, prompt) for file in LAYOUTS] == [expected] * 2


def test_whisper(tmp_path):
    name, sound = "openai/whisper-tiny", tmp_path / "sound.npy"
    prompt = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|> Once upon a"
    np.save(sound, np.random.default_rng(0).uniform(-1, 1, (1, 80, 3000)).astype(np.float32))
    folder = exported("optimum", name, "automatic-speech-recognition-with-past")
    expected = greedy_in_transformers(name, "AutoModelForSpeechSeq2Seq", prompt, COUNT, sound)
    given = ("--load-arg", "@input_features", sound)
    assert [tokens(folder / file, prompt, *given) for file in LAYOUTS] == [expected] * 2
