"""Bursts on the CPU, for a runtime whose profiler starts only with a session and stops for good.

Each burst builds a session. That is quick from the saved optimised graph, and leaves the session
of the clean runs untouched.
"""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import psutil

from onnxtop.profiler.backends.tracer import TracerUnavailableError
from onnxtop.profiler.errors import OnnxtopError
from onnxtop.profiler.ort.options import set_optimisation
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime
from onnxtop.profiler.protocol.messages import Burst
from onnxtop.profiler.runner.session.binding import BoundSession
from onnxtop.profiler.runner.tracing.node_bursts import NodeBursts
from onnxtop.profiler.runner.tracing.ort_profile import discard_profile, take_profile
from onnxtop.profiler.runner.tracing.placement import tell_allocator
from onnxtop.profiler.runner.workloads.workload import Phase

_COLD_START_MATTERS_BELOW_S = 1.0
_SPIN = "session.intra_op.spin_duration_us"


class RebuiltBursts(NodeBursts):
    def __init__(self, phase: Phase, *, wants_picture: bool) -> None:
        super().__init__(phase, wants_picture=wants_picture)
        self._fits_twice = True
        # A thread has a heap of its own. In the clean runs' heap, the holes that a profiled
        # session leaves made a graph of 10,000 nodes five times slower for good.
        self._thread = ThreadPoolExecutor(max_workers=1)

    def survey(self, run_s: float) -> None:
        self._fits_twice = psutil.Process().memory_info().rss < psutil.virtual_memory().available
        super().survey(run_s)

    def _session_options(self) -> OrtObject:
        # Its idle threads would spin for 0.1 s, on the cores that a burst is being timed on.
        # Within a run they never wait this long. Older runtimes ignore the setting.
        options = super()._session_options()
        if _SPIN not in self._loaded.settings.session_options:
            options.add_session_config_entry(_SPIN, "10000")
        return options

    def _open(self) -> None:
        super()._open()
        if self._loaded.optimised:
            self._drop_dead_inputs(self._loaded.optimised)

    def _take(self, runs: int, run_s: float) -> Burst:
        self.untraced_bytes = self.untraced_bytes or psutil.Process().memory_info().rss
        return self._thread.submit(self._burst, runs, run_s).result()

    def _burst(self, runs: int, run_s: float) -> Burst:
        loaded = self._loaded
        if loaded.optimised and self._fits_twice:
            with contextlib.suppress(OnnxtopError, MemoryError):
                options = loaded.options(profiled=True)
                set_optimisation(options, "none")
                return self._profile(loaded.bind(loaded.optimised, options), runs, run_s)
            self._fits_twice = False
        # Replace the main session, so that weights and activations are in memory only once.
        if changed := loaded.bench.files.first_changed():
            raise TracerUnavailableError(f"{changed} has changed, and a burst would load it again")
        del loaded.bound
        with loaded.bench.files.being_loaded():
            loaded.bound = loaded.bind(loaded.path, loaded.options(profiled=True))
        return self._profile(loaded.bound, runs, run_s)

    def _profile(self, bound: BoundSession, runs: int, run_s: float) -> Burst:
        cold_runs = int(run_s < _COLD_START_MATTERS_BELOW_S)
        try:
            for _ in itertools.chain(range(cold_runs), self._turns(runs)):
                self._run_within(bound, load_runtime().RunOptions(), run_s)
        except BaseException:
            discard_profile(bound.session)
            raise
        profiled = take_profile(bound.session, least=cold_runs + 1)
        tell_allocator(self._loaded, profiled)
        return self._burst_of(profiled[cold_runs:], cold_runs)

    def _drop_dead_inputs(self, path: Path) -> None:
        """Mend the saved graph so that it asks for no input that it does not use.

        The copy of an IR 3 model demands, as inputs, weights that were folded away.
        """
        copy = onnx.load(path, load_external_data=False)
        known = {*self._loaded.inputs.values, *(tensor.name for tensor in copy.graph.initializer)}
        live = [value for value in copy.graph.input if value.name in known]
        if len(live) < len(copy.graph.input):
            copy.graph.ClearField("input")
            copy.graph.input.extend(live)
            path.write_bytes(copy.SerializeToString())
