"""What the graph says about the nodes that ONNX Runtime executed."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from onnxtop.profiler.frame import Node
from onnxtop.profiler.model.graph import Model


def describe_nodes(observed: Sequence[Node], optimised: Path | None, original: Model) -> list[Node]:
    return [replace(node, module=node.name.rpartition("/")[0]) for node in observed]
