"""`cuewise regress`: a logistic regression from a formula."""

import argparse
from typing import Any

from cuewise.cli import _flags
from cuewise.cli._command import Command, Typed


def add_flags(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("model").add_argument
    add(
        "--formula", required=True, metavar="TEXT", help="as in lme4, such as 'response ~ level * cue + (1 | observer)'"
    )
    _flags.add_choice_codes(add)
    _flags.add_ordered(add, "for ratings, the responses")
    add("--link", choices=["logit", "probit"], help="default logit")
    add("--lapse", type=_flags.number_or_word, metavar="RATE", help="a fixed rate, or `fit` (default 0)")
    add("--guess", type=float, metavar="RATE", help="the chance rate of a forced choice scored as correct or not")
    add("--n-draws", type=int, metavar="N", help="draws that each of four chains keeps (default 1000)")
    add("--thin", type=int, metavar="N", help="iterations for each draw kept (default 1)")
    _flags.add_jobs(add)
    _flags.add_reading(command)

    add = command.add_argument_group("questions").add_argument
    add("--threshold", metavar="COLUMN", help="find where the probability reaches --level along this column")
    add("--level", nargs="+", type=_flags.number_or_word, metavar="P", help="probabilities, or jnd (default 0.5)")
    add("--within", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the only range to search for it")
    add("--by", nargs="+", metavar="COLUMN", help="columns that split the thresholds, and to check the model by")
    add("--compare", nargs="+", metavar="TEXT", help="other formulas, to rank with this one by how well they predict")
    add("--cv", type=int, metavar="N", help="for --compare: folds (default: leave one out)")
    add("--groups", nargs="+", metavar="COLUMN", help="for --compare: leave out whole groups")
    _flags.add_confidence(add)


def run(options: Typed) -> Any:
    from cuewise.cli import _regression

    return _regression.run(options)


COMMAND = Command(
    name="regress",
    purpose="a logistic regression, from a formula",
    example="demo/simulated-learning.csv --formula 'response ~ x1 + x2 + x3 + (1 | block)'",
    add_flags=add_flags,
    run=run,
    has_observers=False,
)
