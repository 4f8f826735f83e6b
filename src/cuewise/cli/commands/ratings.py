"""`cuewise ratings`: sensitivity, criteria and the ROC, from ratings."""

import argparse
from typing import Any

import cuewise
from cuewise.cli import _flags
from cuewise.cli._command import Command, Typed


def add_flags(command: argparse.ArgumentParser) -> None:
    _flags.add_files(command, "the responses on one scale or, with --rating, the choices")
    add = command.add_argument_group("analysis").add_argument
    add("--category", required=True, metavar="COLUMN", help="which of two categories was shown")
    add("--rating", metavar="COLUMN", help="the confidence in each choice")
    _flags.add_ordered(add, "the responses or, with --rating, the ratings")
    add("--condition", nargs="+", metavar="COLUMN", help="the conditions")
    add("--positive", metavar="VALUE", help="the category that is the signal (default: the larger number)")
    add("--missed", nargs="+", action="extend", metavar="VALUE", help="codes of missed trials")
    add("--n-trials", metavar="COLUMN", help="trials that each row stands for")
    add("--block", nargs="+", metavar="COLUMN", help="the blocks or sessions (default: found by name)")
    _flags.add_insistence(add, "overdispersion", "take the blocks not to differ")
    _flags.add_contrast(add)
    _flags.add_confidence(add)


def run(options: Typed) -> Any:
    from cuewise.cli import _reading

    numeric = [options["n_trials"]] if "n_trials" in options else []
    trials = _reading.trials(options, numeric=numeric, labels=["category", "rating", "condition", "block"])
    return cuewise.psychometric.fit_ratings(trials, **options)


COMMAND = Command(
    name="ratings",
    purpose="sensitivity, criteria and the ROC, from ratings",
    example="demo/simulated-ratings.csv --response response --category category --condition condition --observer "
    "observer",
    add_flags=add_flags,
    run=run,
)
