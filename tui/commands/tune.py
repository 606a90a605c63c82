"""`onnxtop tune`: the fastest settings that stay accurate."""

import argparse
import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from onnxtop.profiler import units
from onnxtop.profiler.errors import EXIT_CHECK_FAILED, EXIT_OK
from onnxtop.profiler.formats.flags import add_run_options, run_settings
from onnxtop.profiler.text import printable
from onnxtop.tui.commands.verify import add_tolerance_option
from onnxtop.tui.console.numbers import count, seconds
from onnxtop.tui.console.output import Progress, result
from onnxtop.tui.console.tables import aligned

if TYPE_CHECKING:
    from onnxtop.profiler.workflows.tune.ranking import Trial
    from onnxtop.profiler.workflows.tune.tuner import Tuner

_COLUMNS = ("Settings", "Rate", "Gain", "Spread", "Rounds", "Latency", "Energy", "Memory", "Verify")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--budget", type=seconds, default=120, metavar="S", help="seconds in all (default: 120)")
    add("--allow-lower-precision", action="store_true", help="also try fp16 and the like")
    add("--batches", type=_batches, default=(), metavar="N,N", help="also try these batch sizes")
    add_tolerance_option(parser)
    add("--json", action="store_true", help="print the result as JSON")
    add_run_options(parser)


def run(args: argparse.Namespace) -> int:
    from onnxtop.profiler.workflows.tune.tuner import Tuner

    progress = Progress()
    tuner = Tuner(
        run_settings(args),
        budget_s=args.budget,
        allow_lower_precision=args.allow_lower_precision,
        batches=args.batches,
        tolerance=args.tolerance,
        on_progress=progress.show,
    )
    try:
        with progress:
            tuner.run()
    finally:  # an interrupt or a late failure must not cost what is known
        if tuner.setup:
            for text in tuner.setup.notes:
                progress.note(text)
            result(json.dumps(_object(tuner), indent=2) if args.json else _text(tuner))
    verdict = (tuner.winner or tuner.baseline).verdict
    return EXIT_CHECK_FAILED if verdict and verdict.status == "failed" else EXIT_OK


def _batches(word: str) -> list[int]:
    return [count(size.strip()) for size in word.split(",")]


def _text(tuner: "Tuner") -> str:
    assert tuner.setup
    setup = tuner.setup
    rows: list[tuple[str, ...]] = [
        _COLUMNS,
        *(_row(trial, tuner.baseline) for trial in _by_rate(tuner)),
    ]
    if tuner.baseline.budget_ms:
        shares = ["In budget", *(_share_in_budget(trial) for trial in _by_rate(tuner))]
        rows = [(*row, share) for row, share in zip(rows, shares, strict=True)]
    title = f"{setup.model_name} on {setup.provider_label}, {setup.device.name}"
    lines = [title, "", *aligned(rows), ""]
    lines += [f"Dropped {t.candidate.label}: {_one_line(t)}" for t in tuner.trials if t.dropped]
    if tuner.untried:
        lines.append(f"Not reached: {', '.join(tuner.untried)}")
    lines += _conclusion(tuner)
    return "\n".join(map(printable, lines))


def _by_rate(tuner: "Tuner") -> list["Trial"]:
    return sorted(tuner.ranking, key=lambda trial: -trial.rate)


def _one_line(trial: "Trial") -> str:
    return " ".join(str(trial.dropped).split())


def _row(trial: "Trial", baseline: "Trial") -> tuple[str, ...]:
    def spell(value: float | None, unit: Callable[[float], str]) -> str:
        return units.MISSING if value is None else unit(value)

    figures = trial.typical
    return (
        trial.candidate.label,
        f"{units.rate(figures.rate)}/s",
        f"{trial.rate / baseline.rate:.2f}x",
        spell(trial.spread, units.percent),
        str(len(trial.rounds)),
        units.duration(figures.latency_ms),
        spell(figures.energy_per_inference_j, units.energy),
        spell(figures.memory_bytes, units.size),
        trial.verdict.status if trial.verdict else "not run",
    )


def _share_in_budget(trial: "Trial") -> str:
    share = units.percent(trial.typical.within_budget or 0)
    return {True: "yes", False: "no", None: "too few runs"}[trial.meets_budget] + f", {share}"


def _conclusion(tuner: "Tuner") -> Iterator[str]:
    kept = tuner.winner or tuner.baseline
    if kept.verdict and kept.verdict.status != "passed":
        yield f"Verify of {kept.candidate.label}: {kept.verdict.line}"
    yield _outcome(tuner)
    yield kept.candidate.settings.command_line("perf")


def _outcome(tuner: "Tuner") -> str:
    from onnxtop.profiler.workflows.rounds import LEAST_GAIN, beats, noise

    baseline = tuner.baseline
    best = tuner.winner or tuner.ranking[0]
    label, margin = best.candidate.label, noise(best, baseline)
    gain = f"{best.rate / baseline.rate:.2f}x the baseline"
    within = f" within {units.duration(best.budget_ms)}" if best.budget_ms else ""
    if best.meets_budget is False:
        return f"No win: nothing that was tried has its p99{within}."
    if best is baseline:
        enough = f"by {LEAST_GAIN:.0%} for each setting"
        return f"No win: nothing that was tried beats the baseline{within} {enough}."
    if margin is None or not best.verdict or best.meets_budget is None:
        return f"No win yet: {label} read {gain}, and time ran out to confirm it."
    if beats(best, baseline):
        return f"Winner{within}: {label}, {gain} (noise {units.percent(margin)})."
    if baseline.meets_budget is False:
        if tuner.winner:
            return f"Winner{within}: {label}, {gain}. The baseline is over the budget."
        return f"No win: {label} is{within}, but in some rounds the baseline was too."
    return f"No win: {label} read {gain}, which is within the noise ({units.percent(margin)})."


def _object(tuner: "Tuner") -> dict[str, Any]:
    assert tuner.setup

    def measured(trial: "Trial") -> dict[str, Any]:
        return {
            **named(trial),
            **msgspec.to_builtins(trial.typical),
            "gain": trial.rate / tuner.baseline.rate,
            "spread": trial.spread,
            "rates": trial.rates,
            "meets_budget": bool(trial.meets_budget),
            "verify": trial.verdict and trial.verdict.status,
        }

    def named(trial: "Trial") -> dict[str, Any]:
        candidate = trial.candidate
        return {"name": candidate.label, "command": candidate.settings.command_line("perf")}

    return {
        "provider": tuner.setup.provider,
        "winner": tuner.winner and measured(tuner.winner),
        "baseline": measured(tuner.baseline),
        "candidates": [measured(trial) for trial in _by_rate(tuner)],
        "dropped": [named(t) | {"cause": t.dropped} for t in tuner.trials if t.dropped],
        "not_reached": tuner.untried,
    }
