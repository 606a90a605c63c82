"""The tasks of a program as the nodes of a frame, with their lines, their work and their origin."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from onnxtop.profiler.backends.amd.program.instructions import Program, Shape
from onnxtop.profiler.backends.amd.program.listing import instruction_text, signature
from onnxtop.profiler.backends.amd.program.outline import Part
from onnxtop.profiler.backends.amd.program.placing import Placement
from onnxtop.profiler.backends.amd.program.tasks import Task
from onnxtop.profiler.frame import Compiled, Line, Node, Source, Tensor
from onnxtop.profiler.model.cost import counting
from onnxtop.profiler.model.cost.problems import Problem, operation_of
from onnxtop.profiler.model.cost.rocmlir import InexpressibleError, config_line
from onnxtop.profiler.model.graph.flat_graph import Step
from onnxtop.profiler.model.graph.origins import Origins
from onnxtop.profiler.model.shapes.facts import Facts
from onnxtop.profiler.model.shapes.products import Attention, Product

_Amount = TypeVar("_Amount", int, float)


class Describer:
    """Makes nodes of the tasks of one model's programs."""

    def __init__(self, facts: Facts, problems: Sequence[Problem], origins: Origins) -> None:
        self._facts, self._origins = facts, origins
        self._attentions = {
            (problem.steps[0], problem.steps[-1]): problem.product
            for problem in problems
            if isinstance(problem.product, Attention)
        }

    def describe(
        self, program: Program, tasks: Sequence[Task], placements: Sequence[Placement]
    ) -> Iterator[Node]:
        lines = (Line(each.name, instruction_text(each)) for each in program.main)
        for task, placement in zip(tasks, placements, strict=True):
            preceding = []
            while (line := next(lines)).name != task.instruction.name:
                preceding.append(line)
            compiled = Compiled(
                line,
                signature(task.instruction.shape, task.arguments),
                tuple(preceding),
                is_heavy=bool(task.products),
                is_elementwise=task.is_elementwise,
                sources=tuple(_sources(placement.parts, task.compute_type)),
                is_inferred=placement.is_inferred and bool(placement.parts),
            )
            yield self._node(task, placement, compiled)

    def _node(self, task: Task, placement: Placement, compiled: Compiled) -> Node:
        instruction, leaders = task.instruction, _leaders(placement.parts)
        operator = instruction.symbol or instruction.operator
        name = f"{instruction.name} {operator}"
        if leaders and leaders[0].node.name:
            name = leaders[0].node.name + (f" +{len(leaders) - 1}" if leaders[1:] else "")
        return Node(
            name,
            operator,
            inputs=tuple(_tensor(operand.shape, operand.name) for operand in task.operands),
            outputs=tuple(_tensor(shape, instruction.name) for shape in task.results),
            attributes=instruction.attributes,
            module=_common_module(map(self._origins.module, leaders)),
            flops=self._flops(task, placement),
            bytes_moved=task.bytes_moved,
            compute_type=task.compute_type,
            config=_config(self._problem(placement.alike), task.compute_type),
            compiled=compiled,
        )

    def _flops(self, task: Task, placement: Placement) -> float | None:
        """A heavy task's are those of its products alone, as for a node that ONNX Runtime fused."""
        if task.products:
            counted = sum(part.product.flops for part in placement.alike if part.product)
            return float(task.flops or counted) or None
        steps = {part.step for part in placement.parts if part.is_main and part.step}
        own = (counting.flops(operation_of(step, self._facts)) or 0 for step in steps)
        biases = (part.size or 0 for part in placement.parts if part.step not in steps)
        return float(sum(own) + sum(biases)) or None

    def _problem(self, products: Sequence[Part]) -> Product | None:
        """The one problem that these products are, if they are one."""
        match products:
            case [only]:
                return only.product
            case [Part(step=Step() as first), Part(step=Step() as last)]:
                return self._attentions.get((first, last))
        return None


def joined(nodes: Sequence[Node]) -> Node:
    """One node for neighbouring calls whose kernels cannot be told apart."""
    if len(nodes) == 1:
        return nodes[0]
    *others, last = members = [node.compiled for node in nodes if node.compiled]
    lines: list[Line] = []
    for each in others:
        text = f"{each.line.text} # timed with {last.line.name}"
        lines += (*each.preceding, Line(each.line.name, text))
    is_placed = all(each.sources or not each.is_heavy for each in members)
    sources = tuple(source for each in members for source in each.sources if is_placed)
    types = {node.compute_type for node in nodes}
    flops = [n.flops for n, each in zip(nodes, members, strict=True) if n.flops or each.is_heavy]
    return Node(
        " + ".join(node.name for node in nodes),
        " + ".join(dict.fromkeys(node.op_type for node in nodes)),
        module=_common_module(node.module for node in nodes),
        flops=_total(flops),
        bytes_moved=_total([node.bytes_moved for node in nodes]),
        compute_type=types.pop() if len(types) == 1 else None,
        compiled=Compiled(
            last.line,
            "".join(each.signature for each in members),
            (*lines, *last.preceding),
            is_heavy=any(each.is_heavy for each in members),
            sources=sources,
            is_inferred=bool(sources) and any(each.is_inferred for each in members),
        ),
    )


def _total(amounts: Sequence[_Amount | None]) -> _Amount | None:
    return None if None in amounts else sum(filter(None, amounts)) or None


def _common_module(modules: Iterable[str]) -> str:
    levels = zip(*(module.split("/") for module in modules), strict=False)
    shared = itertools.takewhile(lambda names: len(set(names)) == 1, levels)
    return "/".join(names[0] for names in shared)


def _leaders(parts: Sequence[Part]) -> list[Step]:
    """The nodes that a task is named for: those of its products, or else its weightiest."""
    leading = [part for part in parts if part.is_product] or sorted(
        parts, key=lambda part: (not part.is_main, part.is_optional, part.is_elementwise)
    )[:1]
    return list(dict.fromkeys(part.step for part in leading if part.step))


def _sources(parts: Sequence[Part], compute_type: str | None) -> Iterator[Source]:
    products = {part.step: part.product for part in parts if part.is_product}
    for step in dict.fromkeys(part.step for part in parts if part.step):
        yield Source(step.node.name, step.op, _config(products.get(step), compute_type))


def _config(product: Product | None, compute_type: str | None) -> str | None:
    with contextlib.suppress(InexpressibleError):
        if product and compute_type:
            return config_line(product, compute_type)
    return None


def _tensor(shape: Shape, name: str) -> Tensor:
    return Tensor(shape.dtype, shape.lens or (), name)
