"""The commands, and how the library's options are spelt in them."""

import argparse
import shlex
from importlib.metadata import version
from typing import Any, NoReturn

from cuewise._core.errors import Option
from cuewise._core.text import capitalised, printable
from cuewise.cli.commands import COMMANDS

_DEMO_EXAMPLE = "cuewise demo --out demo"  # which writes the files that the other examples read


class _Parser(argparse.ArgumentParser):
    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Let the command refuse a flag that it lacks, so that the message points to its own help."""
        options, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return options, unknown

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"cuewise: error: {printable(' '.join(message.split()))}. See `{self.prog} --help`.\n")


def as_flag(command: str, option: Option) -> str:
    """Spell an option of the library as it is typed here, if the command has it."""
    if option.name not in {flag.dest for flag in _parser_of(command)._actions}:
        return str(option)
    flag, value = option.name.replace("_", "-"), option.value
    if value is False:
        return f"--no-{flag}"
    if value is ... or value is True:
        return f"--{flag}"
    if isinstance(value, dict):
        words = [f"{name}={cues if isinstance(cues, str) else ','.join(cues)}" for name, cues in value.items()]
        return " ".join([f"--{flag}", *(words or ["with no value"])])
    return " ".join([f"--{flag}", *_as_words(value)])


def as_command(command: str, files: list[str], options: dict[str, Any]) -> str:
    """Write a run's options as they could be typed."""
    words = ["cuewise", command]
    if files and COMMANDS[command].pilots:
        words.append("--pilot")
    words += files
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
            continue
        each_use = value if name == "contrast" else [value]
        for values in each_use:
            words += [f"--{flag}", *_as_words(values)]
    return shlex.join(words)


def _as_words(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return ["none" if one is None else str(one) for one in values]


def check_options(command: str, names: set[str]) -> None:
    """Hold a record's options to the rules of the command line."""
    parser = _parser_of(command)
    unknown = names - {flag.dest for flag in parser._actions}
    missing = {flag.dest for flag in parser._actions if flag.required} - names
    for group in parser._mutually_exclusive_groups:
        alternatives = [flag.dest for flag in group._group_actions]
        if group.required and names.isdisjoint(alternatives):
            missing.add(alternatives[0])
    if unknown or missing:
        raise ValueError(f"unknown or missing options: {', '.join(sorted(unknown | missing))}")


def _parser_of(command: str) -> argparse.ArgumentParser:
    parsers: Any = build()._actions[-1].choices
    return parsers[command]


def build() -> argparse.ArgumentParser:
    parser = _Parser(prog="cuewise", description="Bayesian logistic regression and cue combination, from trial files.")
    parser.epilog = f"To start: {_DEMO_EXAMPLE}"
    parser.add_argument("--version", action="version", version=f"cuewise {version('cuewise')}")
    parsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for command in COMMANDS.values():
        own = _add_command(parsers, command.name, command.purpose, f"cuewise {command.name} {command.example}")
        command.add_flags(own)
        _add_output_flags(own, takes_seed=True)

    demo = _add_command(parsers, "demo", "the main analyses, on simulated data", _DEMO_EXAMPLE)
    _add_output_flags(demo, takes_seed=True)
    repeat = _add_command(parsers, "repeat", "a run again, from its record.json", "cuewise repeat demo/record.json")
    repeat.add_argument("record", help="the run's record")
    _add_output_flags(repeat, takes_seed=False)
    return parser


def _add_command(parsers: Any, name: str, purpose: str, example: str) -> argparse.ArgumentParser:
    lines = [_DEMO_EXAMPLE, example] if "demo/" in example else [example]
    return parsers.add_parser(
        name,
        help=purpose,
        description=f"{capitalised(purpose)}.",
        epilog="\n  ".join(["example:", *lines]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )


def _add_output_flags(command: argparse.ArgumentParser, *, takes_seed: bool) -> None:
    add = command.add_argument_group("output").add_argument
    if takes_seed:
        add("--random-state", "--seed", type=int, metavar="N", help="the seed; by default a new one, which is printed")
    add("--out", metavar="DIR", help="also write report.html, tables, figures and a record here")
    add("--force", action="store_true", help="overwrite files that are already in DIR")
