"""The checks of `doctor` on a tracer's own records, and on the program that they should follow.

They use the code that a run uses, so the replay of a bundle shows whether a change mends it.
"""

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from onnxtop.profiler.activity import split_into_runs
from onnxtop.profiler.backends.backend import Backend
from onnxtop.profiler.backends.compiled import SavedProgram
from onnxtop.profiler.backends.lost_records import LostRecords, Runs
from onnxtop.profiler.backends.tracer import TracerUnavailableError
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.frame import Frame
from onnxtop.profiler.protocol.evidence import RawBurst
from onnxtop.profiler.units import counted
from onnxtop.profiler.workflows.doctor.check import Check


def check_records(bursts: Sequence[RawBurst]) -> Iterator[Check]:
    """Check that each tracer which was tried gave every run all its records."""
    for tracer in dict.fromkeys(burst.tracer for burst in bursts):
        runs = _runs_of(tracer, bursts)
        if lacking := len(runs) - len(_whole(runs)):
            detail = f"{tracer}: {lacking} of {counted(len(runs), 'run')} lack records"
            given = sum(len(burst.activities) for burst in bursts if burst.tracer == tracer)
            if untimed := given - sum(map(len, runs)):
                detail += f"; {untimed} came with no time, or one from before their burst"
            yield Check("FAIL", "records", detail, "use another --tracer")
        else:
            yield Check("ok", "records", f"{tracer}: {counted(len(runs), 'run')}, all whole")


def check_program(
    backend: Backend, programs: Sequence[bytes], bursts: Sequence[RawBurst], frame: Frame
) -> Check:
    """Check that the last tracer's whole runs launched what the saved program lists."""
    if not programs:
        fix = "make room in the cache folder, or use a later build of the provider"
        return Check("FAIL", "program", "none was saved, so kernels have no shapes or nodes", fix)
    if len(programs) > 1:
        return Check("FAIL", "program", f"the sample was split into {len(programs)} programs")
    try:
        program = _read(backend, programs[0])
    except InputError as error:
        return Check("FAIL", "program", str(error))
    if not (runs := _whole(_runs_of(frame.tracing.tracer, bursts))):
        return Check("n/a", "program", "it was saved, but there is no trace to hold it against")
    if difference := next(filter(None, map(program.disagreement, runs)), None):
        return Check("FAIL", "program", f"the trace differs from the saved program: {difference}")
    detail = f"the saved program agrees with {counted(len(runs), 'run')}"
    if frame.hides_nodes:
        return Check("FAIL", "program", f"{detail}, but the measurement made no use of it")
    return Check("ok", "program", detail)


def _runs_of(tracer: str | None, bursts: Sequence[RawBurst]) -> Runs:
    own = (burst for burst in bursts if burst.tracer == tracer)
    return [run for burst in own for run in split_into_runs(burst.activities, burst.windows)]


def _whole(runs: Runs) -> Runs:
    try:
        sifted = LostRecords().sift(runs, may_differ=False, fit=lambda some: [True] * len(some))
    except TracerUnavailableError:  # all are empty
        return []
    return list(itertools.compress(runs, sifted.is_whole))


def _read(backend: Backend, program: bytes) -> SavedProgram:
    with tempfile.NamedTemporaryFile() as file:
        file.write(program)
        file.flush()
        try:
            return backend.read_program(Path(file.name))
        except InputError as error:
            raise InputError(str(error).replace(file.name, "the saved program")) from None
