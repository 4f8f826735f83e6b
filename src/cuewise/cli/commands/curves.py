"""`cuewise curves`: psychometric curves, their thresholds and contrasts."""

import argparse
from typing import Any

import cuewise
from cuewise.cli import _flags
from cuewise.cli._command import Command, Typed


def add_flags(command: argparse.ArgumentParser) -> None:
    _flags.add_files(command)
    add = command.add_argument_group("analysis").add_argument
    add("--stimulus", required=True, metavar="COLUMN", help="the stimulus")
    add("--condition", nargs="+", metavar="COLUMN", help="the conditions")
    _flags.add_choice_codes(add)
    _flags.add_ordered(add, "for more than two responses, those")
    add("--n-trials", metavar="COLUMN", help="trials that each row stands for; the response is then a count")
    add("--level", type=float, metavar="P", help="the probability at the threshold (default 0.75)")
    _flags.add_contrast(add)
    add("--ratio", action=argparse.BooleanOptionalAction, help="give each --contrast as a ratio")
    _flags.add_confidence(add)
    add = command.add_argument_group("model").add_argument
    help_text = "default normal; gumbel with --log is the Weibull; window rises and falls"
    add("--shape", choices=["normal", "logistic", "gumbel", "window"], help=help_text)
    add("--log", action=argparse.BooleanOptionalAction, help="fit on the logarithm of the stimulus")
    add(
        "--guess",
        type=_flags.number_or_word,
        metavar="RATE",
        help="0 if signed (default), chance, `shared` or `separate`",
    )
    add("--lapse", type=_flags.number_or_word, metavar="RATE", help="`shared` (default), `separate`, or a fixed rate")
    add("--learn-rates", action=argparse.BooleanOptionalAction, help="take the rates' prior from the study (default)")
    add(
        "--overdispersion",
        action=argparse.BooleanOptionalAction,
        help="fit beta-binomial counts, or insist on binomial ones (default: allow for what the data show)",
    )
    add("--pool", action=argparse.BooleanOptionalAction, help="share strength, and give the population's curves")
    add("--block", nargs="+", metavar="COLUMN", help="the blocks or sessions (default: found by name)")


def run(options: Typed) -> Any:
    from cuewise.cli import _reading

    numeric = [options["stimulus"], *_reading.count_columns(options)]
    trials = _reading.trials(options, numeric=numeric, labels=["condition", "block"])
    return cuewise.psychometric.fit_curves(trials, **options)


COMMAND = Command(
    name="curves",
    purpose="psychometric curves, their thresholds and contrasts",
    example="demo/simulated-choices.csv --response response --stimulus stimulus --condition condition --observer "
    "observer",
    add_flags=add_flags,
    run=run,
)
