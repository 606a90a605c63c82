"""Tracing a node that ONNX Runtime made back to the model's own nodes, and to their module."""

import re

from onnxtop.profiler.model.graph.flat_graph import FlatGraph, Step

# What ONNX Runtime's fusions and its quantiser add to the name of a node or of its result.
_DECORATION = re.compile(
    r"^fused |(/\w*(Fusion|Transformer)\w*/|_nchwc|_nhwc|_bn|_mul|_token_\d+|_quant)+$"
)
_DYNAMO_SCOPES = "pkg.torch.onnx.name_scopes"
_FUSED_AFTER_CONV = re.compile(r"Add|BatchNormalization|Clip|Mul|Tanh|\w*(Relu|Sigmoid)")
_MAX_FUSED = 4
_MAX_NAME = 1000


class Origins:
    """Finds the step of the original model that an executed node came from, and its module."""

    def __init__(self, original: FlatGraph) -> None:
        self._flat_graph = original
        self._by_name = {step.node.name: step for step in reversed(original.steps)}
        self._by_name.pop("", None)

    def find(self, name: str, executed: Step | None) -> Step | None:
        """The original step of this name, or else the one that made the same result."""
        plain = _DECORATION.sub("", name) if len(name) <= _MAX_NAME else name
        results = executed.outputs if executed else ()
        candidates = (
            self._by_name.get(name),
            self._by_name.get(plain),
            *(self._flat_graph.producer.get(value) for value in (plain, *results)),
        )
        return next(filter(None, candidates), None)

    def convolution(self, step: Step | None) -> Step | None:
        """The Conv that a step was fused into. ONNX Runtime names the whole after the last part."""
        for _ in range(_MAX_FUSED):
            if step is None or not _FUSED_AFTER_CONV.fullmatch(step.op):
                break
            step = self._flat_graph.producer.get(step.input(0))
        return step if step and step.op == "Conv" else None

    def module(self, step: Step) -> str:
        """The path of the module that a step belongs to.

        It comes from PyTorch's record of it, else from the node's name, else from that of its
        weights.
        """
        for entry in step.node.metadata_props:
            if entry.key == _DYNAMO_SCOPES:  # "['', 'encoder', 'encoder.layer.0', 'linear_3']"
                scopes = re.findall(r"'([^']*)'", entry.value)
                return _from_dotted(scopes[-2] if len(scopes) > 1 else "")
        if "/" in step.node.name:
            return module_in_name(step.node.name)
        weights = (
            name for name in step.inputs if name in self._flat_graph.constants and "." in name
        )
        return _from_dotted(next(weights, "").rpartition(".")[0])


def module_in_name(name: str) -> str:
    """The module's path within a node's name.

    It is `/encoder/layer.0` for PyTorch's `/encoder/layer.0/Add`, and likewise for TensorFlow.
    """
    path = name.rpartition("/")[0].strip("/")
    return f"/{path}" if path else ""


def _from_dotted(path: str) -> str:
    """Spell a dotted path as in the names of nodes, where an index stays on its list."""
    return path and "/" + re.sub(r"\.(?!\d+(\.|$))", "/", path.strip("/"))
