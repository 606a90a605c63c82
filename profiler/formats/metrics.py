"""The newest entries as Prometheus metrics, served over HTTP for `--metrics`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.registry import Collector

from onnxtop.profiler.errors import InputError
from onnxtop.profiler.formats.entries import PHASE_FIGURES, RUN_FIGURES, Entry, Figure, Figures
from onnxtop.profiler.text import printable

_PREFIX = "onnxtop_"
_LONGEST_LABEL = 200
_OF_ENTRY = {
    "running": Figure("running", "1 while the model runs, 0 while it starts, stalls or has ended"),
    "info": Figure("run_info", "What runs, and where"),
}

_Labelled = tuple[Mapping[str, str], Figures]


class MetricsServer(Collector):
    """Answers scrapes from threads of its own, and never asks anything of the run."""

    def __init__(self, host: str, port: int) -> None:
        """Start to listen. Raises `InputError` if that cannot be."""
        self._entries: Sequence[Entry] = ()
        registry = CollectorRegistry()
        registry.register(self)
        try:
            self._server, _ = start_http_server(port, host, registry)
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "that is not a host's name"
            raise InputError(f"cannot serve metrics on port {port} of {host}: {cause}") from None
        # A client that resets its connection, as health probes do, would print a traceback.
        self._server.handle_error = lambda *_: None  # type: ignore[method-assign]

    def add(self, moment: float, entries: Sequence[Entry]) -> None:
        self._entries = entries

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[Metric]:
        of_runs: list[_Labelled] = []
        of_phases: list[_Labelled] = []
        for entry in self._entries:
            source = {"source": entry.source}
            of_runs.append((source, {**entry.figures, "running": entry.state == "running"}))
            if entry.facts:
                of_runs.append((source | dict(entry.facts), {"info": 1}))
            phases = {**entry.past_phases, **entry.phases}
            of_phases += ((source | {"phase": name}, own) for name, own in phases.items())
        yield from _families(RUN_FIGURES | _OF_ENTRY, of_runs)
        yield from _families(PHASE_FIGURES, of_phases)


def _families(known: Mapping[str, Figure], samples: Iterable[_Labelled]) -> Iterable[Metric]:
    """A family for each figure that has a value, so that n/a is absent and never 0."""
    families: dict[str, Metric] = {}
    for names, figures in samples:
        labels = {key: printable(name)[-_LONGEST_LABEL:] for key, name in names.items() if name}
        for column, value in figures.items():
            figure = known[column]
            name = _PREFIX + figure.metric
            if column not in families:
                kind = "counter" if name.endswith("_total") else "gauge"
                families[column] = Metric(name.removesuffix("_total"), figure.meaning, kind)
            families[column].add_sample(name, labels, value * figure.to_base_unit)
    return families.values()
