"""Which types the work is really done in, as against what the file name or a flag promises."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

import msgspec

from onnxtop.profiler import units
from onnxtop.profiler.frame import Frame, Instruction, Setup

UNTYPED = "other"
"""The name for the share of time in copies, and in nodes whose arithmetic has no known type."""
HEAVY_OPERATOR = re.compile("Conv|MatMul|Gemm|Attention|Einsum|LSTM|GRU|RNN")

_PROMISES = {  # the compute type and its bits
    "fp16": ("f16", 16),
    "f16": ("f16", 16),
    "float16": ("f16", 16),
    "bf16": ("bf16", 16),
    "bfloat16": ("bf16", 16),
    "int8": ("i8", 8),
    "uint8": ("i8", 8),
    "i8": ("i8", 8),
    "fp8": ("fp8", 8),
}
_PROMISE_IN_NAME = re.compile(rf"(?<![a-z])q?({'|'.join(_PROMISES)})(?!\d)")
_CAMEL_HUMP = re.compile("(?<=[a-z])(?=[A-Z])")
# A quantized model often keeps a few layers wide on purpose. Below half, the label misleads.
_PROMISE_KEPT_FROM = 0.5


class PrecisionAudit(msgspec.Struct, frozen=True):
    """How a run's time and FLOPs divide among compute types.

    The largest share comes first, and shares are empty where they are not known.
    """

    time_shares: dict[str, float]
    flop_shares: dict[str, float]
    tf32: bool
    """Whether heavy fp32 operators are present, and run as TF32."""
    warnings: tuple[str, ...]
    promised: tuple[str, ...] = ()
    """The types that the file name or a flag leads one to expect."""


def audit(frame: Frame) -> PrecisionAudit | None:
    """Find the types that a run computes in, and warn if they are not the promised ones.

    None where no type is known, as in someone else's report.
    """
    setup = frame.setup
    if setup is None:
        return None
    instructions = frame.profile.instructions if frame.profile else ()
    time_shares = _shares((_type_of(each), each.time_ms) for each in instructions)
    if frame.hides_nodes:
        time_shares = {}
        flop_shares = heavy_shares = _shares(setup.flops_by_type.items())
    else:
        heavy = list(filter(_is_heavy, instructions))
        flop_shares, heavy_shares = _flop_shares(instructions), _flop_shares(heavy)
        uncounted = [each for each in heavy if not (each.node and each.node.flops)]
        if uncounted and (setup.fused or _time_ms(uncounted) > _time_ms(heavy) / 2):
            # Shares of only some of the FLOPs could point either way, so go by the time.
            flop_shares, heavy_shares = {}, _shares((_type_of(e), e.time_ms) for e in heavy)
    if not flop_shares and not time_shares.keys() - {UNTYPED}:
        return None

    promises = promised_types(setup, frame.settings.precisions if frame.settings else ())
    kept = sum(heavy_shares.get(name, 0) for name in (*promises, UNTYPED))
    warnings = []
    if promises and heavy_shares and kept < _PROMISE_KEPT_FROM:
        warnings.append(
            f"{' and '.join(promises.values())}, but the arithmetic of convolutions and"
            f" matrix products is {describe_shares(heavy_shares)}"
        )
    tf32 = setup.tf32 and "f32" in heavy_shares
    return PrecisionAudit(time_shares, flop_shares, tf32, tuple(warnings), tuple(promises))


def describe_shares(shares: Mapping[str, float]) -> str:
    """Shares in words, such as `97% f16, 3.0% f32`."""
    return ", ".join(f"{units.percent(share)} {name}" for name, share in shares.items())


def promised_types(setup: Setup, flags: Iterable[str]) -> dict[str, str]:
    """Each type that the file name or a flag promises, and which of them promised it.

    Only the narrowest count: with int8 and fp16, the heavy work is to be int8.
    """
    file_name = setup.model_name.rpartition("/")[2]
    words = _PROMISE_IN_NAME.findall(_CAMEL_HUMP.sub("_", file_name).lower())
    said = {word: f"the file name says {word}" for word in words}
    said |= {flag: f"--{flag} was given" for flag in flags}
    fewest_bits = min((_PROMISES[word][1] for word in said), default=0)
    return {
        _PROMISES[word][0]: source
        for word, source in said.items()
        if _PROMISES[word][1] == fewest_bits
    }


def _is_heavy(instruction: Instruction) -> bool:
    if instruction.compiled:
        return instruction.compiled.is_heavy
    return HEAVY_OPERATOR.search(instruction.group) is not None


def _time_ms(instructions: Iterable[Instruction]) -> float:
    return sum(each.time_ms for each in instructions)


def _type_of(instruction: Instruction) -> str:
    return (instruction.node and instruction.node.compute_type) or UNTYPED


def _flop_shares(instructions: Iterable[Instruction]) -> dict[str, float]:
    return _shares(
        (each.node.compute_type, each.node.flops * each.calls)
        for each in instructions
        if each.node and each.node.compute_type and each.node.flops
    )


def _shares(amounts: Iterable[tuple[str, float]]) -> dict[str, float]:
    sums: defaultdict[str, float] = defaultdict(float)
    for name, amount in amounts:
        if amount > 0:
            sums[name] += amount
    total = sum(sums.values())
    return {name: sums[name] / total for name in sorted(sums, key=lambda name: -sums[name])}
