"""`onnxtop completion`: a script for the shell, written from the parsers themselves."""

import argparse
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from onnxtop.profiler.errors import EXIT_OK
from onnxtop.profiler.formats.flags import USUAL_PROVIDERS
from onnxtop.samples import SAMPLES
from onnxtop.tui.commands.parser import COMMANDS, LIVE, build_parser
from onnxtop.tui.console.output import result
from onnxtop.tui.render.themes import load_themes

_PATH_METAVARS = {"DIR", "FILE", "MODEL", "NEW", "OLD", "PATH"}


@dataclass(frozen=True)
class _Argument:
    """A flag or, with no `flags`, a positional argument."""

    flags: tuple[str, ...]
    summary: str
    takes_value: bool
    words: tuple[str, ...]
    takes_paths: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=_WRITERS, help="the shell to write it for")


def run(args: argparse.Namespace) -> int:
    commands = {command: _arguments(command) for command in (*COMMANDS, LIVE)}
    result("\n".join(_WRITERS[args.shell](commands)))
    return EXIT_OK


def _arguments(command: str) -> list[_Argument]:
    arguments = []
    for action in build_parser(command)._actions:  # argparse has no public way to list them
        metavars = action.metavar if isinstance(action.metavar, tuple) else (action.metavar,)
        samples = [f"sample:{name}" for name in SAMPLES if "MODEL" in metavars]
        themes = load_themes().colors if action.dest == "theme" else {}
        providers = USUAL_PROVIDERS if "--provider" in action.option_strings else ()
        argument = _Argument(
            flags=tuple(action.option_strings),
            summary=(action.help or "").replace("%%", "%"),
            takes_value=action.nargs != 0,
            words=(*map(str, action.choices or ()), *samples, *themes, *providers),
            takes_paths=action.type is Path or not _PATH_METAVARS.isdisjoint(metavars),
        )
        if action.help != argparse.SUPPRESS:
            arguments.append(argument)
    return arguments


def _bash(commands: dict[str, list[_Argument]]) -> Iterator[str]:
    yield _BASH_HEAD
    for command, arguments in commands.items():
        flags = " ".join(flag for argument in arguments for flag in argument.flags)
        yield f"    {'*' if command == LIVE else command})"
        yield f"        flags={shlex.quote(flags)}"
        yield "        case $previous in"
        for argument in sorted(arguments, key=lambda argument: not argument.flags):
            if argument.takes_value:
                words = shlex.quote(" ".join(argument.words))
                pattern = "|".join(argument.flags) or "*"
                yield f"        {pattern}) words={words} paths={argument.takes_paths:d} ;;"
        yield "        esac ;;"
    yield _BASH_TAIL.replace("COMMANDS", " ".join(COMMANDS))


_BASH_HEAD = """\
_onnxtop() {
    # Bash splits words at colons, which would cut sample:NAME in two.
    local line=${COMP_LINE:0:COMP_POINT} flags words paths
    local current=${line##* } previous=$3
    case ${COMP_WORDS[1]} in"""
_BASH_TAIL = """\
    esac
    if [[ $current == -* ]]; then
        words=$flags paths=0
    elif ((COMP_CWORD == 1)); then
        words+=" COMMANDS"
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
    COMPREPLY=("${COMPREPLY[@]#"${current%"$2"}"}")
    if ((paths)); then
        compopt -o filenames
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$2")
    fi
}
complete -F _onnxtop onnxtop"""


def _zsh(commands: dict[str, list[_Argument]]) -> Iterator[str]:
    described = shlex.join(f"{name}:{summary}" for name, summary in COMMANDS.items())
    yield "#compdef onnxtop"
    yield "_onnxtop() {"
    yield f"    local -a subcommands=({described})"
    yield "    ((CURRENT == 2)) && _describe command subcommands"
    yield "    case $CURRENT:$words[2] in"
    for command, arguments in commands.items():
        specs = (shlex.quote(spec) for argument in arguments for spec in _zsh_specs(argument))
        yield "    *)" if command == LIVE else f"    <3->:{command}) shift words; ((CURRENT--))"
        yield " \\\n            ".join(["        _arguments", *specs]) + " ;;"
    yield "    esac"
    yield "}"
    yield "# As a file in $fpath this is the function's body. Sourced, it registers the function."
    yield 'if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _onnxtop "$@"'
    yield "else compdef _onnxtop onnxtop; fi"


def _zsh_specs(argument: _Argument) -> list[str]:
    actions = [f"compadd -- {shlex.join(argument.words)}"] if argument.words else []
    actions += ["_files"] if argument.takes_paths else []
    action = "{" + "; ".join(actions).replace(":", r"\:") + "}" if actions else " "
    value = f":value:{action}" if argument.takes_value else ""
    summary = argument.summary.replace("[", r"\[").replace("]", r"\]")
    return [f"*{flag}[{summary}]{value}" for flag in argument.flags] or [value]


def _fish(commands: dict[str, list[_Argument]]) -> Iterator[str]:
    yield "function __onnxtop_command"
    yield f"    set -l words (commandline -opc) {LIVE}"
    yield f"    contains -- $words[2] {' '.join(COMMANDS)}; or set words[2] {LIVE}"
    yield "    test $words[2] = $argv[1]"
    yield "end"
    complete = ["complete", "-c", "onnxtop"]
    yield shlex.join([*complete, "-f"])
    for name, summary in COMMANDS.items():
        first_word = "test (count (commandline -opc)) = 1"
        yield shlex.join([*complete, "-n", first_word, "-a", name, "-d", summary])
    for command, arguments in commands.items():
        for argument in arguments:
            words = [*complete, "-n", f"__onnxtop_command {command}"]
            for flag in argument.flags:
                words += ["-l" if flag.startswith("--") else "-s", flag.lstrip("-")]
            words += ["-r"] if argument.flags and argument.takes_value else []
            words += ["-F"] if argument.takes_paths else ["-f"] if argument.flags else []
            words += ["-a", " ".join(argument.words)] if argument.words else []
            yield shlex.join([*words, "-d", argument.summary])


_WRITERS = {"bash": _bash, "zsh": _zsh, "fish": _fish}
