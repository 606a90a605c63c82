"""The flags that findings may advise: those that this run would accept, and does not have yet.

No other module of the findings spells a flag.
"""

import math
from typing import Any, NamedTuple

from onnxtop.profiler.analysis.findings.patterns import computes_shapes
from onnxtop.profiler.backends.registry import PROVIDER_GROUPS, provider_named
from onnxtop.profiler.backends.sharing import sessions_for
from onnxtop.profiler.errors import InputError
from onnxtop.profiler.frame import Frame, Profile, Setup
from onnxtop.profiler.options import Trait
from onnxtop.profiler.settings import RunSettings, options_with

_BATCH_FACTOR = 8
_PROVIDER_FEATURES = frozenset(options_with(Trait.PROVIDER_FEATURE))
# The host waits for what these compute before it goes on, and a replay has no host in it.
_NOT_CAPTURABLE = frozenset((
    "Compress", "If", "Loop", "MemcpyToHost", "NonMaxSuppression", "NonZero", "Scan", "Unique",
))  # fmt: skip


class Advice(NamedTuple):
    """The two fields of a finding that follow its evidence."""

    text: str
    trial: str = ""


def first_offer(offers: dict[str, str | None], otherwise: str) -> Advice:
    """The first wording whose flags are on offer, with them in the place of its `{}`."""
    offered = (Advice(text.format(flags), flags) for text, flags in offers.items() if flags)
    return next(offered, Advice(otherwise))


class Flags:
    """Each method gives the flags for one change to a run, or None if they are not on offer."""

    def __init__(self, frame: Frame, setup: Setup) -> None:
        self._frame, self._setup = frame, setup
        self._settings = frame.settings or RunSettings(model=setup.model_path)
        self._provider = provider_named(setup.provider)

    def larger_batch(self) -> str | None:
        batch = _BATCH_FACTOR * (self._frame.batch or 1)
        return self._offer(batch=batch) if self._setup.batch_is_free else None

    def real_inputs(self) -> str | None:
        is_generated = not (self._settings.inputs or self._settings.load_args)
        return self._offer(inputs="FILE.npz") if is_generated and self._setup.inputs else None

    def fp16(self) -> str | None:
        converts = self._provider.converts_precision or not self._setup.model_path.endswith(".ort")
        return self._offer(fp16=True) if converts and self._setup.device.is_gpu else None

    def fixed_shapes(self, profile: Profile) -> str | None:
        """On offer where it would fold away arithmetic on shapes that the host does."""
        on_host = (each for each in profile.instructions if each.on_cpu or profile.clock == "host")
        folds = any(map(computes_shapes, on_host))
        generation = self._frame.generation
        can_be_fixed = generation.cache_is_shared if generation else self._setup.dims
        if not (folds and can_be_fixed):
            return None
        if self._settings.optimization == "none":  # under which nothing is folded
            return self._offer(fixed_shapes=True, optimization="all")
        return self._offer(fixed_shapes=True)

    def graph_capture(self, profile: Profile) -> str | None:
        operators = {each.group for each in profile.instructions}
        repeats = self._repeats(profile) and self._keeps_inputs(operators)
        if operators & _NOT_CAPTURABLE or not repeats:
            return None
        capture = self._switch_on(self._provider.remedies.graph_capture)
        if capture and (fixed_shapes := self.fixed_shapes(profile)):
            return f"{fixed_shapes} {capture}"
        return None if "MemcpyFromHost" in operators else capture

    def channels_last(self) -> str | None:
        return self._switch_on(self._provider.remedies.channels_last)

    def all_optimisations(self) -> str | None:
        is_held_back = self._settings.optimization in ("none", "basic")
        return self._offer(optimization="all") if is_held_back else None

    def fused_bias(self) -> str | None:
        """With channels last, or changes of layout would cost more than it saves."""
        remedies = self._provider.remedies
        return self._switch_on(remedies.fused_bias, remedies.channels_last)

    def fusing_provider(self) -> str | None:
        # `auto` has passed over it already, and one provider's options mean nothing to another.
        if self._settings.provider in PROVIDER_GROUPS or self._settings.provider_options:
            return None
        other = self._provider.remedies.fusing_provider
        return self._offer(provider=other) if other else None

    def other_gpu(self) -> str | None:
        others = [each for each in self._setup.visible_devices if each != self._setup.device]
        return f"--device {others[0].ordinal}" if others else None

    def fewer_threads(self, cores: float) -> str | None:
        threads = max(1, round(cores))
        is_fewer = threads < (self._settings.threads or math.inf)
        return self._offer(threads=threads) if is_fewer else None

    def request_rate(self, rate: float) -> str | None:
        return self._offer(request_rate=float(f"{rate:.2g}"))

    def no_tracer(self) -> str | None:
        return self._offer(tracer="none")

    def longer_run(self, least_s: int) -> str:
        """The command that measures for that long, or else for twice as long as this run has."""
        timing = self._frame.timing
        measured_s = (timing.runs or 0) * timing.total_ms / 1000 if timing else 0
        if self._frame.counted_load:  # whose runs overlap, or leave gaps
            measured_s = self._frame.status.elapsed_s
        return f"perf --duration {max(least_s, 10 * math.ceil(measured_s / 5))}"

    def _repeats(self, profile: Profile) -> bool:
        """Whether every run can be the same. A decode step is padded to that end, if need be."""
        frame = self._frame
        if not frame.generation:
            return not profile.varies
        has_encoder = any(phase.name == "encode" for phase in frame.phases)
        return frame.is_decoding and frame.generation.cache_is_shared and not has_encoder

    def _keeps_inputs(self, operators: set[str]) -> bool:
        """Whether the inputs stay on the device from run to run, as only numeric tensors can."""
        has_strings = any(each.dtype == "string" for each in self._setup.inputs)
        has_sequences = any("Sequence" in operator for operator in operators)
        return not (self._settings.offload_copy or has_strings or has_sequences)

    def _switch_on(self, option: str | None, companion: str | None = None) -> str | None:
        given = self._settings.provider_options
        named = filter(None, (option, companion))
        off = [each for each in named if given.get(each, "").lower() not in ("1", "true")]
        return self._offer(provider_options=dict.fromkeys(off, "1")) if option in off else None

    def _offer(self, **fields: Any) -> str | None:
        if not fields.keys() & _PROVIDER_FEATURES <= self._provider.features:
            return None
        try:
            changed = self._settings.changed(**fields)
            sessions_for(self._provider(changed), changed)
        except InputError:
            return None
        return None if changed == self._settings else " ".join(changed.flags(*fields))
