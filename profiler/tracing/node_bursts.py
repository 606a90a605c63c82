"""Bursts on the CPU, where ONNX Runtime's node profile holds the real times.

Its profiler starts only with a session and stops for good, so each burst builds a session. That is
quick from the saved optimised graph, and leaves the session of the clean runs untouched.
"""

from pathlib import Path

import onnx
from msgspec.structs import replace

from onnxtop.profiler.errors import OnnxtopError
from onnxtop.profiler.runtime.binding import BoundSession
from onnxtop.profiler.runtime.messages import Burst, Call, TracedRun
from onnxtop.profiler.runtime.pacing import runs_in_burst
from onnxtop.profiler.runtime.sessions import turn_off_optimisation
from onnxtop.profiler.tracing.bursts import Bursts
from onnxtop.profiler.tracing.ort_profile import take_profile

_COLD_START_MATTERS_BELOW_S = 1.0


class NodeBursts(Bursts):
    def survey(self, first_run_s: float) -> Burst | None:
        bound, is_quick = self._subject.bound, first_run_s < _COLD_START_MATTERS_BELOW_S
        runs = runs_in_burst(first_run_s)
        if self._optimised:
            # The copy numbers its unnamed nodes anew, so only its own profiles can be compared.
            Path(bound.session.end_profiling()).unlink(missing_ok=True)
            self._drop_dead_inputs(self._optimised)
            return self.burst(runs, first_run_s) if is_quick else None
        for _ in range(runs if is_quick else 0):
            bound.run_afresh()
        return self._collect(bound, runs)

    def burst(self, runs: int, run_s: float) -> Burst:
        bound = self._from_optimised_copy() or self._reloaded()
        total = runs + (run_s < _COLD_START_MATTERS_BELOW_S)
        for _ in range(total):
            bound.run_afresh()
        return replace(self._collect(bound, runs), completed_runs=total)

    def _drop_dead_inputs(self, path: Path) -> None:
        """The copy of an IR 3 model demands, as inputs, weights that were folded away."""
        copy = onnx.load(path, load_external_data=False)
        known = {*self._subject.inputs.values, *(tensor.name for tensor in copy.graph.initializer)}
        live = [value for value in copy.graph.input if value.name in known]
        if len(live) < len(copy.graph.input):
            copy.graph.ClearField("input")
            copy.graph.input.extend(live)
            path.write_bytes(copy.SerializeToString())

    def _from_optimised_copy(self) -> BoundSession | None:
        if not self._optimised:
            return None
        options = self._profiling_options()
        turn_off_optimisation(options)
        try:
            return self._subject.bind(self._optimised, options)
        except OnnxtopError:
            self._optimised = None
            return None

    def _reloaded(self) -> BoundSession:
        """Replace the main session, so that large weights are in memory only once."""
        subject = self._subject
        del subject.bound
        subject.bound = subject.bind(subject.path, self._profiling_options())
        return subject.bound

    def _collect(self, bound: BoundSession, last_runs: int) -> Burst:
        runs = [
            TracedRun(
                run.start_ns,
                run.duration_ns,
                [
                    Call(index, event.start_ns - run.start_ns, event.own_ns)
                    for index, event in zip(self._nodes.observe(run), run.nodes, strict=True)
                ],
            )
            for run in take_profile(bound.session)[-last_runs:]
        ]
        return Burst(runs, nodes=self._nodes.news(), shapes_vary=self._nodes.shapes_vary)
