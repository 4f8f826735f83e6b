"""The commands, and how the library's options are spelt in them."""

import argparse
import shlex
from importlib.metadata import version
from typing import Any, NoReturn

from cuewise._core.errors import Option
from cuewise._core.text import capitalised, printable
from cuewise.cli import _flags
from cuewise.cli.commands import COMMANDS

_DEMO_EXAMPLE = "cuewise demo --out demo"  # which writes the files that the other examples read
_INSPECT_EXAMPLE = "cuewise inspect demo/simulated-settings.csv"
_RUN_EXAMPLE = f"{_INSPECT_EXAMPLE}\n  cuewise run study.toml"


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
    if command == "run":  # whose file has the library's names, and TOML's values
        return str(option).replace("=False", "=false").replace("=True", "=true").replace("=None", '="none"')
    if option.name not in {flag.dest for flag in parser_of(command)._actions}:
        return str(option)
    flag, value = option.name.replace("_", "-"), option.value
    if value is False:
        return f"--no-{flag}"
    if value is ... or value is True:
        return f"--{flag}"
    if isinstance(value, dict):
        return " ".join([f"--{flag}", *(as_words(value) or ["with no value"])])
    return " ".join([f"--{flag}", *as_words(value)])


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
        each_use = value if name in ("contrast", "sheet") and isinstance(value, list) else [value]
        for values in each_use:
            words += [f"--{flag}", *as_words(values)]
    return shlex.join(words)


def as_words(value: Any) -> list[str]:
    """Write a value as it is typed after its flag. A mapping gives NAME=A,B, or NAME:OLD=NEW if it holds another."""
    if isinstance(value, dict):
        return [
            f"{name}{':' if isinstance(own, dict) else '='}{','.join(as_words(own))}" for name, own in value.items()
        ]
    values = value if isinstance(value, list | tuple) else [value]
    return ["none" if one is None else str(one) for one in values]


def check_options(command: str, names: set[str]) -> None:
    """Hold a record's options to the rules of the command line."""
    parser = parser_of(command)
    unknown = names - {flag.dest for flag in parser._actions}
    missing = {flag.dest for flag in parser._actions if flag.required} - names
    for group in parser._mutually_exclusive_groups:
        alternatives = [flag.dest for flag in group._group_actions]
        if group.required and names.isdisjoint(alternatives):
            missing.add(alternatives[0])
    if unknown or missing:
        raise ValueError(f"unknown or missing options: {', '.join(sorted(unknown | missing))}")


def parser_of(command: str) -> argparse.ArgumentParser:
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

    inspect = _add_command(parsers, "inspect", "what files hold, and a first study.toml", _INSPECT_EXAMPLE)
    _flags.add_reading(inspect)
    add = inspect.add_argument_group("output").add_argument
    add("--out", metavar="DIR", help="where to write study.toml (default: here)")
    add("--force", action="store_true", help="overwrite a study.toml that is already there")
    run = _add_command(parsers, "run", "a whole study, from the file that describes it", _RUN_EXAMPLE)
    run.add_argument("study", help="the study's TOML file")
    _add_output_flags(run, takes_seed=True)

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
