"""Tokens a second against onnxruntime-genai, which must be installed for the same provider.

On a GPU the model has the sizes of Llama 3.2 1B, and on a CPU those of SmolLM2-135M.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from functools import partial
from itertools import product
from operator import truediv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike

from benchmarks.common import Options, heading, interleaved, ratios, row, spread
from onnxtop.profiler.backends.registry import provider_named
from onnxtop.profiler.monitor.jobs import probe
from onnxtop.profiler.monitor.measure import measure
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.statistics import trimmed_mean
from onnxtop.samples import llama

_ON_A_GPU = llama.Llama(16, 32, 8, 64, intermediate=8192, vocabulary=128256)
_ON_A_CPU = replace(llama.Llama(), element_type=onnx.TensorProto.FLOAT)
_DEPTHS, _NEW_TOKENS = (128, 4096), 128


class _Times(NamedTuple):
    first_ms: float
    token_ms: float
    quick_ms: float
    unattributed_ms: float = 0.0


def run(options: Options) -> None:
    provider = next(each.name for each in probe().providers if each.devices)
    capture = provider_named(provider).remedies.graph_capture
    heading(
        "Graph capture",
        "Depth",
        "genai: ms a token",
        "onnxtop",
        "Tokens a second, onnxtop / genai",
        "The same for the quickest steps",
        "genai: ms to the first",
        "onnxtop",
        "Kernel time with no node",
    )
    with tempfile.TemporaryDirectory() as folder:
        write_export(_ON_A_GPU if options.on_gpu else _ON_A_CPU, Path(folder))
        for switches, depth in product([{}, {capture: "1"}] if capture else [{}], _DEPTHS):
            settings = RunSettings(
                model=folder,
                provider=provider,
                provider_options=switches,
                prompt_tokens=depth,
                new_tokens=_NEW_TOKENS,
            )
            _compare(settings, options)


def write_export(sizes: llama.Llama, folder: Path) -> None:
    """A folder that genai opens, with random weights."""
    onnx.save(llama.build(sizes), folder / "model.onnx", save_as_external_data=True)
    decoder = {
        "filename": "model.onnx",
        "head_size": sizes.head_size,
        "hidden_size": sizes.heads * sizes.head_size,
        "num_attention_heads": sizes.heads,
        "num_hidden_layers": sizes.layers,
        "num_key_value_heads": sizes.cached_heads,
    }
    model = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), sizes.vocabulary - 1)
    model |= {"context_length": sizes.positions, "vocab_size": sizes.vocabulary}
    config = {
        "model": {**model, "type": "llama", "decoder": decoder},
        "search": {"past_present_share_buffer": True},
    }
    (folder / "genai_config.json").write_text(json.dumps(config))


def _compare(settings: RunSettings, options: Options) -> None:
    contenders = {
        each.__name__: partial(each, settings, options.seconds) for each in (_genai, _ours)
    }
    sides = interleaved(contenders, options.rounds).values()
    theirs, ours = ([times.token_ms for times in side] for side in sides)
    row(
        "on" if settings.provider_options else "off",
        f"{settings.prompt_tokens:,}",
        spread(theirs, ".2f"),
        spread(ours, ".2f"),
        spread(ratios(theirs, ours)),
        f"{truediv(*(min(times.quick_ms for times in side) for side in sides)):.3f}",
        *(f"{statistics.median(times.first_ms for times in side):.1f}" for side in sides),
        f"{max(times.unattributed_ms for side in sides for times in side):g} ms",
    )


def _genai(settings: RunSettings, seconds: float) -> _Times:
    words = (
        settings.model,
        settings.provider,
        settings.prompt_tokens,
        settings.new_tokens,
        seconds,
    )
    switches = map("=".join, settings.provider_options.items())
    script = Path(__file__).with_name("genai_loop.py")
    output = subprocess.check_output([sys.executable, "-P", script, *map(str, words), *switches])
    times_ms = np.array(json.loads(output.splitlines()[-1]))
    steps_ms = times_ms[:, 1:].ravel()
    return _Times(trimmed_mean(times_ms[:, 0]), trimmed_mean(steps_ms), _quick(steps_ms))


def _ours(settings: RunSettings, seconds: float) -> _Times:
    frame = measure(settings, duration=seconds)
    unattributed_ms = sum(phase.profile.unattributed_ms for phase in frame.phases)
    quick_ms = _quick(frame.timing.samples_ms)
    return _Times(frame.generation.ttft_ms, frame.generation.tpot_ms, quick_ms, unattributed_ms)


def _quick(steps_ms: ArrayLike) -> float:
    """A busy host slows some steps. A slower loop would slow the quickest as well."""
    return float(np.percentile(steps_ms, 5))
