"""A frame: all that is known about a run at one moment, frozen.

The screen draws frames and a snapshot stores one, so these structures are a file format: a new
field needs a default, and any other change needs a migration in `formats/snapshot/reading.py`.
`None` always means "not measured". A frame made from someone else's report has many of them.

What a graph has thousands of is `gc=False`: it holds no cycles, and a collection that searched it
would freeze the screen.
"""

import math
from collections.abc import Sequence
from typing import Literal, Self

import msgspec

from onnxtop.profiler.activity import ActivityKind
from onnxtop.profiler.errors import EXIT_BAD_INPUT, InputError, OnnxtopError, RunError
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.units import counted

State = Literal["starting", "running", "stalled", "finished", "failed"]


class Tensor(msgspec.Struct, frozen=True, gc=False):
    dtype: str
    """As numpy and ml_dtypes name it (`float32`, `bfloat16`, `bool`), or `string`."""
    shape: tuple[int, ...]
    name: str = ""

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape


class Input(msgspec.Struct, frozen=True):
    """One input of the model, as it was fed."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    fill: str
    """Where the values came from, in words: `random in [0, 30522)`, `ones`, `from x.npz`."""


class Line(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One line of a compiled program, as its compiler prints it."""

    name: str
    """Such as `@7`."""
    text: str
    """The operator, with its attributes, arguments and shape."""


class Source(msgspec.Struct, frozen=True, gc=False):
    """A node of the model that went into a compiled instruction."""

    name: str
    op_type: str
    config: str | None = None
    """The rocMLIR problem config line of its share."""


class Compiled(msgspec.Struct, frozen=True, gc=False):
    """What a saved program tells of one of its instructions."""

    line: Line
    signature: str
    """Its type and its arguments' sizes, as `migraphx-driver perf --detailed` gives them."""
    preceding: tuple[Line, ...] = ()
    """The lines since the last that launched something: weights, buffers and views."""
    is_heavy: bool = False
    """It has a convolution or a matrix product."""
    is_elementwise: bool = False
    sources: tuple[Source, ...] = ()
    """Empty where they could not be told."""
    is_inferred: bool = False
    """Its sources follow from the program's structure, and are not the compiler's own word."""


class Node(msgspec.Struct, frozen=True, gc=False):
    """A node of the graph that was executed: after ONNX Runtime's fusions, or as compiled."""

    name: str
    op_type: str
    provider: str = ""
    """ONNX Runtime's name for the provider that ran it."""
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    attributes: dict[str, str] = {}
    module: str = ""
    """Its place in the source model, such as `/encoder/layer.0/attention`."""
    flops: float | None = None
    """Arithmetic operations in one call, counted from the shapes."""
    bytes_moved: int | None = None
    """Bytes that one call must read and write, counted from the shapes."""
    compute_type: str | None = None
    """The type of its arithmetic, in rocMLIR's spelling: `f32`, `f16`, `bf16`, `i8`, `fp8`."""
    config: str | None = None
    """Its rocMLIR problem config line."""
    compiled: Compiled | None = None
    """Set for an instruction of a compiled program, whose `op_type` is the compiler's."""


class Kernel(msgspec.Struct, frozen=True, gc=False):
    """One kernel, copy or fill of an instruction. Figures are for one run of the model."""

    name: str
    """Demangled, in full."""
    symbol: str
    """The name without its return type, namespaces, template and arguments."""
    kind: ActivityKind
    calls: float
    time_ms: float
    samples_ms: tuple[float, ...] = ()
    library: str | None = None
    grid: tuple[int, int, int] | None = None
    """In blocks (workgroups)."""
    block: tuple[int, int, int] | None = None


class Instruction(msgspec.Struct, frozen=True, gc=False):
    """A node as executed, or one kernel launch where no node can be named for it."""

    name: str
    """Unique in its profile, and the same from frame to frame."""
    group: str
    """Its line of the report's Summary: the operator, or the kernel's symbol."""
    time_ms: float
    """In one run of the model, over all its calls."""
    calls: float = 1.0
    samples_ms: tuple[float, ...] = ()
    """Its time in each recent traced run, oldest first. All in a profile are of one length."""
    node: Node | None = None
    kernels: tuple[Kernel, ...] = ()
    on_cpu: bool = False
    """A node that stayed on the CPU in a GPU run. It has no device time."""
    host_ms: float | None = None
    """Host time of an `on_cpu` node, measured once at start-up. No total includes it."""

    @property
    def compiled(self) -> Compiled | None:
        return self.node.compiled if self.node else None


class Span(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One bar of the timeline."""

    start_ms: float
    duration_ms: float
    kind: ActivityKind
    instruction: int
    """Index into `Profile.instructions`."""
    kernel: int | None = None
    """Index into that instruction's `kernels`."""
    stream: int = 0
    """Its lane, where runs overlap. They are numbered from 0, in order of first use."""


class EarlierRun(msgspec.Struct, frozen=True):
    """A run of the last burst, before its last."""

    start_ms: float
    """From the start of the last run, so below zero."""
    duration_ms: float
    timeline: tuple[Span, ...]


class Profile(msgspec.Struct, frozen=True):
    """Where the time of a run goes, from the recent traced bursts."""

    clock: Literal["device", "host"]
    instructions: tuple[Instruction, ...]
    """In order of execution."""
    kernel_ms: float
    copy_ms: float = 0.0
    """Copies and fills. With `kernel_ms`, it adds up to the time of all instructions."""
    launches: float | None = None
    """Kernels, copies and fills in one run."""
    unattributed_ms: float = 0.0
    """Time that should belong to a node, and could not safely be given to one."""
    varies: bool = False
    """Runs differed in what they executed, so calls and times are means over the traced runs."""
    timeline: tuple[Span, ...] = ()
    """The last traced run, from the moment it was started."""
    traced_run_ms: float | None = None
    """The length of that run. Tracing slows the host, so it can exceed a clean run."""
    earlier_runs: tuple[EarlierRun, ...] = ()
    traced_runs: int = 0
    bursts: int = 0
    """Bursts so far. A profile with the same count holds the same figures."""
    runs_at_once: int = 1
    """How many runs were traced together. The timeline then has them all, on their streams."""

    @property
    def total_ms(self) -> float:
        return self.kernel_ms + self.copy_ms

    @property
    def busy_ms(self) -> float:
        """For how long the timeline has any work at all, so that overlap counts once."""
        busy_ms, until_ms = 0.0, -math.inf
        for span in sorted(self.timeline, key=lambda span: span.start_ms):
            end_ms = max(until_ms, span.start_ms + span.duration_ms)
            busy_ms, until_ms = busy_ms + end_ms - max(until_ms, span.start_ms), end_ms
        return busy_ms

    @property
    def is_compiled(self) -> bool:
        """Whether its instructions were read from a compiled program."""
        return any(each.compiled for each in self.instructions)


class Tracing(msgspec.Struct, frozen=True):
    """The state of the tracer."""

    tracer: str | None = None
    unavailable: str | None = None
    """Why there are no kernel times, and will be none."""
    age_s: float | None = None
    cost: float | None = None
    """The share of wall time that bursts take from the model."""
    residual: float | None = None
    """How much slower clean runs are for a tracer that cannot detach (graph capture)."""
    untouched_run_ms: float | None = None
    """What that is measured against: a run before the tracer attached."""
    lost_runs: int = 0
    """Traced runs that were dropped, since the tracer lost some of their records."""


class CpuUse(msgspec.Struct, frozen=True):
    """The CPU time that the runner got. Shares are of all that it would have got alone."""

    cores: float
    """Its CPU time over the wall time."""
    taken_share: float
    """What it waited for while other processes ran."""
    throttled_share: float
    """What it waited for because its control group's quota was spent."""


class Timing(msgspec.Struct, frozen=True):
    """Host time of whole, untraced runs, by the statistics of `migraphx-driver perf`."""

    total_ms: float
    """The trimmed mean."""
    rate: float
    """Inferences a second: the batch over `total_ms`, or counted where `Load.is_counted`."""
    runs: int | None = None
    min_ms: float | None = None
    max_ms: float | None = None
    mean_ms: float | None = None
    median_ms: float | None = None
    p90_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    samples_ms: tuple[float, ...] = ()
    """Up to 256 of the runs, evenly spaced and in order."""
    drift: float | None = None
    """How much slower the later half of the runs was than the earlier. None with too few."""
    settled: bool | None = None
    empty_run_ms: float | None = None
    """Overhead `a`: a run that computes nothing, through the same provider."""
    rounds_ms: tuple[float, ...] = ()
    """With `suite --rounds`, `total_ms` in each fresh runner. The rest is of the median round."""
    cpu: CpuUse | None = None
    """None where the runs were too short to tell, or the kernel does not."""
    completed: int | None = None
    """The runs since measuring began or was reset, of which `runs` are the recent ones."""


class Device(msgspec.Struct, frozen=True):
    """A GPU, or the host's processor."""

    vendor: str
    """That of its backend: `amd`, `nvidia` or `cpu`."""
    name: str
    ordinal: int = 0
    """The number that `--device` takes."""
    pci_address: str | None = None
    """Lower case, as `0000:c1:00.0`."""

    @property
    def is_gpu(self) -> bool:
        return self.vendor != "cpu"


UTILISATION = {"sm_percent": "SMs", "tensor_percent": "tensor cores", "bandwidth_percent": "memory"}
"""The fields of a `Reading` that say how much of a busy GPU works, and what each is of."""


class Reading(msgspec.Struct, frozen=True):
    """One poll of a sensor. On the CPU, load and memory are the host's."""

    power_w: float | None = None
    power_cap_w: float | None = None
    energy_j: float | None = None
    """A counter: only differences mean something."""
    busy_percent: float | None = None
    memory_used_bytes: int | None = None
    memory_total_bytes: int | None = None
    clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    temperature_c: float | None = None
    throttling: tuple[str, ...] | None = None
    """Active causes, such as `power` and `temperature`. Empty when there is none."""
    processes: int | None = None
    """Processes with memory on the GPU, ours included. Their ids mean nothing in a container."""
    sm_percent: float | None = None
    """The share of the compute units that had work, since the poll before. Waiting counts."""
    tensor_percent: float | None = None
    """The share of that time in which the tensor cores worked."""
    bandwidth_percent: float | None = None
    """The share of the memory's bandwidth in use, or of its controller's time."""
    throttled_percent: float | None = None
    """The share of that time spent throttled, where the device counts it."""
    missing: dict[str, str] = {}
    """For a field that is None, the reason."""
    core_percents: tuple[int, ...] = ()
    """On the CPU, how busy each of the host's cores is."""

    @classmethod
    def failed(cls, cause: str) -> Self:
        """A reading in which every figure is missing, for the same reason."""
        figures = [field.name for field in msgspec.structs.fields(cls) if field.default is None]
        return cls(missing=dict.fromkeys(figures, cause))

    @property
    def failure(self) -> str | None:
        """Why nothing at all was read, if that is so."""
        causes = set(self.missing.values())
        return causes.pop() if len(causes) == 1 and self == Reading(missing=self.missing) else None


class Poll(msgspec.Struct, frozen=True):
    """A reading, with the device and the sensor that it comes from."""

    device: Device
    source: str
    reading: Reading


class Sensors(msgspec.Struct, frozen=True):
    """The device while the model runs."""

    source: str
    latest: Reading
    mean_power_w: float | None = None
    """Over the time of the runs in `Timing`."""
    energy_per_inference_j: float | None = None
    energy_source: Literal["counter", "power samples"] | None = None
    throttled_share: float | None = None
    """The share of that time spent throttled or, where that is not counted, of its polls."""
    throttle_causes: tuple[str, ...] = ()
    run_memory_bytes: int | None = None
    """What the runner holds, workspace included: on the GPU, or on the CPU until it traces."""
    power_history_w: tuple[float, ...] = ()
    """One value a second, oldest first, like the other histories."""
    busy_history_percent: tuple[float, ...] = ()
    memory_history_bytes: tuple[int, ...] = ()
    clock_history_mhz: tuple[float, ...] = ()
    temperature_history_c: tuple[float, ...] = ()
    utilisation: dict[str, float] = {}
    """Those of `UTILISATION` that were read, as means over the time of the runs."""

    def describe_utilisation(self) -> str:
        known = (field for field in UTILISATION if field in self.utilisation)
        return ", ".join(f"{UTILISATION[field]} {self.utilisation[field]:.0f}%" for field in known)


class Setup(msgspec.Struct, frozen=True):
    """What was really loaded, as against what `RunSettings` asked for."""

    model_name: str
    model_path: str
    provider: str
    """As `--provider` takes it."""
    provider_label: str
    runtime_version: str
    device: Device
    precision: str
    """The flags in effect (`fp16`, `fp16+int8`), or else the type of the weights (`fp32`)."""
    inputs: tuple[Input, ...] = ()
    dims: dict[str, int] = {}
    """The size given to each named free dim."""
    tf32: bool = False
    """fp32 convolutions and matrix products run as TF32."""
    fused: bool = False
    """The provider hides the nodes, so instructions are a compiled program's, or else launches."""
    graph_capture: bool = False
    flops_by_type: dict[str, float] = {}
    """FLOPs of one run's convolutions and matrix products, from the graph. Only when `fused`."""
    visible_devices: tuple[Device, ...] = ()
    notes: tuple[str, ...] = ()
    """What the user should know, such as why a provider was passed over."""
    batch_dims: tuple[str, ...] = ()
    """Those of `dims` that are the batch axis."""
    onnxtop_version: str | None = None
    host: str | None = None
    """The name of the machine that ran the model."""
    driver: str | None = None
    """The GPU's driver and the vendor's runtime, such as `amdgpu 6.12.12, ROCm 7.0`."""
    batch_is_free: bool | None = None
    """Whether the model, with these inputs, takes another `--batch`."""
    providers: tuple[str, ...] = ()
    """Those that `auto` tries which are installed, less any that it had to pass over."""


class Placement(msgspec.Struct, frozen=True):
    """What a GPU provider left to the CPU, from runs profiled at start-up.

    Arithmetic on shapes, which stays there on purpose, is not counted.
    """

    provider_label: str
    cpu_operators: dict[str, int]
    """The number of nodes of each operator."""
    cpu_ms: float
    """Their host time in one run."""
    took_nothing: bool = False
    """No node ran on the GPU, so the provider was passed over."""


class Ceilings(msgspec.Struct, frozen=True):
    """The best that this device was measured to do, through the same provider."""

    tflops: dict[str, float]
    """By compute type."""
    gigabytes_per_s: float


class Switching(msgspec.Struct, frozen=True):
    """What a shape of a mix takes when it runs alone, as measured at start-up."""

    steady_ms: float
    """After a run of the same shape."""
    switched_ms: float
    """After a run of another."""
    largest: tuple[tuple[int, ...], ...] | None = None
    """The shapes of the inputs of a request to which all of the phase's could be padded."""
    largest_ms: float | None = None
    """That request's steady time."""


class Phase(msgspec.Struct, frozen=True):
    """One kind of step in a workload that has several: `prefill`, or a shape of a mix."""

    name: str
    inputs: tuple[Input, ...] = ()
    """Those of its first step."""
    timing: Timing | None = None
    profile: Profile | None = None
    first_ms: float | None = None
    """Its very first run, which may compile or search for algorithms."""
    batch: int | None = None
    """Where it has one of its own."""
    share: float | None = None
    """In a mix, its share of the requests."""
    switching: Switching | None = None


class Generation(msgspec.Struct, frozen=True):
    """A decoder that generates. Lengths are of one sequence, and rates of the whole batch."""

    prompt_tokens: int
    new_tokens: int
    cache_bytes: int
    """At its fullest."""
    cache_is_shared: bool
    """Each step writes into one buffer. Otherwise it copies the cache to a longer one."""
    step_bytes: int
    """What the mean decode step must read: the weights that it uses, and the filled cache."""
    peak_gigabytes_per_s: float | None = None
    """The fastest pass over the device's memory, measured at start-up."""
    ttft_ms: float | None = None
    """Time to the first token: all the phases before `decode`."""
    tpot_ms: float | None = None
    """Time for each later token."""
    tokens_per_s: float | None = None
    prefill_tokens_per_s: float | None = None
    """The prompts' tokens over `ttft_ms`."""
    token_ids: tuple[int, ...] = ()
    """The new tokens of the first sequence."""
    text: str | None = None
    """The same as text. None without a `--prompt`."""
    streamed: int = 0
    """How many characters of `text` the generation that is under way has reached."""
    ms_by_depth: tuple[tuple[int, float], ...] = ()
    """A number of cached tokens, and the median of the recent steps from there to the next."""

    @property
    def lengths(self) -> str:
        """The prompt's and the new tokens, in words."""
        return f"{self.prompt_tokens:,}+{self.new_tokens:,} tokens"

    @property
    def gigabytes_per_s(self) -> float | None:
        return self.tpot_ms and self.step_bytes / self.tpot_ms / 1e6

    @property
    def bandwidth_share(self) -> float | None:
        """It can pass 1: caches help a step, and a busy host can slow the pass at start-up."""
        reached, peak = self.gigabytes_per_s, self.peak_gigabytes_per_s
        return reached / peak if reached and peak else None


class LoadPoint(msgspec.Struct, frozen=True):
    """What one level of load gave."""

    concurrency: int
    offered_rate: float | None
    rate: float
    p99_ms: float | None
    """None past capacity, or with too few requests."""


class Load(msgspec.Struct, frozen=True):
    """How requests were sent, and how they fared. Times are means over those in `Timing`."""

    concurrency: int = 1
    """The most that are in flight at once."""
    offered_rate: float | None = None
    """Requests a second. None where each is sent as soon as another ends."""
    backlog: int = 0
    """Requests that are due, and have not started."""
    within_budget: float | None = None
    """The share of the runs in `Timing` that took no longer than `--latency-budget`."""
    sessions: int = 1
    achieved_rate: float | None = None
    """Requests completed in a second. Each holds a batch of inferences."""
    waiting_ms: float | None = None
    """From when a request was due until it started."""
    running_ms: float | None = None
    sender_ms: float | None = None
    """For how long onnxtop itself held a request back, though it was due and a worker was free."""
    curve: tuple[LoadPoint, ...] = ()
    """Each level of load that this run has had, ending with the present one."""

    @property
    def is_counted(self) -> bool:
        """False for one feed that runs back to back, which has no more here than a budget."""
        return self.achieved_rate is not None or self.running_ms is not None

    @property
    def capacity(self) -> float | None:
        """The requests a second that the workers would complete if they never had to wait."""
        turn_ms = (self.running_ms or 0) + (self.sender_ms or 0)
        return self.concurrency * 1000 / turn_ms if turn_ms else None

    @property
    def is_overloaded(self) -> bool:
        """Whether the queue can only grow, as against one that a stall or chance has filled."""
        offered, capacity = self.offered_rate, self.capacity
        return bool(self.backlog and offered and capacity and offered >= capacity)


class Activations(msgspec.Struct, frozen=True):
    """The tensors that are alive during one run, estimated from their shapes."""

    live_bytes: tuple[int, ...]
    """In order of execution. Of a large graph, the most in each of some equal stretches."""
    nodes: int
    peak_node: str
    peak_index: int
    largest: tuple[Tensor, ...]
    """Of those alive at the peak, the largest first."""
    tensors: int
    """How many are alive there."""

    @property
    def peak_bytes(self) -> int:
        return max(self.live_bytes, default=0)


class Allocator(msgspec.Struct, frozen=True):
    """What ONNX Runtime's arena says of itself, in a session's first runs."""

    loaded_bytes: int
    """In use before the first node."""
    peak_bytes: int
    """The most in use at once, with workspaces."""
    held_bytes: int


class Memory(msgspec.Struct, frozen=True):
    """What loading and running the model took. Sizes are of the device's memory."""

    weights_bytes: int
    free_bytes: int
    """Once the model had loaded, and before it ran."""
    load_ms: float
    """Building the sessions."""
    first_ms: float
    """The first run of each phase, which may compile or search for algorithms."""
    grown_bytes: int | None = None
    """What running has added to the loaded model."""
    allocator: Allocator | None = None
    outputs: tuple[str, ...] = ()
    """The names of the model's outputs, which live to the end of a run."""
    from_graph: dict[str, Activations] = {}
    """By phase, from the model's own graph, where the nodes as executed are not known."""


class Program(msgspec.Struct, frozen=True):
    """How the user's own program has used a model, in all of its processes since it started."""

    calls: int
    processes: int
    """Those that have called it."""
    share_in_run: float | None = None
    """The share of those processes' time in which they had a call of it under way."""
    inferences: int = 0
    call_ms: float = 0.0
    """Of all calls together, as `build_ms` is of all sessions."""
    first_ms: float | None = None
    sessions: int = 0
    replaced_sessions: int = 0
    """Those beyond the most that each process has had at once."""
    build_ms: float = 0.0
    shapes: int = 0
    switches: int = 0
    """Calls that followed one of another shape."""
    switching_ms: float = 0.0
    """What those, and the first calls of each shape, took beyond a steady call."""
    traced_share: float = 0.0
    """The share of the calls whose shapes are in the profile."""
    wanted_provider: str | None = None
    """The label of a provider that the program could expect, and did not get."""
    why_not: str = ""
    gpu_idle_share: float | None = None
    """The share of the time in which no model of the program had a call on a GPU."""
    cores: float | None = None
    """With that, the CPU time of the busiest process over the wall time."""

    def tallies(self) -> list[str]:
        """Its counts in words, the calls first."""
        return [
            counted(self.calls, "call"),
            counted(self.processes, "process", "processes"),
            counted(self.sessions, "session"),
            *([counted(self.shapes, "shape")] if self.shapes else []),
        ]


class Finding(msgspec.Struct, frozen=True):
    """Something that costs time or trust, with the measurement that shows it."""

    kind: str
    headline: str
    evidence: str
    advice: str
    trial: str = ""
    """The flags that try the advice when they are added to the run. Empty if none do."""
    at_stake_ms: float | None = None
    """The most that a cure could save of `Frame.round_ms`. None where the figures are in doubt."""


class Failure(msgspec.Struct, frozen=True):
    """Why a run cannot go on."""

    message: str
    exit_status: int
    log_lines: int = 0
    """How many of the log's last lines must stand in for a cause that the message cannot give."""

    def as_error(self, log: Sequence[str]) -> OnnxtopError:
        """The error to raise in this process, for one that arose in the runner."""
        message = self.message
        if self.log_lines and log:
            message = "\n  ".join([f"{message}; it last wrote:", *log[-self.log_lines :]])
        return InputError(message) if self.exit_status == EXIT_BAD_INPUT else RunError(message)


class Status(msgspec.Struct, frozen=True):
    """How the run is going."""

    state: State = "starting"
    stage: str = msgspec.field(default="", name="phase")
    """The text of its `Stage`, such as `compiling`. Empty while it is measuring."""
    stage_s: float = msgspec.field(default=0.0, name="phase_s")
    """Time in that stage. While it is measuring, the time since a run last finished."""
    elapsed_s: float = 0.0
    """Since measuring began or was reset."""
    failure: Failure | None = None
    """Why the state is `failed` or `stalled`."""
    log: tuple[str, ...] = ()
    """The last lines that the runner wrote."""
    stage_percent: int | None = None
    """How much of the stage is done, where that is known."""


class Frame(msgspec.Struct, frozen=True):
    """All that is known about a run at one moment."""

    taken_at: float | None = None
    """Seconds since the epoch."""
    status: Status = Status()
    settings: RunSettings | None = None
    setup: Setup | None = None
    batch: int | None = None
    """The batch that ran."""
    timing: Timing | None = None
    rate_history: tuple[float, ...] = ()
    """One value a second, or a run where runs are slower. Oldest first."""
    latency_history_ms: tuple[float, ...] = ()
    profile: Profile | None = None
    tracing: Tracing = Tracing()
    sensors: Sensors | None = None
    ceilings: Ceilings | None = None
    findings: tuple[Finding, ...] = ()
    placement: Placement | None = None
    phases: tuple[Phase, ...] = ()
    """The kinds of step, if there are several.

    A generation's are in order of execution, and the rest of the frame describes the last. A mix's
    are in order of size, and the rest of the frame describes all requests together.
    """
    generation: Generation | None = None
    load: Load | None = None
    memory: Memory | None = None
    program: Program | None = None

    def of_phase(self, name: str) -> Self:
        """The frame as if it ended with that phase, or of a mix ran it alone, if it has one."""
        names = [phase.name for phase in self.phases]
        if name not in names or not self.setup:
            return self
        *_, last = phases = self.phases[: names.index(name) + 1]
        setup = msgspec.structs.replace(self.setup, inputs=last.inputs)
        load = self.load if last.timing == self.timing else None  # it is of the frame's own runs
        return msgspec.structs.replace(
            self,
            setup=setup,
            batch=last.batch or self.batch,
            timing=last.timing,
            profile=last.profile,
            phases=() if self.is_mix else phases,
            load=load,
        )

    @property
    def is_mix(self) -> bool:
        """Whether its phases are shapes that take turns."""
        return any(phase.share is not None for phase in self.phases)

    @property
    def counted_load(self) -> Load | None:
        """The load, if the rate is counted and the times are what callers waited."""
        return self.load if self.load and self.load.is_counted else None

    @property
    def run_ms(self) -> float | None:
        """The time to set a profile against: that of a run, without any wait for its turn."""
        if self.load and self.load.running_ms:
            return self.load.running_ms
        return self.timing.total_ms if self.timing else None

    @property
    def is_decoding(self) -> bool:
        """Whether its times and kernels are those of a generation's decode step."""
        return bool(self.phases) and self.phases[-1].name == "decode"

    @property
    def traced_depths(self) -> str | None:
        """For a decode step, which depths its kernel times are of."""
        if not (self.profile and self.is_decoding):
            return None
        return "mean over depths" if self.profile.clock == "device" else "at the middle depth"

    @property
    def budget(self) -> tuple[float, float] | None:
        """The latency budget in ms, and the share of the runs within it, once both are known."""
        budget_ms = self.settings.latency_budget if self.settings else None
        share = self.load.within_budget if self.load else None
        return None if budget_ms is None or share is None else (budget_ms, share)

    @property
    def round_ms(self) -> float | None:
        """The time of what repeats: a whole generation, or else a run."""
        if (generation := self.generation) and generation.ttft_ms:
            return generation.ttft_ms + (generation.new_tokens - 1) * (generation.tpot_ms or 0)
        return self.run_ms

    @property
    def unit(self) -> str:
        """What the rate counts, and the energy is for."""
        return "token" if self.generation else "inference"

    @property
    def hides_nodes(self) -> bool:
        """Whether the provider compiled the graph, and no saved program tells to what."""
        is_read = self.profile is not None and self.profile.is_compiled
        return self.setup is not None and self.setup.fused and not is_read
