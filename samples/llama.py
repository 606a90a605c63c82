"""A Llama decoder, laid out as onnxruntime-genai's builder writes one: its cache can be shared."""

import math
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

from onnxtop.samples.builder import Builder

_CONTRIB = "com.microsoft"
_ROTARY_BASE = 100_000
_EPSILON = 1e-5


@dataclass(frozen=True)
class Llama:
    """The defaults are the sizes of SmolLM2-135M."""

    layers: int = 30
    heads: int = 9
    cached_heads: int = 3
    head_size: int = 64
    intermediate: int = 1536
    vocabulary: int = 49152
    positions: int = 8192
    element_type: int = TensorProto.FLOAT16  # a GPU's fused attention has no fp32


TINY = Llama(2, 4, 2, 32, intermediate=256, vocabulary=512, positions=1024)


def build(llama: Llama = Llama()) -> onnx.ModelProto:
    return _Decoder(llama).build()


def build_tiny() -> onnx.ModelProto:
    return build(TINY)


class _Decoder(Builder):
    def __init__(self, llama: Llama) -> None:
        super().__init__("llama")
        self.model.opset_import.append(helper.make_opsetid(_CONTRIB, 1))
        self._llama = llama
        self._width = llama.heads * llama.head_size
        self._dtype = helper.tensor_dtype_to_np_dtype(llama.element_type)

    def build(self) -> onnx.ModelProto:
        llama, tokens = self._llama, ["batch_size", "sequence_length"]
        ids = self.input("input_ids", tokens, TensorProto.INT64)
        shared = (*self._lengths(), *self._rotary_tables())
        table = self.weight("embed_tokens.weight", (llama.vocabulary, self._width), 1, self._dtype)
        residual = self.node("/model/embed_tokens", "Gather", table, ids)
        module = "/model/layers.0/input_layernorm"
        x = self.node(
            module, "SimplifiedLayerNormalization", residual, self._ones(module), epsilon=_EPSILON
        )
        for layer in range(llama.layers):
            module = f"/model/layers.{layer}"
            x = self._attention(f"{module}/attn", x, layer, shared)
            x, residual = self._add_and_norm(f"{module}/post_attention_layernorm", x, residual)
            x = self._feed_forward(f"{module}/mlp", x)
            is_last = layer + 1 == llama.layers
            module = "/model/norm" if is_last else f"/model/layers.{layer + 1}/input_layernorm"
            x, residual = self._add_and_norm(module, x, residual)
        logits = self.output("logits", [*tokens, llama.vocabulary], llama.element_type)
        self._linear("/lm_head", x, self._width, llama.vocabulary, logits)
        return self.model

    def _lengths(self) -> tuple[str, str]:
        """What fused attention takes in place of a mask: each last position, and the width."""
        module, shape = "/model/attn_mask_reformat", ["batch_size", "total_sequence_length"]
        mask = self.input("attention_mask", shape, TensorProto.INT64)
        one, second_axis = self.constant("one", 1, np.int64), self.constant("axes", [1], np.int64)
        count = self.node(module, "ReduceSum", mask, second_axis, keepdims=0)
        last = self.node(module, "Sub", count, one)
        width = self.node(module, "Gather", self.node(module, "Shape", mask), one)
        return (
            self.node(module, "Cast", last, to=TensorProto.INT32),
            self.node(module, "Cast", width, to=TensorProto.INT32),
        )

    def _rotary_tables(self) -> tuple[str, str]:
        half = self._llama.head_size // 2
        angles = np.outer(range(self._llama.positions), _ROTARY_BASE ** -(np.arange(half) / half))
        return (
            self.constant("cos_cache", np.cos(angles), self._dtype),
            self.constant("sin_cache", np.sin(angles), self._dtype),
        )

    def _attention(self, module: str, x: str, layer: int, shared: tuple[str, ...]) -> str:
        llama, past, present = self._llama, [], []
        for part in ("key", "value"):
            shape: list[int | str] = ["batch_size", llama.cached_heads, "", llama.head_size]
            shape[2] = "past_sequence_length"
            past.append(self.input(f"past_key_values.{layer}.{part}", shape, llama.element_type))
            shape[2] = "total_sequence_length"
            present.append(self.output(f"present.{layer}.{part}", shape, llama.element_type))
        packed_width = (llama.heads + 2 * llama.cached_heads) * llama.head_size
        packed = self._linear(f"{module}/qkv_proj", x, self._width, packed_width)
        x = self.node(
            module,
            "GroupQueryAttention",
            *(packed, "", "", *past, *shared),
            further=present,
            domain=_CONTRIB,
            num_heads=llama.heads,
            kv_num_heads=llama.cached_heads,
            do_rotary=1,
        )
        return self._linear(f"{module}/o_proj", x, self._width, self._width)

    def _feed_forward(self, module: str, x: str) -> str:
        widths = self._width, self._llama.intermediate
        gate = self._linear(f"{module}/gate_proj", x, *widths)
        up = self._linear(f"{module}/up_proj", x, *widths)
        act = f"{module}/act_fn"
        gate = self.node(act, "Mul", gate, self.node(act, "Sigmoid", gate))
        return self._linear(
            f"{module}/down_proj", self.node(module, "Mul", gate, up), *widths[::-1]
        )

    def _add_and_norm(self, module: str, x: str, residual: str) -> tuple[str, str]:
        """The norm of the sum, and the sum."""
        total = f"{module}/sum"
        normed = self.node(
            module,
            "SkipSimplifiedLayerNormalization",
            *(residual, x, self._ones(module)),
            further=["", "", total],
            domain=_CONTRIB,
            epsilon=_EPSILON,
        )
        return normed, total

    def _ones(self, module: str) -> str:
        return self.constant(f"{module}.weight", np.ones(self._width), self._dtype)

    def _linear(self, module: str, x: str, inward: int, outward: int, output: str = "") -> str:
        deviation = 1 / math.sqrt(inward)
        weight = self.weight(f"{module}.weight", (inward, outward), deviation, self._dtype)
        return self.node(module, "MatMul", x, weight, output=output)
