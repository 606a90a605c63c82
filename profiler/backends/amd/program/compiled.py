"""A model's saved programs as the rest of onnxtop sees them: nodes, and the owners of launches."""

from collections.abc import Sequence

from msgspec.structs import replace

from onnxtop.profiler.activity import Activity
from onnxtop.profiler.backends.amd.program.aligning import Partition, align_partitions
from onnxtop.profiler.backends.amd.program.instructions import PARAMETER, Program
from onnxtop.profiler.backends.amd.program.nodes import Describer, joined
from onnxtop.profiler.backends.amd.program.outline import Outline
from onnxtop.profiler.backends.amd.program.placing import place
from onnxtop.profiler.backends.amd.program.tasks import Task, tasks_of
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.frame import Node
from onnxtop.profiler.model.cost.problems import find_problems
from onnxtop.profiler.model.graph.flat_graph import FlatGraph
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.origins import Origins
from onnxtop.profiler.model.inputs.making import Inputs, infer_shapes
from onnxtop.profiler.model.shapes.facts import Facts
from onnxtop.profiler.settings import RunSettings


class MigraphxModel:
    """The `CompiledModel` of the programs that MIGraphX made: one for each partition of a graph."""

    def __init__(
        self, programs: Sequence[Program], model: Model, inputs: Inputs, settings: RunSettings
    ) -> None:
        """Raises `InputError` for programs whose runs cannot be followed."""
        graph, facts = model.flat_graph, infer_shapes(model, inputs)
        problems = find_problems(model, inputs, settings)
        outline, origins = Outline(graph, facts, problems), Origins(graph)
        describer = Describer(facts, problems, origins)

        self._nodes: list[Node] = []
        self._partitions: list[Partition] = []
        programs = [program for program in programs if _is_for_shapes(program, facts)]
        programs.sort(key=lambda program: len(_upstream(tasks_of(program), graph)))
        for number, program in enumerate(programs, start=1):
            _refuse_unordered(program)
            program = _prefixed(program, f"part{number}:") if len(programs) > 1 else program
            tasks = tasks_of(program)
            placements = place(tasks, outline, origins)
            self._nodes += describer.describe(program, tasks, placements)
            instructions = [task.instruction for task in tasks]
            self._partitions.append(Partition(instructions, _upstream(tasks, graph)))

    def owners(self, activities: Sequence[Activity]) -> Sequence[Node | None]:
        return [
            joined([self._nodes[each] for each in owners]) if owners else None
            for owners in align_partitions(self._partitions, activities)
        ]


def _is_for_shapes(program: Program, facts: Facts) -> bool:
    """Whether it takes this run's inputs. A folder of the user's may hold it for other sizes."""
    parameters = (each for each in program.main if each.operator == PARAMETER and each.shape.lens)
    return all(facts[each.name].size in (None, each.shape.elements) for each in parameters)


def _refuse_unordered(program: Program) -> None:
    if any(instruction.modules for instruction in program.main):
        raise InputError("the program has branches or loops")
    if program.streams > 1:
        raise InputError(f"the program runs on {program.streams} streams")


def _upstream(tasks: Sequence[Task], graph: FlatGraph) -> frozenset[str]:
    """A program's inputs, and every value of the model that they come from."""
    names = {operand.parameter for task in tasks for operand in task.operands if operand.parameter}
    steps = (graph.producer[name] for name in names if name in graph.producer)
    return frozenset(names).union(*map(graph.sources, steps))


def _prefixed(program: Program, prefix: str) -> Program:
    """The program with names that no other partition has, as MIGraphX names a further module's."""

    def renamed(name: str) -> str:
        return prefix + name if name.startswith("@") else name

    main = tuple(
        replace(each, name=renamed(each.name), arguments=tuple(map(renamed, each.arguments)))
        for each in program.main
    )
    return replace(program, modules={"main": main})
