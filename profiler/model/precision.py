"""Converting a model to fp16."""

from pathlib import Path

import onnx

from onnxtop.profiler.model.graph import Model
from onnxtop.profiler.runtime.ort import load_runtime


def convert_to_fp16(model: Model, folder: Path) -> Path:
    load_runtime()
    from onnxruntime.transformers.float16 import convert_float_to_float16

    path = folder / "fp16.onnx"
    onnx.save(convert_float_to_float16(onnx.load(model.path), keep_io_types=True), path)
    return path
