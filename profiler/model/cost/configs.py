"""A model's rocMLIR problem configs, in the order in which they are worth tuning."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from onnxtop.profiler.frame import Instruction, Profile
from onnxtop.profiler.model.cost.problems import Problem
from onnxtop.profiler.model.cost.rocmlir import InexpressibleError, Kind, config_line, problem_size
from onnxtop.profiler.model.shapes.products import (
    ATTENTIONS,
    CONVOLUTIONS,
    Attention,
    MatrixProduct,
)
from onnxtop.profiler.text import printable


@dataclass
class Config:
    """One line of the list of configs, with the problems that share it."""

    kind: Kind
    line: str
    """The config's text, or a comment on problems that cannot have one."""
    problems: list[Problem] = field(default_factory=list)

    @property
    def flops(self) -> int:
        return sum(problem.product.flops for problem in self.problems if problem.product)


def list_configs(problems: Sequence[Problem]) -> list[Config]:
    """List the problems' configs, each once, in the order of the graph and with comments last."""
    configs: dict[str, Config] = {}
    left_out: defaultdict[tuple[Kind, str], list[Problem]] = defaultdict(list)
    for problem in problems:
        try:
            line = _line(problem)
        except InexpressibleError as reason:
            left_out[_kind(problem), str(reason)].append(problem)
        else:
            configs.setdefault(line, Config(_kind(problem), line)).problems.append(problem)
    comments = [Config(kind, _comment(reason, alike)) for (kind, reason), alike in left_out.items()]
    return [*configs.values(), *comments]


def measured_ms(configs: Sequence[Config], profile: Profile) -> dict[str, float]:
    """The time of each line's nodes, found by name or, after a fusion renamed them, by size."""
    lines_by_name: defaultdict[str, set[str]] = defaultdict(set)
    lines_by_size: defaultdict[str, set[str]] = defaultdict(set)
    for config in configs:
        for problem in config.problems:
            for step in problem.steps:
                lines_by_name[step.node.name].add(config.line)
            lines_by_size[problem_size(config.line)].add(config.line)
            for part in _unfused_products(problem):
                lines_by_size[problem_size(config_line(part, "f32"))].add(config.line)
    times: defaultdict[str, float] = defaultdict(float)
    for instruction in profile.instructions:
        lines: set[str] = set()
        for name, line in _configs_of(instruction):
            same_size = lines_by_size[problem_size(line)]
            lines |= same_size & lines_by_name[name] or same_size
        for line in lines:
            times[line] += instruction.time_ms
    return dict(times)


def _configs_of(instruction: Instruction) -> list[tuple[str, str]]:
    """The name and config of an instruction's node, and of the nodes that were compiled into it."""
    sources = instruction.compiled.sources if instruction.compiled else ()
    return [
        (each.name, each.config) for each in (instruction.node, *sources) if each and each.config
    ]


def _unfused_products(problem: Problem) -> list[MatrixProduct]:
    """The two products that an attention pattern runs as when it is not fused."""
    match problem.product:
        case Attention(g, queries, keys, key_size, value_size) if problem.is_pattern:
            return [
                MatrixProduct(g, queries, keys, key_size),
                MatrixProduct(g, queries, value_size, keys),
            ]
    return []


def _line(problem: Problem) -> str:
    if problem.product is None:
        raise InexpressibleError("of a size that is not known before the model runs")
    return config_line(problem.product, problem.compute_type)


def _kind(problem: Problem) -> Kind:
    op = problem.steps[0].op
    if isinstance(problem.product, Attention) or (problem.product is None and op in ATTENTIONS):
        return "attention"
    return "conv" if op in CONVOLUTIONS else "gemm"


def _comment(reason: str, problems: Sequence[Problem]) -> str:
    others = f" and {len(problems) - 1} more" if len(problems) > 1 else ""
    return printable(f"# left out, being {reason}: {problems[0].steps[0].label}{others}")
