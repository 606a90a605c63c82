"""The tasks of a program as the nodes of a frame, with their lines, their work and their origin."""

import contextlib
import os
from collections.abc import Iterator, Sequence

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
            module=os.path.commonpath(
                [self._origins.module(s) or "/" for s in leaders] or ["/"]
            ).rstrip("/"),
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
