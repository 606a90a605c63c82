"""One generation from start to end: its lengths, and what each of its steps is fed."""

import sys
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.frame import Generation, Input
from onnxtop.profiler.model.generation.cache import Kind
from onnxtop.profiler.model.generation.export import DECODE, ENCODE, PREFILL, Export, read_export
from onnxtop.profiler.model.generation.lengths import Lengths, choose_lengths
from onnxtop.profiler.model.generation.limits import memory_limit, position_limits
from onnxtop.profiler.model.generation.prompt import (
    given_prompt,
    notes_on_start,
    random_prompt,
    start_token,
)
from onnxtop.profiler.model.generation.sizing import SizedExport
from onnxtop.profiler.model.generation.traffic import weights_read
from onnxtop.profiler.model.generation.wiring import CONTROLS, COUNTS, MASK, TOKENS, Cursor
from onnxtop.profiler.model.graph.model_file import Model
from onnxtop.profiler.model.graph.protos import Array
from onnxtop.profiler.model.inputs.making import Inputs, infer_shapes
from onnxtop.profiler.settings import RunSettings

_FLAGS = "--prompt-tokens or --new-tokens"
_SAFE_VOCABULARY = 2  # where the graph does not show its table


class Script:
    """Says what each step is fed, but for the values that earlier steps give."""

    def __init__(
        self, export: Export, settings: RunSettings, free_bytes: int, *, static: bool, halved: bool
    ) -> None:
        """Choose the lengths and the prompt.

        A `static` script pads its mask, so that every decode step has the same shapes. With
        `halved`, the cache is of fp16 where the export's is of fp32.
        """
        prompt = given_prompt(export, settings)
        if prompt and (rows := len(prompt.tokens)) > 1:
            if settings.batch not in (None, rows):
                raise InputError(f"--batch {settings.batch}: there are {rows} prompts")
            settings = settings.changed(batch=rows)
        self.sized = sized = SizedExport(export, settings, halved=halved)
        self._static, self._has_half_weights = static, settings.fp16 or settings.bf16

        reader = sized.graphs[export.reader]
        vocabulary = reader.table_rows(reader.wiring.input_for(TOKENS))
        if prompt:
            prompt.refuse_beyond(vocabulary)
        length = prompt.tokens.shape[1] if prompt else settings.prompt_tokens
        limits = [*position_limits(sized), memory_limit(sized, self._weight_bytes(), free_bytes)]
        self.lengths = choose_lengths(self._prompt_length(length), settings.new_tokens, limits)
        shape = (sized.batch, self.lengths.prompt)
        prompt = prompt or random_prompt(
            export, shape, vocabulary or _SAFE_VOCABULARY, settings.seed
        )
        self.prompt = replace(prompt, tokens=np.broadcast_to(prompt.tokens, shape).copy())
        self.phases = [phase for phase in export.graphs if phase != DECODE or self.lengths.new > 1]

    @property
    def files(self) -> list[Path]:
        data = [file for graph in self.sized.graphs.values() for file in graph.inputs.files]
        return [*self.sized.export.files, *data, *self.prompt.files]

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know. How a decoder's one step was sized is no matter."""
        export, encoder = self.sized.export, self.sized.graphs.get(ENCODE)
        of_encoder = encoder.inputs.notes if encoder and export.reader != ENCODE else ()
        return (*export.configs.notes, *notes_on_start(export), *of_encoder)

    @cached_property
    def opening(self) -> Array:
        """The tokens that the decoder begins with."""
        if self.sized.export.reader == PREFILL:
            return self.prompt.tokens
        return np.full((self.sized.batch, 1), start_token(self.sized.export))

    def cursor(self, phase: str, tokens: Array | None = None, depth: int = 0) -> Cursor:
        """Where a step stands. Without `tokens`, it is the first of its phase."""
        if tokens is None:
            tokens = self.prompt.tokens if phase == ENCODE else self.opening
            if phase == DECODE:
                tokens, depth = tokens[:, -1:], tokens.shape[1]
        width = self._mask_widths[phase] or depth + tokens.shape[1]
        return Cursor(tokens, depth, width, self.sized.encoded(self.lengths))

    def controls(self, phase: str, at: Cursor) -> dict[str, Array]:
        """The values of the inputs that follow from where a step stands."""
        graph, values = self.sized.graphs[phase], {}
        for name, control in graph.wiring.controls.items():
            like, value = graph.inputs.values[name], CONTROLS[control](at)
            values[name] = (
                np.full_like(like, value)
                if control in COUNTS
                else np.ascontiguousarray(value, like.dtype)
            )
        return values

    def blank(self, key: str, depth: int) -> Array:
        """Zeros in place of a carried tensor, in a sequence that has reached `depth`."""
        carried, tokens = self.sized.carried[key], depth
        if carried.kind is Kind.SHARED:
            tokens = self._capacity
        elif carried.kind is Kind.KEPT:
            is_to_come = not depth and key in self.sized.graphs[PREFILL].wiring.gives.values()
            tokens = 0 if is_to_come else self.sized.encoded(self.lengths)
        return np.zeros(carried.holding(tokens), carried.dtype)

    def first_inputs(self, phase: str, tokens: Array | None = None) -> Inputs:
        """The inputs of a phase's first step, with zeros for what earlier steps give."""
        graph, at = self.sized.graphs[phase], self.cursor(phase, tokens)
        wiring, values = graph.wiring, graph.inputs.values | self.controls(phase, at)
        fills = {spec.name: spec.fill for spec in graph.inputs.specs}
        fills |= dict.fromkeys(wiring.controls, "follows from the tokens")
        if ids := wiring.input_for(TOKENS):
            is_prompt = phase == self.sized.export.reader
            fills[ids] = self.prompt.source if is_prompt else "the last token"
        for name, key in wiring.takes.items():
            values[name] = self.blank(key, at.depth)
            fills[name] = self.sized.carried[key].kind.value
        specs = tuple(Input(n, v.dtype.name, v.shape, fills[n]) for n, v in values.items())
        declared = {n: info.type.tensor_type.shape.dim for n, info in wiring.model.inputs.items()}
        sizes = (pair for s in specs for pair in zip(declared[s.name], s.shape, strict=False))
        dims = {dim.dim_param: size for dim, size in sizes if dim.dim_param}
        return replace(graph.inputs, values=values, specs=specs, dims=dims, sizing_flags=_FLAGS)

    def outline(self, peak_gigabytes_per_s: float | None) -> Generation:
        """The generation, with nothing yet measured."""
        sized, halfway = self.sized, Lengths(self.lengths.prompt, self.lengths.new // 2)
        model = sized.graphs[DECODE].wiring.model
        facts = infer_shapes(model, self.first_inputs(DECODE))
        weights = weights_read(model, facts, sized.batch, halved=self._has_half_weights)
        return Generation(
            *self.lengths,
            cache_bytes=sized.cache_bytes(self.lengths, self._capacity),
            cache_is_shared=sized.has(Kind.SHARED) and not sized.has(Kind.GROWING),
            step_bytes=weights + sized.cache_bytes(halfway, sized.sequence(halfway)),
            peak_gigabytes_per_s=peak_gigabytes_per_s,
        )

    def _prompt_length(self, asked: int | None) -> int | None:
        reader = self.sized.graphs[self.sized.export.reader].wiring
        fixed = reader.fixed_length(TOKENS)
        if fixed and (asked or 0) != fixed and (asked or fixed == 1):
            raise InputError(
                f"{reader.model.path.name} takes exactly {fixed} of a prompt's tokens at a time: "
                f"give --prompt-tokens {fixed}, or put the export's graph for prefill beside it"
            )
        return asked or fixed

    def _weight_bytes(self) -> int:
        models = self.sized.export.models
        stored = sum(file.stat().st_size for model in models for file in model.files)
        return stored // 2 if self._has_half_weights else stored

    @cached_property
    def _capacity(self) -> int:
        """How many tokens a shared cache has room for."""
        fixed = [carried.fixed_length for carried in self.sized.carried.values()]
        fixed.append(self.sized.graphs[DECODE].wiring.fixed_length(MASK))
        return next(filter(None, fixed), self.sized.sequence(self.lengths))

    @cached_property
    def _mask_widths(self) -> dict[str, int | None]:
        """By phase, where that is not just the tokens so far."""
        graphs = self.sized.export.graphs
        widths = {phase: wiring.fixed_length(MASK) for phase, wiring in graphs.items()}
        return widths | ({DECODE: self._capacity} if self._static else {})


def first_steps(model: Model, settings: RunSettings) -> list[tuple[Model, Inputs]]:
    """The graph and the inputs of each phase's first step, on a device of any size."""
    export = read_export(model)
    script = Script(export, settings, sys.maxsize, static=False, halved=False)
    return [(export.graphs[phase].model, script.first_inputs(phase)) for phase in script.phases]
