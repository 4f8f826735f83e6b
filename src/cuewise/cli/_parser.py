"""The commands and their flags. Values stay plain, so that a run's record is JSON.

A flag that is not given is absent, and the library's default applies.
"""

import argparse
import re
from importlib.metadata import version
from typing import Any, NoReturn

from cuewise._core.errors import Option

EXAMPLES = {
    "settings": "settings demo/simulated-settings.csv --response response --target target --condition condition "
    "--observer observer",
    "choices": "choices demo/simulated-choices.csv --response response --stimulus stimulus --condition condition "
    "--observer observer --intervals 1",
    "curves": "curves demo/simulated-choices.csv --response response --stimulus stimulus --condition condition "
    "--observer observer",
    "weights": "weights demo/simulated-learning.csv --features x1..x20 --response response --block block "
    "--category category",
    "power": "power --sigmas A=2 V=2.5 --n-trials 60 120 --n-observers 1 4 --n-experiments 100",
    "repeat": "repeat demo/record.json",
    "demo": "demo --out demo",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"cuewise: error: {printable(' '.join(message.split()))}. See `{self.prog} --help`.\n")


def printable(text: str) -> str:
    """Keep labels from users' files from steering the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


def as_flag(command: str, option: Option) -> str:
    """Spell an option of the library as it is typed here, if the command has it."""
    if option.name not in {flag.dest for flag in _flags()[command]}:
        return str(option)
    flag, value = option.name.replace("_", "-"), option.value
    if value is ... or isinstance(value, bool):
        return f"--{'no-' * (value is False)}{flag}"
    if isinstance(value, dict):
        value = [f"{name}={','.join(cues)}" for name, cues in value.items()] or ["with no value"]
    return " ".join([f"--{flag}", *(value if isinstance(value, list) else ["none" if value is None else str(value)])])


def check_options(command: str, names: set[str]) -> None:
    """Hold a record's options to the rules of the command line."""
    flags = _flags()[command]
    wrong = (names - {flag.dest for flag in flags}) | ({flag.dest for flag in flags if flag.required} - names)
    if wrong or (command == "power" and not names & {"sigmas", "pilot"}):
        raise ValueError(f"unknown or missing options: {', '.join(sorted(wrong)) or 'sigmas'}")


def _flags() -> dict[str, list[argparse.Action]]:
    commands: Any = build()._actions[-1].choices
    return {name: command._actions for name, command in commands.items()}


def build() -> argparse.ArgumentParser:
    parser = _Parser(prog="cuewise", description="Bayesian logistic regression and cue combination, from trial files.")
    parser.epilog = f"To start: cuewise {EXAMPLES['demo']}"
    parser.add_argument("--version", action="version", version=f"cuewise {version('cuewise')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose, add_flags in (
        ("settings", "cue combination from continuous settings", _settings),
        ("choices", "cue combination from binary choices", _choices),
        ("curves", "psychometric curves, their thresholds and contrasts", _curves),
        ("weights", "the features that drive binary choices, block by block", _weights),
        ("power", "the power of a cue-combination experiment", _power),
        ("demo", "both papers' analyses, on simulated data", None),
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
        add("--out", metavar="DIR", help="also write tables, figures, the methods paragraph and a record here")
        add("--force", action="store_true", help="overwrite files that are already in DIR")
    return parser


def _number_or_word(text: str) -> float | str | None:
    try:
        return float(text)
    except ValueError:
        return None if text.lower() == "none" else text


def _files(command: argparse.ArgumentParser, responses: str = "the responses") -> None:
    command.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="trial files or patterns: text, JSON, spreadsheets, MATLAB, R or Parquet",
    )
    add = command.add_argument_group("reading").add_argument
    add("--response", required=True, metavar="COLUMN", help=responses)
    add("--observer", nargs="+", metavar="COLUMN", help="the observers; `file` takes each file's name")
    add("--where", nargs="+", action="extend", metavar="COLUMN=A,B", help="keep only rows with one of these values")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if the numbers do not reveal it")
    add("--encoding", metavar="NAME", help="the text encoding, if it is not Unicode or Windows-1252")
    add("--sheet", metavar="NAME", help="the workbook's sheet")
    add("--variable", metavar="NAME", help="the MATLAB, R or JSON variable")
    add("--names", nargs="+", metavar="COLUMN", help="the columns' names, if the file has no header")


def _responses(add: Any) -> None:
    add("--positive", metavar="VALUE", help="the response that rises with the stimulus (default: the larger number)")
    add("--missed", nargs="+", action="extend", metavar="VALUE", help="codes of missed trials")


def _combined(add: Any) -> None:
    help_text = "each combined condition's cues; a condition named A+V needs none"
    add("--combined", nargs="*", action="extend", metavar="AV=A,V", help=help_text)
    add("--n-simulations", type=int, metavar="N", help="simulations of each null observer")
    _confidence(add)


def _confidence(add: Any) -> None:
    add("--confidence", type=float, metavar="LEVEL", help="the level of intervals (default 0.95)")


def _cue_analysis(command: argparse.ArgumentParser, responses: str) -> Any:
    _files(command, responses)
    add = command.add_argument_group("analysis").add_argument
    add("--condition", required=True, nargs="+", metavar="COLUMN", help="the conditions")
    _combined(add)
    add("--protocol", choices=["calibrated", "published"], help="published follows Oruc et al. (2003) to the letter")
    add("--nonnegative", action=argparse.BooleanOptionalAction, help="limit optimal weights to 0 or more (default)")
    add("--max-conflict", type=float, metavar="X", help="the largest conflict that measures an SD (default: smallest)")
    add("--reported", metavar="COLUMN", help="which cue the observer was asked about")
    add("--bias-by", nargs="+", metavar="COLUMN", help="columns whose values each have their own constant error")
    return add


def _settings(command: argparse.ArgumentParser) -> None:
    add = _cue_analysis(command, "the settings; for points, X,Y or X,Y,Z, and each target likewise")
    add("--target", nargs="+", metavar="[CUE=]COLUMN", help="the true values: a column, one for each cue, or a number")
    add("--missed", nargs="+", action="extend", metavar="VALUE", help="codes of missed trials")
    add("--period", type=float, metavar="X", help="the period of responses on a circle, such as 360")
    add("--cutoff", type=_number_or_word, metavar="Z", help="trim settings this many SDs out, or `none` (default 2)")
    add("--correct-slope", action=argparse.BooleanOptionalAction, help="undo shrinkage toward the middle (default)")
    add("--bias", choices=["auto", "per-target", "smooth", "constant"], help="what the settings scatter about")
    add("--block", nargs="+", metavar="COLUMN", help="the blocks, for a learning curve")
    add("--practice-blocks", type=int, metavar="N", help="how many first blocks to leave out")
    add("--anisotropic", action=argparse.BooleanOptionalAction, help="predict points with each cue's own covariance")


def _choices(command: argparse.ArgumentParser) -> None:
    add = _cue_analysis(command, "the choices")
    add(
        "--stimulus",
        required=True,
        nargs="+",
        metavar="[CUE=]COLUMN",
        help="the stimulus: a column, or one for each cue",
    )
    add("--intervals", required=True, type=int, choices=[1, 2], help="intervals in a trial")
    _responses(add)
    add("--n-trials", metavar="COLUMN", help="trials that each row stands for; the response is then a count")
    add("--lapse", type=_number_or_word, metavar="RATE", help="`shared` (default), `separate`, or a fixed rate")
    add("--null", choices=["auto", "refit"], help="refit always fits the null observers' choices, and is slower")
    add("--guess", type=float, choices=[0, 0.5], help="0.5 if the responses are scored as correct or not")


def _curves(command: argparse.ArgumentParser) -> None:
    _files(command)
    add = command.add_argument_group("analysis").add_argument
    add("--stimulus", required=True, metavar="COLUMN", help="the stimulus")
    add("--condition", nargs="+", metavar="COLUMN", help="the conditions")
    _responses(add)
    add("--n-trials", metavar="COLUMN", help="trials that each row stands for; the response is then a count")
    add("--level", type=float, metavar="P", help="the probability at the threshold (default 0.75)")
    _confidence(add)
    add = command.add_argument_group("model").add_argument
    add("--shape", choices=["normal", "logistic", "gumbel"], help="default normal; gumbel with --log is the Weibull")
    add("--log", action=argparse.BooleanOptionalAction, help="fit on the logarithm of the stimulus")
    add("--guess", type=_number_or_word, metavar="RATE", help="0 if signed (default), chance, `shared` or `separate`")
    add("--lapse", type=_number_or_word, metavar="RATE", help="`shared` (default), `separate`, or a fixed rate")
    add("--overdispersion", action=argparse.BooleanOptionalAction, help="let the probability vary between blocks")
    add("--pool", action=argparse.BooleanOptionalAction, help="share strength, and give the population's curves")
    add("--block", nargs="+", metavar="COLUMN", help="the blocks, for --overdispersion")


def _weights(command: argparse.ArgumentParser) -> None:
    _files(command)
    add = command.add_argument_group("analysis").add_argument
    add("--features", required=True, nargs="+", metavar="COLUMN", help="the template's columns; x1..x20 is a range")
    add("--block", nargs="+", metavar="COLUMN", help="the blocks")
    add("--ideal", nargs="+", type=float, metavar="W", help="the ideal weight of each feature")
    add("--category", metavar="COLUMN", help="the correct responses")
    add("--covariates", nargs="+", metavar="COLUMN", help="columns to fit that are not part of the template")
    add("--interval", metavar="COLUMN", help="with two rows per trial, the column that numbers the intervals")
    add("--trial", nargs="+", metavar="COLUMN", help="and the columns that identify the trial")
    _responses(add)
    add("--blank-features", choices=["error", "absent", "exclude"], help="what a blank feature means")
    add("--n-references", type=int, metavar="N", help="fits of each reference observer per block (default 5)")
    _confidence(add)
    add("--n-jobs", type=int, metavar="N", help="workers; -1 is one per core")
    add = command.add_argument_group("model").add_argument
    add("--prior", choices=["normal", "student-t", "smooth", "ridge", "horseshoe"], help="default normal")
    add("--n-nonzero", type=float, metavar="N", help="for horseshoe: the weights expected to matter")
    add("--pool", action=argparse.BooleanOptionalAction, help="share strength, and give the population's template")
    add("--scale", type=float, metavar="SD", help="the prior's scale, in the features' units (default 2.5 per SD)")
    add("--shape", nargs="+", type=int, metavar="N", help="rows and columns, if the template is an image")
    add("--fit-intercept", action=argparse.BooleanOptionalAction, help="add an intercept (default)")
    add("--link", choices=["logit", "probit"], help="default logit")
    add("--lapse", type=_number_or_word, metavar="RATE", help="a fixed rate, or `fit` (default 0)")
    add("--guess", type=float, metavar="RATE", help="the chance rate of a forced choice scored as correct or not")
    add("--sampler", choices=["auto", "hmc", "gibbs", "laplace"], help="default auto, which is hmc")
    add("--n-draws", type=int, metavar="N", help="draws that each of four chains keeps (default 1000)")
    add("--thin", type=int, metavar="N", help="iterations for each draw kept (default 1)")


def _power(command: argparse.ArgumentParser) -> None:
    source = command.add_mutually_exclusive_group(required=True).add_argument
    source("--sigmas", nargs="+", metavar="CUE=SD", help="each cue's SD")
    source("--pilot", metavar="RECORD", help="the record.json of a settings or choices run")
    add = command.add_argument_group("design").add_argument
    add("--task", choices=["settings", "choices"], help="default settings")
    add("--n-trials", nargs="+", type=int, metavar="N", help="trials per condition to try")
    add("--n-observers", nargs="+", type=int, metavar="N", help="group sizes to try (default 1)")
    add("--conflicts", nargs="+", type=float, metavar="X", help="the conflicts that the combined trials share")
    add("--dimensions", type=int, choices=[1, 2, 3], help="the axes of a setting")
    add("--spread", type=float, metavar="SD", help="the SD between observers of each cue's log SD")
    add("--strategies", nargs="+", metavar="NAME", help="default: optimal correlated best-cue switching")
    add("--correlation", type=float, metavar="R", help="for the correlated strategy (default 0.5)")
    add("--cutoff", type=_number_or_word, metavar="Z", help="for settings: trimming, or `none` (default 2)")
    add("--intervals", type=int, choices=[1, 2], help="for choices: intervals in a trial")
    add("--levels", nargs="+", type=float, metavar="X", help="for choices: the stimulus values")
    add("--lapse", type=float, metavar="RATE", help="for choices: the lapse rate (default 0.02)")
    add("--wanted-power", type=float, metavar="P", help="default 0.8")
    add("--n-experiments", type=int, metavar="N", help="experiments for each design and strategy (default 1000)")
    _combined(add)
    add("--n-jobs", type=int, metavar="N", help="workers; -1 is one per core")
