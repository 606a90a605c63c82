"""A copy of a decoder that also chooses the next token, so that its logits stay on the device."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import all_tensors
from onnxtop.profiler.model.graph.weights import is_external

OUR_MODULE = "/onnxtop"
NEXT_TOKEN, LAST_LOGITS = f"{OUR_MODULE}/next_token", f"{OUR_MODULE}/last_logits"

_ARGMAX_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)


def with_greedy_choice(model: Model, logits: str, folder: Path) -> Path:
    """Write the copy into `folder`. Its weights stay in their own files, behind links."""
    proto = onnx.ModelProto()
    proto.CopyFrom(model.proto)
    _choose_token(proto.graph, logits)
    path = folder / f"{OUR_MODULE.strip('/')}-greedy.onnx"
    try:
        _link_weights(proto.graph, model, folder)
        path.write_bytes(proto.SerializeToString())
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror}. Set TMPDIR to another folder"
        ) from None
    return path


def _choose_token(graph: onnx.GraphProto, logits: str) -> None:
    declared = next(output for output in graph.output if output.name == logits)
    kind, dims = declared.type.tensor_type.elem_type, list(declared.type.tensor_type.shape.dim)
    graph.output.remove(declared)
    if len(dims) != 2:
        last = numpy_helper.from_array(np.array(-1, np.int64), f"{OUR_MODULE}/last")
        graph.initializer.append(last)
        logits = _add(graph, "Gather", [logits, last.name], axis=1)
    if len(dims) == 2 or kind not in _ARGMAX_TYPES:
        kind = kind if kind in _ARGMAX_TYPES else TensorProto.FLOAT
        _add(graph, "Cast", [logits], to=kind)
    graph.node[-1].output[0] = LAST_LOGITS
    _add(graph, "ArgMax", [LAST_LOGITS], axis=1)
    graph.node[-1].output[0] = NEXT_TOKEN
    rows, *_, vocabulary = [dim.dim_param or dim.dim_value or None for dim in dims] or [None, None]
    graph.output.append(helper.make_tensor_value_info(NEXT_TOKEN, TensorProto.INT64, [rows, 1]))
    graph.output.append(helper.make_tensor_value_info(LAST_LOGITS, kind, [rows, vocabulary]))


def _add(graph: onnx.GraphProto, op: str, inputs: list[str], **attributes: Any) -> str:
    name = f"{OUR_MODULE}/{op}"
    graph.node.append(helper.make_node(op, inputs, [f"{name}_output"], name, **attributes))
    return f"{name}_output"


def _link_weights(graph: onnx.GraphProto, model: Model, folder: Path) -> None:
    """Refer to each file of weights by its real name, and link that name in `folder`.

    ONNX Runtime takes weights from one real folder alone, which the links lead to.
    """
    home = Path(os.path.commonpath([file.resolve().parent for file in model.files]))
    real_names: dict[str, str] = {}
    for tensor in filter(is_external, all_tensors(graph)):
        location = next(entry for entry in tensor.external_data if entry.key == "location")
        if location.value not in real_names:
            real = (model.path.parent / location.value).resolve()
            real_names[location.value] = str(real.relative_to(home))
        location.value = real_names[location.value]
    for name in set(real_names.values()):  # a cache keeps like files as one
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(home / name)
