"""The tokens of a generation, and the figures that its phases add up to."""

import statistics
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from onnxtop.profiler.frame import Generation, Phase
from onnxtop.profiler.protocol.messages import Generated, Runs

_MOST_POINTS = 64
_STEPS_IN_A_POINT = 64


class TokenLog:
    """What is known of a generation that repeats, in bounded memory."""

    def __init__(self, outline: Generation, batch: int) -> None:
        self._known, self._batch = outline, batch
        self._stride = -(-outline.new_tokens // _MOST_POINTS)
        self._first_depth: int | None = None
        self._steps_ms: defaultdict[int, deque[float]] = defaultdict(
            lambda: deque(maxlen=max(_STEPS_IN_A_POINT, min(self._stride, 1024)))
        )

    def add_tokens(self, message: Generated) -> None:
        self._known = replace(self._known, streamed=message.streamed)
        if message.token_ids is not None:
            self._known = replace(self._known, token_ids=message.token_ids, text=message.text)

    def add_steps(self, runs: Runs) -> None:
        depths = np.frombuffer(runs.depths, np.int64)
        if not depths.size:
            return
        self._first_depth = first = self._first_depth or int(depths.min())
        points = first + (depths - first) // self._stride * self._stride
        durations_ms = np.frombuffer(runs.durations_ns, np.int64) / 1e6
        for point, step_ms in zip(points.tolist(), durations_ms.tolist(), strict=True):
            self._steps_ms[point].append(step_ms)

    def forget_steps(self) -> None:
        self._steps_ms.clear()

    def generation(self, phases: Sequence[Phase]) -> Generation:
        known = self._known
        by_depth = sorted((at, statistics.median(ms)) for at, ms in self._steps_ms.items())
        opening, decode = self._split(phases)
        times_ms = [phase.timing.total_ms for phase in opening if phase.timing]
        ttft_ms = sum(times_ms) if len(times_ms) == len(opening) else None
        step = decode.timing if decode else None
        return replace(
            known,
            ttft_ms=ttft_ms,
            tpot_ms=step.total_ms if step else None,
            tokens_per_s=step.rate if step else None,
            prefill_tokens_per_s=ttft_ms and self._batch * known.prompt_tokens * 1000 / ttft_ms,
            ms_by_depth=tuple(by_depth),
        )

    def seconds_per_token(self, phases: Sequence[Phase]) -> float | None:
        """A token's share of a whole generation, prefill included, which is what power covers."""
        _, decode = self._split(phases)
        total_ms, new = 0.0, self._known.new_tokens
        for phase in phases:
            if not (phase.timing and phase.timing.mean_ms):
                return None
            total_ms += phase.timing.mean_ms * (new - 1 if phase is decode else 1)
        return total_ms / 1000 / (new * self._batch)

    def _split(self, phases: Sequence[Phase]) -> tuple[Sequence[Phase], Phase | None]:
        """The phases that lead to the first token, and the one that makes the others."""
        return (phases[:-1], phases[-1]) if self._known.new_tokens > 1 else (phases, None)
