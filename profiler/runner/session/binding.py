"""A session with its inputs and outputs in place, ready to run again and again."""

import ctypes
import functools
import time
from array import array
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from onnx import numpy_helper

from onnxtop.profiler.backends.provider import Provider
from onnxtop.profiler.errors import RunError
from onnxtop.profiler.ort.runtime import OrtObject, load_runtime

_TYPES_NUMPY_LACKS = ("bfloat16", "float8", "float4", "int4", "int2")

Places = Mapping[str, OrtObject | None]
"""The outputs to ask for, each with the value that it is written into, or None for a new one."""


def can_bind(values: Mapping[str, Any]) -> bool:
    """Whether these values can stay on a device.

    ONNX Runtime keeps only numeric tensors there: not strings, sequences or maps.
    """
    return not any(
        isinstance(value, list | dict | None)
        or (isinstance(value, np.ndarray) and value.dtype.kind in "OSU")
        for value in values.values()
    )


class BoundSession:
    """A session with its feed.

    It calls `run` with no work of its own in between, so that a time is the model's alone.
    """

    def __init__(
        self,
        session: OrtObject,
        values: Mapping[str, Any],
        provider: Provider,
        on_device: bool,
        places: Places | None = None,
    ) -> None:
        self.session = session
        self._provider = provider
        self._output_names = [output.name for output in session.get_outputs()]
        self._binding: OrtObject = None
        self._can_release = False
        # A sequence that is reused is added to.
        self._outputs_vary = any(not out.type.startswith("tensor") for out in session.get_outputs())
        self._opaque: set[str] = set()
        self.run: Callable[..., Any]
        """One inference, finished when it returns. Takes `RunOptions`."""

        values = self._wanted(values)
        if on_device and can_bind(values):
            self._bind(values, places or dict.fromkeys(self._output_names))
            return
        self._opaque = {out.name for out in session.get_outputs() if _numpy_lacks_output(out)}
        as_values = bool(self._opaque)
        if as_values and not can_bind(values):
            raise RunError(
                f"ONNX Runtime's Python API cannot return {min(self._opaque)!r}, whose type NumPy "
                "lacks, from a model with a string, sequence or map input: cast it to float32"
            )
        self._feed: dict[str, Any] = {}
        self.rebind(values, None)
        run = session.run_with_ort_values if as_values else session.run
        self.run = functools.partial(run, self._output_names, self._feed)

    def place(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """Another feed, put where this one is, so that `rebind` is quick."""
        values = self._wanted(values)
        if not self._binding:
            return values
        return {name: placed(value, self._provider) for name, value in values.items()}

    def with_own_outputs(self, values: Mapping[str, Any]) -> "BoundSession":
        """The same session, for another thread."""
        return BoundSession(self.session, values, self._provider, on_device=bool(self._binding))

    def release_outputs(self) -> None:
        """Let the next run allocate its outputs anew, so that they may have other shapes."""
        if self._can_release:
            for name in self._unplaced:
                self._provider.bind_output(self._binding, name)

    def rebind(self, values: Mapping[str, Any], places: Places | None) -> None:
        """Have the next run take these inputs and, with `places`, give those outputs."""
        if not self._binding:
            for name, value in values.items():
                is_opaque = self._opaque or _numpy_lacks(value)
                self._feed[name] = host_value(value) if is_opaque else value
            return
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                self._binding.bind_cpu_input(name, value)
            # Binding copies a value of the host's, which may have been written to since.
            elif value.device_name() == "cpu" or self._inputs.get(name) is not value:
                self._binding.bind_ortvalue_input(name, value)
            self._inputs[name] = value
        if places is not None and places != self._places:
            self._bind_outputs(places)
        else:
            self.release_outputs()

    def allocated(self) -> dict[str, OrtObject]:
        """The outputs of the last run that were given no place, where they are."""
        if not self._unplaced:
            return {}
        # By index. Up to ONNX Runtime 1.27 at least, `get_outputs` gives references into the
        # binding, which change or dangle when it is bound anew.
        results, value = self._binding.get_outputs_as_ortvaluevector(), load_runtime().OrtValue
        places = enumerate(self._places.items())
        return {name: value(results[index]) for index, (name, place) in places if place is None}

    def time_runs(self, seconds: float, limit: int | None = None) -> "array[int]":
        """The nanoseconds of each run, until `seconds` have passed or `limit` runs are done."""
        try:
            return self._time_runs(seconds, limit)
        except Exception:
            if not self._stop_reusing_outputs():
                raise
        return self._time_runs(seconds, limit)

    def run_again(self) -> None:
        """One more inference on the same feed, as `time_runs` would take it."""
        if self._outputs_vary:
            self.release_outputs()
        try:
            self.run()
        except Exception:
            if not self._stop_reusing_outputs():
                raise
            self.run_again()

    def outputs(self) -> dict[str, Any]:
        """Run for the results, on the host. One of a type that numpy lacks is an `OrtValue`."""
        self.release_outputs()
        results = self.run() or self._binding.copy_outputs_to_cpu()
        outputs = dict(zip(self._output_names, results, strict=True))
        # Python cannot look into an `OrtValue` that holds a sequence or a map.
        if self._opaque and (plain := [name for name in outputs if name not in self._opaque]):
            outputs.update(zip(plain, self.session.run(plain, self._feed), strict=True))
        return outputs

    def _wanted(self, values: Mapping[str, Any]) -> dict[str, Any]:
        arguments = self.session.get_inputs() + self.session.get_overridable_initializers()
        wanted = {argument.name for argument in arguments}
        return {name: value for name, value in values.items() if name in wanted}

    def _stop_reusing_outputs(self) -> bool:
        """Whether they were. Like a user's loop we reuse them, until a run finds them unfit."""
        were_reused = self._can_release and not self._outputs_vary
        self._outputs_vary = True
        return were_reused

    def _time_runs(self, seconds: float, limit: int | None) -> "array[int]":
        durations, clock, run = array("q"), time.perf_counter_ns, self.run
        deadline = clock() + int(seconds * 1e9)
        while True:
            if self._outputs_vary:
                self.release_outputs()
            start = clock()
            run()
            end = clock()
            durations.append(end - start)
            if end >= deadline or len(durations) == limit:
                return durations

    def _bind(self, values: Mapping[str, Any], places: Places) -> None:
        self._binding = self.session.io_binding()
        self._inputs = {name: placed(value, self._provider) for name, value in values.items()}
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)
        self._binding.synchronize_inputs()
        self._bind_outputs(places)
        self._can_release = not self._provider.captures_graph()  # a graph keeps its addresses
        self.run = functools.partial(self.session.run_with_iobinding, self._binding)

    def _bind_outputs(self, places: Places) -> None:
        self._places = places
        self._unplaced = [name for name, place in places.items() if place is None]
        self._binding.clear_binding_outputs()
        for name, place in places.items():
            if place is None:
                self._provider.bind_output(self._binding, name)
            else:
                self._binding.bind_ortvalue_output(name, place)


def placed(value: Any, provider: Provider) -> OrtObject:
    """A value where it is to be bound.

    One that is left on the host is copied to the device once, when it is bound.
    """
    if not isinstance(value, np.ndarray):
        return value
    if _numpy_lacks(value) or value.size == 0:
        return host_value(value)
    return provider.to_device(value)


def _numpy_lacks(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.type.__module__ != "numpy"


def _numpy_lacks_output(output: OrtObject) -> bool:
    return any(name in output.type for name in _TYPES_NUMPY_LACKS)


def host_value(value: Any) -> OrtObject:
    values = load_runtime().OrtValue
    if not _numpy_lacks(value):
        return values.ortvalue_from_numpy(value)
    tensor = numpy_helper.from_array(value)  # packs types narrower than a byte
    result = values.ortvalue_from_shape_and_type(list(value.shape), tensor.data_type)
    if data := tensor.raw_data:
        ctypes.memmove(result.data_ptr(), data, len(data))
    return result
