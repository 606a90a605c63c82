"""Real exports of real models, made by their own tools in environments under build/."""

import functools
import json
import subprocess
import sys

from tests.support.project import ROOT

FOLDER = ROOT / "build" / "exports"
# genai's builder needs a later transformers than Optimum takes.
TOOLS = {
    "optimum": ["torch==2.13.0", "optimum-onnx==0.1.0", "onnxruntime", "accelerate"],
    "genai": ["torch==2.13.0", "transformers==5.5.0", "onnxruntime-genai==0.17.1", "onnx-ir"],
    "serving": ["fastembed==0.9.1", "rapidocr==3.10.0", "uvicorn==0.54.0", "gunicorn==27.0.1"],
}
_GREEDY = """
import json, sys, numpy, torch, transformers as t
name, kind, prompt, count, sound = json.loads(sys.argv[1])
model = getattr(t, kind).from_pretrained(name).float()
tokenizer = t.AutoTokenizer.from_pretrained(name)
ids, fixed, grows = tokenizer(prompt, add_special_tokens=not sound).input_ids, {}, "input_ids"
if model.config.is_encoder_decoder:
    grows = "decoder_input_ids"
    if sound:
        fixed = {"input_features": torch.tensor(numpy.load(sound))}
    else:
        fixed, ids = {"input_ids": torch.tensor([ids])}, [model.config.decoder_start_token_id]
for _ in range(count):
    ids.append(int(model(**fixed, **{grows: torch.tensor([ids])}).logits[0, -1].argmax()))
print(json.dumps(ids[-count:]))
"""


@functools.cache
def python_of(tool):
    home = FOLDER / tool
    if not (home / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/python", "-m", "pip", "install", *TOOLS[tool]], check=True)
        (home / "installed").touch()
    return home / "bin/python"


def exported(tool, name, task):
    """The folder of a model of the hub, in fp32."""
    folder = FOLDER / f"{tool}-{name.partition('/')[2]}"
    arguments = {
        "optimum": ["optimum.exporters.onnx", "--model", name, "--task", task, folder],
        "genai": [
            *("onnxruntime_genai.models.builder", "-m", name, "-o", folder, "-p", "fp32"),
            *("-e", "cpu", "-c", FOLDER / "cache", "--extra_options", "hf_token=false"),
        ],
    }
    if not (folder / "exported").exists():
        subprocess.run([python_of(tool), "-m", *arguments[tool]], check=True)
        (folder / "exported").touch()
    return folder


def greedy_in_transformers(name, kind, prompt, count, sound=None):
    """The new tokens, each from a pass of the original model over the whole sequence."""
    request = json.dumps([name, kind, prompt, count, sound and str(sound)])
    return json.loads(subprocess.check_output([python_of("optimum"), "-c", _GREEDY, request]))
