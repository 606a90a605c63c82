"""The types that an operator takes and gives, from ONNX's schemas and ONNX Runtime's own."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import onnx

from onnxtop.profiler.model.graph.protos import plain_domain
from onnxtop.profiler.ort.runtime import load_runtime

_ELEMENT_TYPES = {
    f"tensor({name.lower()})": number for name, number in onnx.TensorProto.DataType.items()
}


@dataclass(frozen=True)
class Signature:
    """The type variable, such as `T`, of each of an operator's parameters.

    An unknown operator has no parameters.
    """

    inputs: tuple[str, ...] = ("",)
    outputs: tuple[str, ...] = ("",)
    take_fp16: frozenset[str] = frozenset()
    """The variables that may be fp16."""
    fixed: Mapping[str, int] = field(default_factory=dict)
    """The element type of each variable that has only one."""
    has_containers: bool = False
    """Whether it needs a sequence or an optional, whose element type no variable tracks."""

    def input(self, slot: int) -> str:
        """The type variable of the input in a slot."""
        return self.inputs[min(slot, len(self.inputs) - 1)]  # the last may repeat

    def output(self, slot: int) -> str:
        """The type variable of the output in a slot."""
        return self.outputs[min(slot, len(self.outputs) - 1)]


def find_signature(domain: str, op: str, opsets: Mapping[str, int]) -> Signature:
    """Look up an operator's signature, in the version that the model's opsets call for."""
    domain = plain_domain(domain)
    return _signature(domain, op, opsets.get(domain, 1))


@functools.cache
def _signature(domain: str, op: str, opset: int) -> Signature:
    if onnx.defs.has(op, opset, domain):
        return _from_schema(onnx.defs.get_schema(op, opset, domain), "type_str")
    versions = [s for s in _runtime_schemas() if (s.domain, s.name) == (domain, op)]
    if usable := [schema for schema in versions if schema.since_version <= opset]:
        return _from_schema(max(usable, key=lambda schema: schema.since_version), "typeStr")
    return Signature()


@functools.cache
def _runtime_schemas() -> Iterable[Any]:
    bindings = load_runtime().capi.onnxruntime_pybind11_state
    return list(getattr(bindings, "get_all_operator_schema", list)())


def _from_schema(schema: Any, variable_field: str) -> Signature:
    allowed = {getattr(p, variable_field): set(p.types) for p in (*schema.inputs, *schema.outputs)}
    return Signature(
        tuple(getattr(parameter, variable_field) for parameter in schema.inputs) or ("",),
        tuple(getattr(parameter, variable_field) for parameter in schema.outputs) or ("",),
        frozenset(name for name, types in allowed.items() if "tensor(float16)" in types),
        {
            name: _ELEMENT_TYPES.get(min(types), onnx.TensorProto.UNDEFINED)
            for name, types in allowed.items()
            if len(types) == 1
        },
        any(not any(t.startswith("tensor") for t in types) for types in allowed.values()),
    )
