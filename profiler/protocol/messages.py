"""What the front process and the runner say to each other.

Moments are `time.monotonic()`, which all processes of a machine share.
"""

import msgspec

from onnxtop.profiler.activity import ActivityKind
from onnxtop.profiler.frame import (
    Allocator,
    Ceilings,
    Device,
    Failure,
    Generation,
    Memory,
    Node,
    Phase,
    Placement,
    Setup,
    Switching,
)
from onnxtop.profiler.protocol.evidence import Evidence, EvidenceKind
from onnxtop.profiler.protocol.file_stamps import FileStamps
from onnxtop.profiler.protocol.verdicts import NoReference, Verified, Verify
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.stages import Stage

NO_NODE = -1


class Plan(msgspec.Struct, frozen=True):
    """When a measurement ends: once it has both this many runs and this much time.

    Under generation, a run is a whole generation.
    """

    runs: int = 1
    seconds: float = 0.0


class Pace(msgspec.Struct, frozen=True):
    """How often to trace."""

    budget: float | None = None
    """The share of wall time that bursts may take from the model. The default is the device's."""
    shortest_period_s: float = 1.4
    tolerated_leak_bytes: int = 400 * 10**6
    shortest_life_s: float = 2 * 3600
    """A runner whose tracer leaks is renewed once it is past both of these."""


class Measure(msgspec.Struct, tag=True):
    """A request to time a model."""

    settings: RunSettings
    plan: Plan | None
    """None runs until stopped."""
    pace: Pace = Pace()
    given_up: dict[str, str] = {}
    """Tracers and providers that earlier runners gave up on, with the cause."""
    evidence: EvidenceKind | None = None


class ProbeProviders(msgspec.Struct, tag=True):
    """A request to try every provider."""


class MeasureCeilings(msgspec.Struct, tag=True):
    """A request to measure the device, sent while a `Measure` is under way."""


class ChangeLoad(msgspec.Struct, frozen=True, tag=True):
    """A request to go on under another load, with the sessions that are loaded."""

    concurrency: int | None
    request_rate: float | None

    def applied_to(self, settings: RunSettings) -> RunSettings:
        return settings.changed(**msgspec.structs.asdict(self))


Request = Measure | Verify | ProbeProviders | MeasureCeilings | ChangeLoad


class InStage(msgspec.Struct, tag=True):
    """The runner has begun a stage, or has got further in it."""

    stage: Stage
    percent: int | None = None


class Loaded(msgspec.Struct, tag=True):
    """The provider has started, and the model and its inputs are settled."""

    setup: Setup
    batch: int
    empty_run_ms: float
    file_stamps: FileStamps = FileStamps()
    phases: tuple[Phase, ...] = ()
    """With nothing yet measured, like `generation`. One feed has a single phase, of no name."""
    generation: Generation | None = None


class FirstRun(msgspec.Struct, tag=True):
    """The very first step of a phase has run."""

    phase: str
    duration_ms: float


class Generated(msgspec.Struct, tag=True):
    """How far a generation has come. The rest is None while it repeats the one before."""

    streamed: int
    token_ids: tuple[int, ...] | None = None
    text: str | None = None


class Placed(msgspec.Struct, tag=True):
    """Where the nodes of a GPU run have run."""

    placement: Placement
    flops_by_type: dict[str, float] | None = None
    """What replaces the setup's, since the CPU does not lower the precision of its nodes."""


class Runs(msgspec.Struct, tag=True):
    """The clean runs of one phase in a stretch of time."""

    started: float
    ended: float
    durations_ns: bytes
    """64-bit integers."""
    resident_bytes: int | None = None
    """The runner's resident set, without what tracing has added."""
    phase: str = ""
    depths: bytes = b""
    """For decode steps, the tokens that were cached before each. 64-bit integers."""


class Served(msgspec.Struct, tag=True):
    """The requests that were completed in a stretch of time, as their callers saw them.

    `Runs` have the part of each that was spent running. Other times are sums, as in `Load`.
    """

    started: float
    ended: float
    latencies_ns: bytes
    """64-bit integers."""
    inferences: int
    waiting_ns: int = 0
    sender_ns: int = 0
    backlog: int = 0


class LoadChanged(msgspec.Struct, tag=True):
    """The requests from here on are sent under this load."""

    change: ChangeLoad
    sessions: int


class Weighed(msgspec.Struct, tag=True):
    """What is known of memory after the warm-up."""

    memory: Memory
    loaded_resident_bytes: int | None
    """On the CPU, the resident set of the loaded model, which that of `Runs` is set against."""


class Allocated(msgspec.Struct, tag=True):
    allocator: Allocator


class Switched(msgspec.Struct, tag=True):
    """Each phase of a mix has been timed alone."""

    phases: dict[str, Switching]


class TracerState(msgspec.Struct, tag=True):
    """The tracer in use, or why there is none."""

    name: str | None
    unavailable: str | None = None


class Suspect(msgspec.Struct, tag=True):
    """The tracer or provider to blame, should the runner crash from here on. None clears it."""

    name: str | None
    expected_s: float | None = None
    """Roughly how long its work should take. If that is known, a hang is its fault too."""


class GaveUp(msgspec.Struct, tag=True):
    """The runner's last word on a tracer or provider: the next one needs another process."""

    name: str
    cause: str


class NeedsRenewal(msgspec.Struct, tag=True):
    """The runner's last word when its tracer has leaked: the run should go on in another."""


class TracedNode(msgspec.Struct, frozen=True, gc=False):
    """A node that has been seen to execute."""

    node: Node
    on_cpu: bool = False
    host_ms: float | None = None


class Call(msgspec.Struct, array_like=True, gc=False):
    """One execution of a node. On a GPU it takes no time: its launches do."""

    node: int
    start_ns: int = 0
    duration_ns: int = 0


class Launch(msgspec.Struct, array_like=True, gc=False):
    """One kernel, copy or fill of a traced run."""

    node: int
    name: int
    """Index into `Burst.names`."""
    kind: ActivityKind
    start_ns: int
    duration_ns: int
    grid: tuple[int, int, int] | None = None
    block: tuple[int, int, int] | None = None
    stream: int = 0


class TracedRun(msgspec.Struct):
    """One run of a burst.

    Its calls and launches are timed from `start_ns`, which is on the tracer's clock.
    """

    start_ns: int
    duration_ns: int
    calls: list[Call]
    launches: list[Launch] = []


class Burst(msgspec.Struct, tag=True):
    """A few runs under the tracer."""

    runs: list[TracedRun]
    names: list[str] = []
    nodes: list[TracedNode] | None = None
    """What `Call.node` and `Launch.node` index. None when it has not changed."""
    shapes_vary: bool = False
    completed_runs: int = 0
    """The traced runs, and the untimed ones around them."""
    provisional: bool = False
    """From before the warm-up: shown only until another comes."""
    ended: float = 0.0
    cost: float | None = None
    lost_runs: int = 0
    """Runs that are left out, since the tracer lost some of their records."""
    retracts: bool = False
    """The runs of earlier bursts have turned out to be incomplete too."""
    phase: str = ""
    overlaps: bool = False
    """Its runs were started together, and share one start and length."""


class CeilingsMeasured(msgspec.Struct, tag=True):
    ceilings: Ceilings


class ProviderProbe(msgspec.Struct, frozen=True):
    """What came of trying one provider."""

    name: str
    label: str
    installed: bool
    devices: tuple[Device, ...] = ()
    problem: str | None = None


class Probe(msgspec.Struct, frozen=True, tag=True):
    """The answer to `ProbeProviders`."""

    runtime_version: str
    providers: tuple[ProviderProbe, ...]


class Notice(msgspec.Struct, tag=True):
    """Something that the user should know, found after loading."""

    text: str


class Failed(msgspec.Struct, tag=True):
    failure: Failure


class Finished(msgspec.Struct, tag=True):
    pass


Message = (
    InStage
    | Loaded
    | Placed
    | FirstRun
    | Generated
    | Runs
    | Served
    | LoadChanged
    | Switched
    | Weighed
    | Allocated
    | TracerState
    | Suspect
    | GaveUp
    | NeedsRenewal
    | Burst
    | Evidence
    | CeilingsMeasured
    | Verified
    | NoReference
    | Probe
    | Notice
    | Failed
    | Finished
)
