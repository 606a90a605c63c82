"""Turning ONNX Runtime's errors into a cause and a remedy."""

import re
import shlex
from collections.abc import Iterator

import onnx

from onnxtop.profiler.backends.registry import BACKENDS
from onnxtop.profiler.errors import InputError, OnnxtopError, RunError
from onnxtop.profiler.frame import Input
from onnxtop.profiler.model.graph.flat_graph import Step
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.origins import Origins
from onnxtop.profiler.model.graph.protos import opsets, plain_domain, show_shape
from onnxtop.profiler.model.inputs.making import Inputs
from onnxtop.profiler.ort.causes import plain_cause

_MAX_MESSAGE = 20_000
_LISTED_INPUTS = 4

_FAILED_NODE = re.compile(r"while running (\S+) node\. Name:'(.*?)' Status Message", re.DOTALL)
_OUT_OF_MEMORY = re.compile(
    r"failed to allocate memory|out of memory|bad_alloc|OutOfMemory|ALLOC_FAILED"
    r"|Available memory of \d+ is smaller",
    re.IGNORECASE,
)
_LIBRARY_ERRORS = [pattern for backend in BACKENDS for pattern in backend.library_errors]
_DEVICE_FAULT = re.compile("|".join([r"could not start \w+Provider", *_LIBRARY_ERRORS]), re.I)
_IR_VERSION = re.compile(r"Unsupported model IR version: (\d+), max supported IR version: (\d+)")
_OPSET = re.compile(r"official support for domain (\S+) is till opset (\d+)")
_UNKNOWN_OP = re.compile(r"(\S+)\(-?\d+\) is not a registered function/op")
_NO_KERNEL = re.compile(r"Could not find an implementation for (\S+) node with name '(.*?)'")
_LOCALE = re.compile(r"Failed to construct locale with name:([\w.@-]+)")
_ABOUT_SIZES = re.compile(r"shape|dim|size|broadcast", re.IGNORECASE)
# A 0 in a shape, unless it is a Reshape's request to copy an axis; or an axis with no valid index.
_EMPTY = re.compile(r"(?<!requested shape:)\{(\d+,)*0[,}]|\[0,-1\]|value of 0|\bby 0\b|\b0 by\b")
_SELECTIONS = ("Compress", "NonMaxSuppression", "NonZero")
_PLAIN_WORDS = ("input", "inputs", "shape")  # operands have these names, but so has any prose
_UPGRADE = "upgrade ONNX Runtime, or export the model for an older one"


def explain_load_failure(model: Model, message: str) -> OnnxtopError:
    """The error for the message of an `InferenceSession` that could not be built."""
    name, message = model.path.name, message[:_MAX_MESSAGE]
    if found := _IR_VERSION.search(message):
        return InputError(
            f"{name} has IR version {found[1]}, and this ONNX Runtime reads up to {found[2]}: "
            + _UPGRADE
        )
    if found := _OPSET.search(message):
        used = opsets(model.proto).get(plain_domain(found[1]), "a later one")
        return InputError(
            f"{name} uses opset {used} of {found[1]}, and this ONNX Runtime has up to {found[2]}: "
            + _UPGRADE
        )
    if found := _UNKNOWN_OP.search(message):
        return InputError(
            f"{name} uses the operator {found[1].lstrip(':')}, which ONNX Runtime does not have; "
            "if it is a custom one, load it with --custom-op-library FILE"
        )
    if found := _NO_KERNEL.search(message):
        return RunError(f"ONNX Runtime has no kernel for {found[1]} with the types of {found[2]!r}")
    if found := _LOCALE.search(message):
        return RunError(f"{name} needs the locale {found[1]}, which this machine lacks")
    if "cannot use the graph capture" in message:
        return RunError(
            "this model cannot be captured as a graph: it has control flow, or nodes that stay on "
            "the CPU. Where those only compute shapes, --fixed-shapes removes them"
        )
    if "escapes model directory" in message:
        return InputError(
            f"the weights of {name} are linked from another folder under another name, which "
            "ONNX Runtime refuses: replace the links with copies or hard links"
        )
    if _OUT_OF_MEMORY.search(message):
        return RunError(f"{name} does not fit in memory: {plain_cause(message)}")
    kind = RunError if _DEVICE_FAULT.search(message) or "capture" in message else InputError
    return kind(f"ONNX Runtime cannot load {name}: {plain_cause(message)}")


def explain_run_failure(model: Model, inputs: Inputs, message: str) -> OnnxtopError:
    """Names the node that failed, the inputs that reach it, and the flags that change them."""
    message = message[:_MAX_MESSAGE]
    if "can't start new thread" in message:
        return RunError("no thread can be started: check 'ulimit -v' and 'ulimit -u'")
    failed = _FAILED_NODE.findall(message)
    op, name = failed[-1] if failed else ("", "")  # the last is the innermost
    place = f" at {op} {name!r}" if name else f" at an unnamed {op}" if op else ""
    if _OUT_OF_MEMORY.search(message):
        return RunError(
            f"out of memory{place} with a batch of {inputs.batch}: {plain_cause(message)}. "
            f"Lower --batch, {inputs.sizing_flags or '--dim-param or --input-dim'}"
        )
    cause = plain_cause(message)
    lines = [f"{model.path.name} failed{place}: {cause}"]
    steps = _failed_steps(model, op, name)
    suspects = _suspects(model, inputs, steps[0] if len(steps) == 1 else None, cause)
    if suspects and (op or not _DEVICE_FAULT.search(message)):
        lines += (
            f"  input {spec.name!r} was {spec.dtype} {show_shape(spec.shape)}, {spec.fill}"
            for spec in suspects[:_LISTED_INPUTS]
        )
        # A vendor's library refuses a tensor that is too large for it before memory runs out.
        too_large = inputs.batch > 1 and _DEVICE_FAULT.search(message)
        if too_large:
            lines.append("Try a smaller --batch")
        elif inputs.sizing_flags:
            lines.append(f"The shapes are those of the first step. Try lower {inputs.sizing_flags}")
        elif _EMPTY.search(cause) and (selection := _selection_before(model, steps)):
            lines.append(_remedy_for_emptiness(selection, suspects[0], inputs))
        elif inputs.baked_batch:
            lines.append(f"The export fixed the batch: run it with --batch {inputs.baked_batch}")
        else:
            lines.append(_remedy(model, suspects[0]))
    return RunError("\n".join(lines))


def _failed_steps(model: Model, op: str, name: str) -> list[Step]:
    """The step that failed or, if its name does not tell, all that may have."""
    step = Origins(model.flat_graph).find(name, None)
    return [step] if step else [step for step in model.flat_graph.steps if step.op == op]


def _selection_before(model: Model, steps: list[Step]) -> Step | None:
    """The last step before any of these whose result is as long as the values decide."""
    needed = {name for step in steps for name in step.inputs}
    for step in reversed(model.flat_graph.steps):
        if not needed.isdisjoint(step.outputs):
            if step.op in _SELECTIONS:
                return step
            needed.update(step.inputs)
    return None


def _remedy_for_emptiness(selection: Step, spec: Input, inputs: Inputs) -> str:
    values = "These values" if inputs.files else "Generated values"
    return (
        f"{values} left a tensor empty: {selection.label} found nothing. Give data in which it "
        f"finds something, with --inputs FILE.npz or --load-arg {shlex.quote(f'@{spec.name}')} "
        "FILE.npy"
    )


def _suspects(model: Model, inputs: Inputs, step: Step | None, cause: str) -> list[Input]:
    """The inputs that reach the node, the likeliest first. All, if the node cannot be found."""
    specs = {spec.name: spec for spec in inputs.specs}
    reaching = [specs[n] for n in model.flat_graph.sources(step) if n in specs] if step else []
    suspects = reaching or list(inputs.specs)
    if _ABOUT_SIZES.search(cause):
        suspects.sort(key=lambda spec: not _has_free_shape(model, spec.name))
    blamed = [specs[value] for value in _values_named(model, step, cause) if value in specs]
    return list({spec.name: spec for spec in blamed + suspects}.values())


def _values_named(model: Model, step: Step | None, cause: str) -> Iterator[str]:
    """What a cause names, such as an LSTM's `initial_h`, each followed by what it comes from."""
    values = {name: name for name in model.inputs}
    if step and onnx.defs.has(step.op):
        operands = (operand.name for operand in onnx.defs.get_schema(step.op).inputs)
        values.update(zip(operands, step.inputs, strict=False))
    for word in re.findall(r"\w+(?:[.:/]\w+)*", cause):
        if word in values and word not in _PLAIN_WORDS:
            yield values[word]
            if maker := model.flat_graph.producer.get(values[word]):
                yield from model.flat_graph.sources(maker)


def _has_free_shape(model: Model, name: str) -> bool:
    tensor = model.inputs[name].type.tensor_type
    return not tensor.HasField("shape") or any(dim.dim_value <= 0 for dim in tensor.shape.dim)


def _remedy(model: Model, spec: Input) -> str:
    marked, plain = shlex.quote(f"@{spec.name}"), shlex.quote(spec.name)
    is_free = _has_free_shape(model, spec.name)
    resize = f"Set its shape with --input-dim {marked} SIZE..., or its" if is_free else "Set its"
    return (
        f"{resize} values with --fill0 {plain}, --fill1 {plain} or --load-arg {marked} FILE.npy; "
        "--inputs FILE.npz gives real data for all inputs"
    )
