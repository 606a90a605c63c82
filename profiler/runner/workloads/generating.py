"""Greedy generation from one prompt, again and again."""

import time
from collections import defaultdict
from collections.abc import Container, Iterator

import numpy as np

from onnxtop.profiler.accuracy.outputs import Outputs
from onnxtop.profiler.model.generation.cache import WRITES_IN_PLACE, Kind
from onnxtop.profiler.model.generation.export import DECODE, Export
from onnxtop.profiler.model.generation.greedy import LAST_LOGITS
from onnxtop.profiler.model.graph.protos import Array
from onnxtop.profiler.protocol.messages import Generated
from onnxtop.profiler.runner.session.bench import Bench
from onnxtop.profiler.runner.workloads.graphs import load_graphs, plan_generation
from onnxtop.profiler.runner.workloads.stepping import Stepper
from onnxtop.profiler.runner.workloads.workload import Phase, Steps, Workload

_REHEARSED_DEPTHS = 6
_COMPARED_TOKENS = 8  # few, since rounding can flip a near tie, and all after it


class Generating(Workload):
    """Each round is one generation. A step's time is all that passes from token to token.

    Libraries choose other kernels at other depths, and a kernel gets its node only in a step that
    was rehearsed. So a few depths are, from the first to the last, and only those are traced.
    On a CPU the middle one stands for all, which lets every node keep its count of work.
    """

    def __init__(self, bench: Bench, export: Export, notes: tuple[str, ...]) -> None:
        self.script = script = plan_generation(bench, export, notes)
        first, steps = script.opening.shape[1], script.lengths.new - 1
        spread = np.linspace(first, first + steps - 1, min(steps, _REHEARSED_DEPTHS))
        if steps and not bench.provider.on_gpu:
            spread = spread.mean(keepdims=True)
        self._depths: list[int] = spread.round().astype(int).tolist()
        graphs, captures = load_graphs(bench, script), bench.provider.captures_graph()
        padded = (WRITES_IN_PLACE,) if script.sized.has(Kind.SHARED) else ()
        self.phases = [
            Phase(name, loaded, captures, len(self._depths), padded)
            if name == DECODE
            else Phase(name, loaded, is_replayed=False, padded=padded)
            for name, loaded in graphs.items()
        ]
        self._stepper = Stepper(script, graphs, bench.provider)
        self._taken = self._made = 0
        self._token_ids: list[int] = []
        self._has_new_tokens = False

    def rehearse(self) -> Iterator[tuple[Phase, float]]:
        self.begin()
        for phase in self.phases:
            for depth in self._depths if phase.name == DECODE else [0]:
                if depth > self._stepper.depth:
                    self._stepper.skip_to(depth)
                self._stepper.stage(phase.name)
                run_s = phase.loaded.run_without_capture()
                self._stepper.advance()
                yield phase, run_s
        self.begin()

    def time_steps(
        self, seconds: float, rounds: int | None = None, until: Container[Phase] = ()
    ) -> dict[Phase, Steps]:
        timed: defaultdict[Phase, Steps] = defaultdict(Steps)
        clock, last_round = time.perf_counter_ns, rounds and self.rounds + rounds
        deadline = clock() + int(seconds * 1e9)
        while True:
            phase, depth = self._next, self._stepper.depth
            timed[phase].durations_ns.append(self._step(phase))
            if phase.name == DECODE:
                timed[phase].depths.append(depth)
            if self._made == self.script.lengths.new:
                self.rounds += 1
                self.begin()
            if clock() >= deadline or self.rounds == last_round or self._offers(until):
                return timed

    def stage_next(self, wanted: Container[Phase]) -> Phase | None:
        if not self._offers(wanted):
            return None
        self._stepper.stage(self._next.name)
        return self._next

    @property
    def is_between_rounds(self) -> bool:
        return not self._taken

    def begin(self) -> None:
        self._stepper.rewind()
        self._taken = self._made = 0

    def outputs(self) -> Outputs | None:
        count = min(_COMPARED_TOKENS, self.script.lengths.new)
        tokens = self._token_ids[:count]
        return {"tokens": np.array(tokens)} if len(tokens) == count else None

    def news(self) -> Generated:
        tokenizer, ids = self.script.prompt.tokenizer, self._token_ids
        streamed = len(tokenizer.decode(ids[: self._made or None])) if tokenizer else 0
        if not self._has_new_tokens:
            return Generated(streamed)
        self._has_new_tokens = False
        return Generated(streamed, tuple(ids), tokenizer.decode(ids) if tokenizer else None)

    def generate_once(self) -> Iterator[tuple[Array, Array]]:
        """Go through a round, and yield each token of the batch with the logits that chose it."""
        self.begin()
        stepper = self._stepper
        stepper.results[LAST_LOGITS] = None
        while self._made < self.script.lengths.new:
            self._step(self._next)
            if stepper.tokens is not None:
                yield stepper.tokens, stepper.results[LAST_LOGITS].numpy().copy()

    @property
    def _next(self) -> Phase:
        return self.phases[min(self._taken, len(self.phases) - 1)]

    def _offers(self, wanted: Container[Phase]) -> bool:
        phase = self._next
        return phase in wanted and (phase.name != DECODE or self._stepper.depth in self._depths)

    def _step(self, phase: Phase) -> int:
        """Take it, and return its nanoseconds."""
        stepper, start_ns = self._stepper, time.perf_counter_ns()
        try:
            stepper.stage(phase.name)
            phase.loaded.bound.run(phase.run_options)
            stepper.advance()
        except Exception as error:
            raise phase.loaded.explained(error) from None
        took_ns = time.perf_counter_ns() - start_ns
        self._taken += 1
        if stepper.tokens is not None:
            self._keep(stepper.tokens.item(0))
        return took_ns

    def _keep(self, token: int) -> None:
        """Note the first sequence's new token. A generation mostly repeats the one before."""
        place = slice(self._made, self._made + 1)
        if self._token_ids[place] != [token]:
            self._token_ids[place], self._has_new_tokens = [token], True
        self._made += 1
