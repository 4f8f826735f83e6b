"""The commands, and how the library's options are spelt in them."""

import argparse
import shlex
from importlib.metadata import version
from typing import Any, NoReturn

from cuewise._core.errors import Option
from cuewise._core.text import printable
from cuewise.cli import _flags

EXAMPLES = {
    "settings": "settings demo/simulated-settings.csv --response response --target target --condition condition "
    "--observer observer",
    "choices": "choices demo/simulated-choices.csv --response response --stimulus stimulus --condition condition "
    "--observer observer --intervals 1",
    "curves": "curves demo/simulated-choices.csv --response response --stimulus stimulus --condition condition "
    "--observer observer",
    "weights": "weights demo/simulated-learning.csv --features x1..x20 --response response --block block "
    "--category category",
    "models": "models demo/simulated-models.csv --task choices --intervals 1 --response response --condition condition "
    "--target A=A V=V --reported A --observer observer --models fusion segregation averaging",
    "drift": "drift demo/simulated-learning.csv --features x1..x20 --response response --session block --changes 1201",
    "power": "power --sigmas A=2 V=2.5 --n-trials 60 120 --n-observers 1 4 --n-experiments 100",
    "repeat": "repeat demo/record.json",
    "demo": "demo --out demo",
}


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
    if option.name not in {flag.dest for flag in _actions()[command]}:
        return str(option)
    flag, value = option.name.replace("_", "-"), option.value
    if value is ... or isinstance(value, bool):
        return f"--{'no-' * (value is False)}{flag}"
    if isinstance(value, dict):
        value = [f"{name}={cues if isinstance(cues, str) else ','.join(cues)}" for name, cues in value.items()] or [
            "with no value"
        ]
    return " ".join([f"--{flag}", *(value if isinstance(value, list) else ["none" if value is None else str(value)])])


def as_command(command: str, files: list[str], options: dict[str, Any]) -> str:
    """Write a run's options as they could be typed."""
    words = ["cuewise", command, *["--pilot"] * (command == "power" and bool(files)), *files]
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{'no-' * (not value)}{flag}")
            continue
        for values in value if name == "contrast" else [value if isinstance(value, list) else [value]]:
            words += [f"--{flag}", *("none" if one is None else str(one) for one in values)]
    return shlex.join(words)


def check_options(command: str, names: set[str]) -> None:
    """Hold a record's options to the rules of the command line."""
    flags = _actions()[command]
    wrong = (names - {flag.dest for flag in flags}) | ({flag.dest for flag in flags if flag.required} - names)
    if wrong or (command == "power" and not names & {"sigmas", "pilot"}):
        raise ValueError(f"unknown or missing options: {', '.join(sorted(wrong)) or 'sigmas'}")


def _actions() -> dict[str, list[argparse.Action]]:
    commands: Any = build()._actions[-1].choices
    return {name: command._actions for name, command in commands.items()}


def build() -> argparse.ArgumentParser:
    parser = _Parser(prog="cuewise", description="Bayesian logistic regression and cue combination, from trial files.")
    parser.epilog = f"To start: cuewise {EXAMPLES['demo']}"
    parser.add_argument("--version", action="version", version=f"cuewise {version('cuewise')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose, add_flags in (
        ("settings", "cue combination from continuous settings", _flags.settings),
        ("choices", "cue combination from binary choices", _flags.choices),
        ("curves", "psychometric curves, their thresholds and contrasts", _flags.curves),
        ("weights", "the features that drive binary choices, block by block", _flags.weights),
        ("models", "rival models of what observers do with cues in conflict", _flags.models),
        ("drift", "the features that drive binary choices, trial by trial", _flags.drift),
        ("power", "the power of a cue-combination experiment", _flags.power),
        ("demo", "the main analyses, on simulated data", None),
        ("repeat", "a run again, from its record.json", lambda p: p.add_argument("record", help="the run's record")),
    ):
        preamble = f"cuewise {EXAMPLES['demo']}\n  " if "demo/" in EXAMPLES[name] else ""
        command = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            epilog=f"example:\n  {preamble}cuewise {EXAMPLES[name]}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        if add_flags:
            add_flags(command)
        add = command.add_argument_group("output").add_argument
        if name != "repeat":
            add(
                "--random-state",
                "--seed",
                type=int,
                metavar="N",
                help="the seed; by default a new one, which is printed",
            )
        add("--out", metavar="DIR", help="also write report.html, tables, figures and a record here")
        add("--force", action="store_true", help="overwrite files that are already in DIR")
    return parser
