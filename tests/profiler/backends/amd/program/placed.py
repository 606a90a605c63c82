"""Placing a saved program in a model, with no runner."""

from onnxtop.profiler.backends.amd.program.outline import Outline
from onnxtop.profiler.backends.amd.program.placing import place
from onnxtop.profiler.backends.amd.program.tasks import tasks_of
from onnxtop.profiler.model.cost.problems import find_problems
from onnxtop.profiler.model.graph.model_file import read_model
from onnxtop.profiler.model.graph.origins import Origins
from onnxtop.profiler.model.inputs.making import infer_shapes, make_inputs
from onnxtop.profiler.settings import RunSettings
from tests.profiler.backends.amd.program.synthetic import compile_model


class Subject:
    def __init__(self, path, **settings):
        self.settings = RunSettings(model=str(path), **settings)
        self.model = read_model(path)
        self.inputs = make_inputs(self.model, self.settings)
        self.graph, self._facts = self.model.flat_graph, infer_shapes(self.model, self.inputs)
        problems = find_problems(self.model, self.inputs, self.settings)
        self._outline = Outline(self.graph, self._facts, problems)

    def compiled(self, rules, kind="float"):
        return compile_model(self.graph, self._facts, rules, kind)

    def placements(self, program):
        return place(tasks_of(program), self._outline, Origins(self.graph))

    def nodes(self, program):
        """The names of each task's nodes."""
        return [
            list(dict.fromkeys(part.step.node.name for part in placement.parts))
            for placement in self.placements(program)
        ]
