"""The flags that put a run on another host."""

import argparse

from onnxtop.profiler.monitor.remote.launchers import Launcher, launcher_for


def add_host_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("another host")
    group.add_argument("--host", metavar="NAME", help="run the model there, through your ssh")
    add_remote_command(group)


def add_remote_command(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--remote-command", metavar="CMD", help="how onnxtop starts there (default: onnxtop)"
    )


def read_host(args: argparse.Namespace) -> Launcher | None:
    """The way to `--host`, if that is given. Raises `InputError`."""
    return launcher_for(args.host, args.remote_command)
