"""rocMLIR's problem configs: one line for each convolution, GEMM or attention to tune."""

from typing import Literal

from onnxtop.profiler.model.shapes.products import Attention, Convolution, MatrixProduct, Product

Kind = Literal["conv", "gemm", "attention"]

_CONV_WORDS = {
    "f32": "conv",
    "f16": "convfp16",
    "bf16": "convbfp16",
    "i8": "convint8",
    "fp8": "convfp8",
}
_GEMM_RESULTS = {"f32": "f32", "f16": "f16", "bf16": "bf16", "i8": "i32", "fp8": "f32"}
_ATTENTION_TYPES = ("f32", "f16", "bf16", "i8")


_TYPE_AND_LAYOUT = ("-f", "-I", "-O", "-t", "-out_datatype", "-transA", "-transB")


class InexpressibleError(Exception):
    """The format has no line for this problem. The message says what it is."""


def config_line(product: Product, compute_type: str) -> str:
    """Write a product as a config, or raise `InexpressibleError`.

    Every flag is written, since rocMLIR expands one that is left out to all its values.
    """
    if compute_type not in _GEMM_RESULTS:
        raise InexpressibleError(f"computed in {compute_type}")
    if not product.flops:
        raise InexpressibleError("empty")
    match product:
        case Convolution():
            return _convolution(product, compute_type)
        case MatrixProduct(g, m, n, k, transposed_a, transposed_b):
            return (
                f"-t {compute_type} -out_datatype {_GEMM_RESULTS[compute_type]} "
                f"-transA {str(transposed_a).lower()} -transB {str(transposed_b).lower()} "
                f"-g {g} -m {m} -n {n} -k {k}"
            )
        case Attention(g, queries, keys, key_size, value_size):
            if compute_type not in _ATTENTION_TYPES:
                raise InexpressibleError(f"an attention in {compute_type}")
            return (
                f"-t {compute_type} -transQ false -transK true -transV false -transO false "
                f"-g {g} -seq_len_q {queries} -seq_len_k {keys} "
                f"-head_dim_qk {key_size} -head_dim_v {value_size}"
            )
    raise InexpressibleError("a recurrent layer")


def problem_size(line: str) -> str:
    """A line without its type and layout, which a runtime may choose differently."""
    words = line.split()
    words = words[len(words) % 2 :]  # a convolution starts with a lone word for its type
    pairs = zip(words[::2], words[1::2], strict=True)
    return " ".join(f"{flag} {value}" for flag, value in pairs if flag not in _TYPE_AND_LAYOUT)


def _convolution(conv: Convolution, compute_type: str) -> str:
    if conv.transposed:
        raise InexpressibleError("a transposed convolution")
    if len(conv.size) > 2:
        raise InexpressibleError(f"a {len(conv.size)}-D convolution")
    size, pads = conv.size, tuple(before for before, _ in conv.pads)
    if any(before != after for before, after in conv.pads):
        # The format pads both sides alike, so uneven padding is taken as done beforehand.
        size = tuple(length + sum(pad) for length, pad in zip(size, conv.pads, strict=True))
        pads = (0, 0)

    def pair(flags: str, values: tuple[int, ...], missing: int = 1) -> str:
        height, width, *_ = (*values, missing, missing)  # 1-D uses the height
        return f"-{flags[0]} {height} -{flags[1]} {width}"

    filters, images = ("GN01C", "N01GC") if conv.channels_last else ("GNC01", "NGC01")
    return (
        f"{_CONV_WORDS[compute_type]} -F 1 -f {filters} -I {images} -O {images} "
        f"-n {conv.batch} -c {conv.channels} {pair('HW', size)} -k {conv.filters} "
        f"{pair('yx', conv.kernel)} {pair('pq', pads, 0)} {pair('uv', conv.strides)} "
        f"{pair('lj', conv.dilations)} -g {conv.groups}"
    )
