"""Writing programs as MIGraphX saves them, by `program::to_value` and its msgpack writer."""

import io
import math

import msgspec

from onnxtop.profiler.backends.amd.program.reading import decode_program, without_binary

_WIDTHS = {"half": 2, "bf16": 2, "int8": 1, "uint8": 1, "fp8e4m3fn": 1, "int64": 8}


def shape(lens, kind="float", strides=None):
    dense = [math.prod(lens[axis + 1 :]) for axis in range(len(lens))]
    return {
        "type": f"{kind}_type",
        "sub_shapes": [],
        "lens": list(lens),
        "strides": list(strides or dense),
        "dynamic_dimensions": None,
    }


def size_in_bytes(of):
    return math.prod(of["lens"]) * _WIDTHS.get(of["type"].removesuffix("_type"), 4)


def load(file):
    return decode_program(without_binary(file, "model.mxr"), "model.mxr")


class Saved:
    """A program in the making. Methods that add an instruction return its name."""

    def __init__(self, kind="float", scratch=1 << 20):
        self.kind = kind
        self.nodes, self.shapes = [], {}
        self.add("check_context::migraphx::gpu::context", [], shape([]), fields=[])
        arena = shape([scratch], "int8")
        fields = {"shape": arena, "id": "main:scratch"}
        self._scratch = self.add("hip::hip_allocate_memory", [], arena, fields)

    def add(self, operator, arguments, result, fields=None, *, name=None, nodes=(), **others):
        name = name or f"@{len(self.nodes)}"
        node = {"output": name, "name": operator, "shape": result, "normalized": True}
        node |= {"operator": fields, "inputs": list(arguments), **others}
        self.nodes.append(node | ({"debug_symbols": sorted(nodes)} if nodes else {}))
        self.shapes[name] = result
        return name

    def parameter(self, name, lens, kind=None, nodes=()):
        fields = {"parameter": name}
        return self.add("@param", [], self._shape(lens, kind), fields, name=name, nodes=nodes)

    def literal(self, lens, kind=None, nodes=(), data=b"weights"):
        result = self._shape(lens, kind)
        fields = {"literal": {"shape": result, "data": [data]}}
        fields["id"] = f"main:@literal:{len(self.nodes)}"
        return self.add("hip::hip_copy_literal", [], result, fields, nodes=nodes)

    def buffer(self, lens, kind=None, offset=0):
        result = self._shape(lens, kind)
        return self.add("load", [self._scratch], result, {"shape": result, "offset": offset})

    def view(self, source, lens, strides=None, operator="reshape_lazy", nodes=()):
        result = shape(lens, self.shapes[source]["type"].removesuffix("_type"), strides)
        fields = {"out_lens": list(lens), "out_dyn_dims": []} if strides else {"dims": list(lens)}
        return self.add(operator, [source], result, fields, nodes=nodes)

    def kernel(self, symbol, arguments, into, nodes=(), threads=(1024, 256), code=4096):
        """`into` is a buffer, or the sizes of a new one."""
        arguments = [*arguments, into if isinstance(into, str) else self.buffer(into)]
        result = self.shapes[arguments[-1]]
        fields = {
            "code_object": [bytes(code)],
            "symbol_name": symbol,
            "global": threads[0],
            "local": threads[1],
            "expected_inputs": [self.shapes[name] for name in arguments],
            "output": result,
            "output_arg": len(arguments) - 1 if symbol.startswith("mlir_") else -1,
        }
        return self.add("gpu::code_object", arguments, result, fields, nodes=nodes)

    def call(self, operator, arguments, into, nodes=(), **fields):
        """A call of a library. MIOpen and hipBLASLt take a workspace."""
        if "gemm" in operator:
            fields = {"alpha": 1.0, "beta": 0.0, "trans_batch": 0, "solution_idx": 0} | fields
        if "convolution" in operator or "hip_" in operator:
            arguments = [*arguments, self.buffer([4096], "int8")]
        arguments = [*arguments, into if isinstance(into, str) else self.buffer(into)]
        return self.add(operator, arguments, self.shapes[arguments[-1]], fields, nodes=nodes)

    def document(self, version=8, streams=1):
        return {
            "version": version,
            "migraphx_version": "2.16.0",
            "targets": [{"name": "gpu"}],
            "contexts": [{"events": 0, "streams": streams}, None],
            "modules": {"main": {"name": "main", "nodes": self.nodes}},
        }

    def encoded(self, debug_symbols=True, **keywords):
        document = self.document(**keywords)
        if not debug_symbols:
            plain = [{k: v for k, v in n.items() if k != "debug_symbols"} for n in self.nodes]
            document["modules"]["main"]["nodes"] = plain
        return msgspec.msgpack.encode(document)

    def program(self, debug_symbols=True):
        return load(io.BytesIO(self.encoded(debug_symbols)))

    def launches(self):
        """The names of the kernels that a run launches."""
        libraries = {
            "gpu::gemm": "Cijk_Ailk_Bljk_SB_MT64x64x16_MI16x16x4x1_SN_ISA942",
            "gpu::hip_gemm": "Cijk_Ailk_Bljk_S_B_Bias_UserArgs_MT64x64x32_MI16x16x1_ISA942",
            "gpu::convolution": "miopenSp3AsmConv_v30_3_1_gfx9_fp32_f2x3_stride1",
        }
        return [
            libraries.get(node["name"]) or node["operator"]["symbol_name"]
            for node in self.nodes
            if node["name"].startswith("gpu::")
        ]

    def _shape(self, lens, kind):
        return shape(lens, kind or self.kind)
