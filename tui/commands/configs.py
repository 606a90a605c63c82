"""`onnxtop configs`: print a model's rocMLIR problem configs."""

import argparse
import os
import shlex
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from onnxtop.profiler.errors import EXIT_OK, InputError
from onnxtop.profiler.formats.flags import add_run_options, run_fields, run_settings
from onnxtop.profiler.settings import RunSettings
from onnxtop.profiler.text import printable
from onnxtop.tui.console.output import Progress, note, result

if TYPE_CHECKING:
    from onnxtop.profiler.frame import Frame
    from onnxtop.profiler.model.cost.configs import Config

_KINDS = ("conv", "gemm", "attention")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--kind", choices=_KINDS, action="append", help="may be repeated (default: all)")
    add("--output-dir", type=Path, metavar="DIR", help="write NAME.conv, NAME.gemm, NAME.attention")
    add("--snapshot", type=Path, metavar="FILE", help="use its settings, and put the slowest first")
    add_run_options(parser)


def run(args: argparse.Namespace) -> int:
    from onnxtop.profiler.model.source.resolving import display_name

    frame = _read_snapshot(args.snapshot) if args.snapshot else None
    settings = _settings(args, frame)
    path = _model_path(settings.model, None if args.model else frame)
    kinds = [kind for kind in _KINDS if kind in (args.kind or _KINDS)]
    configs = [config for config in _configs(settings, path) if config.kind in kinds]
    if frame is not None and configs:
        configs = _slowest_first(configs, frame, args.snapshot)

    name = display_name(settings.model)
    heading = f"#{printable(name)}"
    lines = {kind: [config.line for config in configs if config.kind == kind] for kind in kinds}
    if not configs:
        note(f"{name} has no {' or '.join(kinds)} problems")
    if args.output_dir:
        stem = PurePosixPath(name.replace("/", "-")).stem
        texts = {
            args.output_dir / f"{stem}.{kind}": "\n".join([heading, *lines[kind], ""])
            for kind in kinds
            if lines[kind]
        }
        _save(args.output_dir, texts)
    else:
        result("\n".join([heading, *(line for kind in kinds for line in lines[kind])]))
    return EXIT_OK


def _read_snapshot(path: Path) -> "Frame":
    from onnxtop.profiler.formats.opening import read_reports

    frame = read_reports(path, note)[0].frame
    if frame.settings is None:
        raise InputError(
            f"--snapshot: {path} is a plain report; save one with 'onnxtop perf --save'"
        )
    return frame


def _settings(args: argparse.Namespace, frame: "Frame | None") -> RunSettings:
    if frame is None or frame.settings is None:
        return run_settings(args)
    saved = frame.settings.changed(generate=frame.generation is not None)
    return saved.changed(model=args.model or saved.model, **run_fields(args))


def _model_path(model: str, named_by: "Frame | None") -> Path:
    """The model's file. It is not downloaded on a snapshot's word, since anyone may send one."""
    from onnxtop.profiler.model.source.resolving import HUB_PREFIX, resolve

    if named_by and model.startswith(HUB_PREFIX):
        if named_by.setup and os.path.isfile(named_by.setup.model_path):  # noqa: PTH113 (no errors)
            return Path(named_by.setup.model_path)
        raise InputError(
            "--snapshot: its model is not on this machine. "
            f"To download it, name it: onnxtop configs {shlex.quote(model)} --snapshot ..."
        )
    with Progress() as progress:
        return resolve(model, progress.show_stage)


def _configs(settings: RunSettings, path: Path) -> "list[Config]":
    from onnxtop.profiler.model.cost.configs import list_configs
    from onnxtop.profiler.model.cost.problems import find_problems
    from onnxtop.profiler.model.generation.script import first_steps
    from onnxtop.profiler.model.graph.model_file import read_model
    from onnxtop.profiler.model.inputs.mixing import make_feeds

    model = read_model(path)
    feeds = (
        first_steps(model, settings)
        if settings.generates
        else [(model, feed) for feed in make_feeds(model, settings)]
    )
    return list_configs([each for feed in feeds for each in find_problems(*feed, settings)])


def _slowest_first(configs: "list[Config]", frame: "Frame", path: Path) -> "list[Config]":
    from onnxtop.profiler.model.cost.configs import measured_ms

    times = measured_ms(configs, frame.profile) if frame.profile else {}
    if not times:
        cause = (
            "its kernels are fused across nodes"
            if frame.hides_nodes
            else "it has no node of these sizes"
        )
        note(f"{path} cannot time these problems, as {cause}: they are ordered by FLOPs")
    return sorted(configs, key=lambda config: (-times.get(config.line, 0), -config.flops))


def _save(folder: Path, texts: dict[Path, str]) -> None:
    from onnxtop.profiler import files

    files.make_folder(folder)
    files.write_all_new(texts)
    for path in texts:
        note(f"saved {path}")
