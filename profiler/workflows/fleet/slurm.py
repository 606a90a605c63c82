"""A Slurm job's nodes, each with an `srun` of its own: one dead node would abort a shared step."""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence

from onnxtop.profiler.errors import InputError, RunError
from onnxtop.profiler.monitor.remote.launchers import AGENT_FLAG, Launcher
from onnxtop.profiler.workflows.fleet.hosts import expand_hosts

# The job lasts until this shell's stdin closes, which happens however onnxtop ends.
_HOLDER = 'echo "onnxtop has job $SLURM_JOB_ID"; read -r _; exit 0'
_GRANTED = re.compile(r"onnxtop has job (\d+)")
_SHARE = re.compile(r"^ +Nodes=(\S+) CPU_IDs=.* GRES=(\S*)", re.MULTILINE)
_GPUS = re.compile(r"(?:^|,)gpu:(?:[^:,(]+:)?(\d+)(?=[(,]|$)")
# They would give a step the job's own layout of tasks, and each task only a share of the node.
_LAYOUT = (
    "SLURM_CPUS_PER_TASK", "SLURM_CPU_BIND", "SLURM_GPUS", "SLURM_GPU_BIND", "SLURM_NPROCS",
    "SLURM_NTASKS", "SLURM_TRES_",
)  # fmt: skip
_RELEASE_S = 10.0


def enclosing_job() -> str | None:
    """The job whose nodes to use unasked. A prolog, or one task of many, has only its own node."""
    is_alone = os.environ.get("SLURM_STEP_NUM_TASKS", "1") == "1"
    can_launch = "SLURM_SCRIPT_CONTEXT" not in os.environ and shutil.which("srun")
    return os.environ.get("SLURM_JOB_ID") if is_alone and can_launch else None


@contextlib.contextmanager
def slurm_launchers(
    options: Sequence[str], command: str, note: Callable[[str], None]
) -> Iterator[list[Launcher]]:
    """One for each node of this job, or outside any, of a new one that `options` describe."""
    if job := os.environ.get("SLURM_JOB_ID"):
        yield _launchers(job, options, command)
    else:
        with _new_job(options, note) as job:
            yield _launchers(job, (), command)


def gpus_by_node(details: str) -> dict[str, int]:
    """A job's nodes, from what `scontrol --details show job` prints."""
    return {
        node: sum(map(int, _GPUS.findall(resources)))
        for nodes, resources in _SHARE.findall(details)
        for node in expand_hosts(nodes)
    }


def _launchers(job: str, options: Sequence[str], command: str) -> list[Launcher]:
    with _explained("scontrol"):
        query = ["scontrol", "--details", "show", "job", job]
        done = subprocess.run(query, capture_output=True, text=True, errors="replace")
    if not (nodes := gpus_by_node(done.stdout)):
        raise RunError(
            f"Slurm's job {job} has no nodes: {done.stderr.strip() or 'it is not running'}"
        )
    environment = {k: v for k, v in os.environ.items() if not k.startswith(_LAYOUT)}
    step = ("srun", *options, f"--jobid={job}", "--overlap", "--nodes=1", "--ntasks=1", "--quiet")
    shell = ("/bin/sh", "-c", f"{command} {AGENT_FLAG}")
    return [
        Launcher(node, (*step, f"--nodelist={node}", *_all_of(gpus), *shell), environment)
        for node, gpus in nodes.items()
    ]


def _all_of(gpus: int) -> tuple[str, ...]:
    return (f"--gpus={gpus}", "--gpu-bind=none") if gpus else ()


@contextlib.contextmanager
def _new_job(options: Sequence[str], note: Callable[[str], None]) -> Iterator[str]:
    with _explained("salloc"):
        holder = subprocess.Popen(
            ["salloc", "--job-name=onnxtop", "--no-kill", *options, "/bin/sh", "-c", _HOLDER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
    assert holder.stdin
    assert holder.stdout
    granted = None
    with holder:
        try:
            for line in holder.stdout:
                if granted := _GRANTED.search(line):
                    break
                note(line.rstrip())
            if not granted:
                raise InputError("--srun: Slurm has granted no job")
            yield granted[1]
        finally:
            holder.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                holder.wait(_RELEASE_S if granted else 0)
            holder.terminate()  # one that is still in the queue


@contextlib.contextmanager
def _explained(program: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot run Slurm's {program}: {error.strerror}") from None
