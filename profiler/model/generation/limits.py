"""What limits the length of a generation: the model's positions, and the memory."""

from collections.abc import Iterator

from onnxtop.profiler.model.generation.cache import Kind
from onnxtop.profiler.model.generation.export import DECODE, ENCODE, PREFILL
from onnxtop.profiler.model.generation.lengths import Lengths, Limit
from onnxtop.profiler.model.generation.sizing import SizedExport, SizedGraph
from onnxtop.profiler.model.generation.wiring import MASK, POSITIONS
from onnxtop.profiler.model.graph.protos import type_name
from onnxtop.profiler.model.inputs.positions import counted_lookups
from onnxtop.profiler.model.source.configs import CONFIG, GENAI_CONFIG, Configs
from onnxtop.profiler.units import byte_size, size

ROTARY_TABLE_SLOTS = {"GroupQueryAttention": (7, 8), "RotaryEmbedding": (2,)}

_KEEP_IN_RANGE = ("Clip", "Log", "Min", "Mod")
_STATED_POSITIONS = {
    GENAI_CONFIG: "model.context_length",
    CONFIG: "max_position_embeddings max_target_positions text_config.max_position_embeddings",
}


def position_limits(sized: SizedExport) -> Iterator[Limit]:
    configs = sized.export.configs
    fixed = (each.fixed_length for each in sized.carried.values())
    if most := _least(*_bounds(sized.graphs[DECODE], configs), *fixed):
        yield Limit(lambda lengths: sized.sequence(lengths) <= most, f"its {most:,} positions")
    if sized.export.reader == ENCODE and (read := _least(*_bounds(sized.graphs[ENCODE], configs))):
        yield Limit(lambda lengths: lengths.prompt <= read, f"its encoder's {read:,} positions")


def memory_limit(sized: SizedExport, weight_bytes: int, free_bytes: int) -> Limit:
    """Counts the weights, the cache and the prompt's logits, and foresees no other activation."""
    copies = 2 if sized.has(Kind.GROWING) else 1
    logit_bytes = sized.batch * _logit_bytes(sized.graphs[PREFILL])

    def allows(lengths: Lengths) -> bool:
        tokens = sized.sequence(lengths)
        cache = copies * sized.cache_bytes(lengths, tokens)
        return weight_bytes + cache + (tokens - lengths.new) * logit_bytes <= free_bytes

    return Limit(allows, f"the {size(free_bytes)} of free memory, at a batch of {sized.batch:,}")


def _least(*sizes: object) -> int | None:
    return min((size for size in sizes if type(size) is int and size > 0), default=None)


def _bounds(graph: SizedGraph, configs: Configs) -> Iterator[object]:
    """Each size that a graph's sequence may not exceed, as stated or as its tables show."""
    for file, keys in _STATED_POSITIONS.items():
        yield from (configs.get(file, key) for key in keys.split())
    model, facts = graph.wiring.model, graph.facts
    yield graph.wiring.fixed_length(MASK)
    yield from (graph.table_rows(graph.wiring.input_for(each)) for each in POSITIONS)
    for step in model.flat_graph.steps:
        tables = (facts[step.input(slot)].dims for slot in ROTARY_TABLE_SLOTS.get(step.op, ()))
        yield from (table[0] for table in tables if table and len(table) == 2)
    if not configs.get(CONFIG, "relative_attention_num_buckets"):  # T5 states it, and has no limit
        yield configs.get(CONFIG, "n_positions")
    for lookup in counted_lookups(model):
        earlier = map(model.flat_graph.producer.get, model.flat_graph.sources(lookup.step))
        if not any(step and step.op in _KEEP_IN_RANGE for step in earlier):
            yield facts[lookup.table].dim(lookup.axis)


def _logit_bytes(graph: SizedGraph) -> int:
    """What prefill makes for each position of a sequence."""
    if not graph.wiring.gives_all_logits:
        return 0
    logits = graph.wiring.logits_type
    return byte_size(type_name(logits.elem_type), (logits.shape.dim[-1].dim_value,))
