"""What the program's processes and onnxtop say to each other, through a private folder.

A process that is named P there has these files:

    P.calls       a ring of records in shared memory, which outlives any death of the process
    P.1, P.2 ...  its messages, each a JSON list of the type's name and the fields
    P-*           what those name: captured feeds, and ONNX Runtime's profiles

onnxtop writes `ORDERS`, and then sets the first byte of each ring.
"""

from dataclasses import dataclass, field

from onnxtop.profiler.activity import Activity, Window

FOLDER_VARIABLE = "ONNXTOP_CHANNEL"
ORDERS = "orders"
FAILURE = "failure"
"""Why the hook could not even be loaded."""
RING_SUFFIX = ".calls"

CALL_FIELDS = ("began_ns", "took_ns", "subject", "kind", "ordinal", "serial")
"""A record's 64-bit words. `began_ns` is on the monotonic clock. `subject` is the number of a
`Shape`, and `ordinal` counts the calls of its model. `serial` counts the records from 1, and is
written last."""
SLOTS = 1 << 16
RING_BYTES = (1 + SLOTS) * len(CALL_FIELDS) * 8

CLEAN, TRACED, BUILD = range(3)
"""The kinds of record. That of a session's build has the number of the `Model` as its `subject`,
and how many of its sessions then exist as its `ordinal`."""

MOST_SHAPES = 4096
OTHER_SHAPES = "other shapes"
MOST_FEEDS = 32
MOST_FEED_BYTES = 256 << 20
"""The limit on a model's captured feeds together."""


@dataclass(frozen=True)
class Orders:
    tracer: str = "auto"
    samples: bool = False
    """Capture feeds of every model, spread over all of its calls."""
    bursts: dict[str, int] = field(default_factory=dict)
    """By the `key` of a model, how many have been asked for. Likewise `captures`."""
    captures: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Model:
    """A model on one provider, as its first session in the process was set up."""

    number: int
    origin: str
    """Its absolute path, or else a name that is made of a digest of its bytes."""
    runtime_version: str
    label: str = ""
    """Its first provider, without `ExecutionProvider`."""
    wanted: str | None = None
    """The label of a provider that the program could expect, and did not get."""
    why_not: str = ""
    provider_options: dict[str, str] = field(default_factory=dict)
    captures_graph: bool = False
    device: int = 0
    device_name: str | None = None
    pci_address: str | None = None
    threads: int = 0
    optimization: str = "all"
    session_options: dict[str, str] = field(default_factory=dict)
    """As `--session-option` takes them."""
    custom_op_libraries: list[str] = field(default_factory=list)
    batched_input: str | None = None
    """An input whose first axis is the batch."""
    is_genai: bool = False

    @property
    def provider(self) -> str:
        """As `--provider` takes it."""
        return self.label.lower()

    @property
    def key(self) -> str:
        """What is the same in every process that has this model."""
        return f"{self.label} {self.origin}"


@dataclass(frozen=True)
class Shape:
    """A kind of call of a model."""

    number: int
    model: int
    inputs: list[tuple[str, str, tuple[int, ...]]]
    """The name, type and shape of each."""
    name: str = ""
    """Where the inputs do not tell it."""
    is_bound: bool = False
    """Its inputs were put in place before the call, which therefore does not copy them."""


@dataclass(frozen=True)
class Survey:
    """ONNX Runtime is profiling a session."""

    model: int
    file: str
    """The profile, which appears whole when that ends."""
    origin_ns: int
    """When the profile's times start, on the system clock."""


@dataclass(frozen=True)
class Traced:
    """A call that the survey's profile has, or that ran alone under a tracer, or both."""

    shape: int
    thread: int
    span_ns: Window
    """On the system clock, as the profile has it."""
    is_surveyed: bool
    tracer: str = ""
    skew_ns: int = 0
    """The system clock minus the tracer's."""
    activities: list[Activity] = field(default_factory=list)


@dataclass(frozen=True)
class NoTracing:
    """Why a model gets no more kernel times."""

    model: int
    cause: str


@dataclass(frozen=True)
class Feed:
    """A call's inputs have been saved in the folder."""

    model: int
    file: str
    model_file: str | None = None
    """With the first feed of a model that came as bytes: those."""


@dataclass(frozen=True)
class Note:
    """Something that the user should know, of one model or else of the process."""

    model: int | None
    text: str


Message = Model | Shape | Survey | Traced | NoTracing | Feed | Note
