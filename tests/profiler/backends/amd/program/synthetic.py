"""SYNTHETIC programs: a model fused by a few of the rules in MIGraphX's source.

No MIGraphX made these. They show that placement follows the rules below, and no more than that.
Each kernel's debug symbols hold the nodes that went into it, which is the answer to check against.
"""

import random
from collections import defaultdict
from dataclasses import dataclass, field

from tests.profiler.backends.amd.program.saved import Saved

_VIEWS = ("Dropout", "Expand", "Flatten", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
_NORM = ["reduce_sum", "sub", "mul", "reduce_sum", "add", "rsqrt", "mul"]
_WORDS = {
    "BatchNormalization": ["mul", "add"],
    "Cast": ["convert"],
    "Conv": ["convolution"],
    "CumSum": ["prefix_scan_sum"],
    "Gemm": ["dot"],
    "GlobalAveragePool": ["reduce_mean"],
    "LayerNormalization": [*_NORM, "mul", "add"],
    "MatMul": ["dot"],
    "MaxPool": ["pooling"],
    "AveragePool": ["pooling"],
    "Pow": ["mul"],
    "Sum": ["add"],
    "ReduceMean": ["reduce_sum"],
    "Softmax": ["reduce_max", "sub", "exp", "reduce_sum", "div"],
}
_HEAVY = ("convolution", "dot")
_ALONE = ("concat", "gather", "pooling", "prefix_scan_sum", "resize", "pad")


@dataclass(frozen=True)
class Rules:
    mlir: bool = True
    """`fuse_mlir`, in the mode that leaves 3x3 convolutions and long sums to the libraries."""
    attention: bool = True
    """`fuse_attention`."""
    merges: bool = True
    """`find_conv_dot_horiz_fusion` and `find_add_convs`."""
    seed: int | None = None
    """Of another order that the dependencies allow."""


@dataclass(eq=False)
class _Op:
    word: str
    inputs: list
    lens: tuple
    nodes: set = field(default_factory=set)
    name: str = ""


def compile_model(graph, facts, rules, kind="float"):
    ops = _lower(graph, facts)
    if rules.merges:
        _sum_convolutions(ops)
        _merge_siblings(ops)
    ops = _in_order(ops[-1], rules.seed)
    return _emit(ops, _fuse(ops, rules), rules, kind)


def _lower(graph, facts):
    """MIGraphX's operators, with constants folded. The last is the `return`."""
    ops, values = [], {}

    def add(*arguments, **keywords):
        ops.append(_Op(*arguments, **keywords))
        return ops[-1]

    def value(name):
        if name not in values:
            is_input = name not in graph.producer and name not in graph.constants
            values[name] = add("param" if is_input else "literal", [], facts[name].shape, name=name)
        return values[name]

    for step in graph.steps:
        inputs = [value(name) for name in step.inputs if name]
        if step.op == "Shape" or all(each.word == "literal" for each in inputs):
            continue
        lens, nodes = facts[step.outputs[0]].shape, {step.node.name}
        words = _WORDS.get(step.op, [step.op.lower()])
        if step.op in _VIEWS:
            values |= {name: add("view", inputs[:1], facts[name].shape) for name in step.outputs}
            continue
        if step.op == "Div" and inputs[1].word == "literal":
            words = ["mul"]
        if step.op == "BatchNormalization" and inputs[0].word == "convolution":
            words = ["add"]  # `find_mul_conv` folds the scale into the weights
        if words[0] in _HEAVY:
            result = add(words[0], inputs[:2], lens, nodes)
            result = add("add", [result, inputs[2]], lens, nodes) if inputs[2:] else result
        else:
            for word in words:
                result = add(word, inputs, lens, nodes)
                inputs = [result]
        values[step.outputs[0]] = result
    add("return", [value(name) for name in sorted(graph.outputs)], ())
    return ops


def _readers(ops):
    readers = defaultdict(list)
    for op in ops:
        for source in dict.fromkeys(op.inputs):
            readers[source].append(op)
    return readers


def _has_weights(op):
    return op.word in _HEAVY and op.inputs[1].word == "literal"


def _is_bias(op):
    return op.word == "add" and any(each.word == "literal" for each in op.inputs)


def _sum_convolutions(ops):
    """The sum of two 1x1 convolutions is one convolution of their joined inputs."""
    for op in ops:
        if op.word != "add" or len(op.inputs) != 2 or not all(map(_is_bias, op.inputs)):
            continue
        both = [bias.inputs[0] for bias in op.inputs]
        if all(c.word == "convolution" and c.inputs[1].lens[2:] == (1, 1) for c in both):
            channels = sum(conv.inputs[1].lens[1] for conv in both)
            batch, filters, *size = op.lens
            joined = _Op("concat", [conv.inputs[0] for conv in both], (batch, channels, *size))
            weights = _Op("literal", [], (filters, channels, 1, 1))
            conv = _Op(
                "convolution", [joined, weights], op.lens, op.nodes.union(*(c.nodes for c in both))
            )
            op.nodes = op.nodes.union(*(bias.nodes for bias in op.inputs))
            op.inputs = [conv, op.inputs[0].inputs[1]]


def _merge_siblings(ops):
    """Products of one input by weights are one wider product, and their biases one addition."""
    readers = _readers(ops)
    for source, users in readers.items():
        dots = [op for op in users if op.word == "dot" and _has_weights(op)]
        biases = [reader for op in dots for reader in readers[op]]
        if len(dots) < 2 or len(biases) != len(dots) or not all(map(_is_bias, biases)):
            continue
        lens = (*dots[0].lens[:-1], sum(op.lens[-1] for op in dots))
        weights = _Op("literal", [], (source.lens[-1], lens[-1]))
        wide = _Op("dot", [source, weights], lens, set().union(*(op.nodes for op in dots)))
        nodes = set().union(*(op.nodes for op in biases))
        biased = _Op("add", [wide, _Op("literal", [], lens[-1:])], lens, nodes)
        for bias in biases:
            bias.word, bias.inputs = "view", [biased]


def _in_order(last, seed):
    ordered, waiting, chance = {}, [last], random.Random(seed)
    while waiting:
        if missing := [op for op in waiting[-1].inputs if op not in ordered]:
            waiting.append(missing[0] if seed is None else chance.choice(missing))
        else:
            ordered[waiting.pop()] = None
    return list(ordered)


def _takes_mlir(op, rules):
    if op.word == "dot":
        return rules.mlir and op.inputs[0].lens[-1] < 1536
    return rules.mlir and op.inputs[1].lens[2:] != (3, 3)


def _fuse(ops, rules):
    """The kernel of each operator, as a list. One joins the kernel that has all its readers."""
    readers, kernels = _readers(ops), {}
    for op in reversed(ops):
        if op.word in ("param", "literal", "view", "return"):
            continue
        targets = {id(kernels.get(reader)): kernels.get(reader) for reader in readers[op]}
        kernel = next(iter(targets.values())) if len(targets) == 1 else None
        kernels[op] = kernel if kernel and _joins(op, kernel, rules) else []
        kernels[op].insert(0, op)
    return kernels


def _joins(op, kernel, rules):
    words = [each.word for each in kernel]
    heavy = [each for each in kernel if each.word in _HEAVY]
    if op.word in _ALONE or words[0] in _ALONE or not all(_takes_mlir(h, rules) for h in heavy):
        return False
    is_attention = rules.attention and len(heavy) == 1 and not _has_weights(heavy[0])
    if is_attention and ("exp" in words or op.word in _WORDS["Softmax"]):
        return op.word not in _HEAVY or _takes_mlir(op, rules)
    if heavy:
        return False
    reduces = any(word.startswith("reduce") for word in words)
    return op.word not in _HEAVY or (_takes_mlir(op, rules) and not reduces)


def _emit(ops, kernels, rules, kind):
    saved, names = Saved(kind), {}
    for op in ops:
        lens = op.lens or (1,)
        if op.word == "param":
            names[op] = saved.parameter(op.name, lens)
        elif op.word == "literal":
            names[op] = saved.literal(lens)
        elif op.word == "view":
            names[op] = saved.view(names[op.inputs[0]], lens)
        elif op.word != "return" and op is (kernel := kernels[op])[-1]:
            read = dict.fromkeys(s for each in kernel for s in each.inputs if s not in kernel)
            names[op] = _emit_kernel(saved, kernel, [names[source] for source in read], rules)
    return saved


def _emit_kernel(saved, kernel, arguments, rules):
    lens = kernel[-1].lens or (1,)
    nodes = set().union(*(op.nodes for op in kernel))
    words = "_".join(op.word for op in kernel)
    if words in _HEAVY and not _takes_mlir(kernel[0], rules):
        operator = "gpu::hip_gemm" if words == "dot" else "gpu::convolution"
        return saved.call(operator, arguments, lens, nodes)
    is_heavy = any(op.word in _HEAVY for op in kernel)
    return saved.kernel(f"mlir_{words}" if is_heavy else f"{words}_kernel", arguments, lens, nodes)
