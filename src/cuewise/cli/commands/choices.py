"""`cuewise choices`: cue combination from choices."""

import argparse
from typing import Any

import cuewise
from cuewise.cli import _flags
from cuewise.cli._command import Command, Typed


def add_flags(command: argparse.ArgumentParser) -> None:
    add = _flags.add_cue_analysis(command, "the choices")
    add(
        "--stimulus",
        required=True,
        nargs="+",
        metavar="[CUE=]COLUMN",
        help="the stimulus: a column, or one for each cue",
    )
    add("--intervals", required=True, type=int, choices=[1, 2], help="intervals in a trial")
    _flags.add_choice_codes(add)
    _flags.add_ordered(add, "for choices that are graded by confidence, the responses")
    add("--n-trials", metavar="COLUMN", help="trials that each row stands for; the response is then a count")
    add("--lapse", type=_flags.number_or_word, metavar="RATE", help="`shared` (default), `separate`, or a fixed rate")
    add("--null", choices=["auto", "refit"], help="refit always fits the null observers' choices, and is slower")
    help_text = "0.5 if the responses are scored as correct or not, 0 if signed, or `shared` if yes or no"
    add("--guess", type=_flags.number_or_word, metavar="RATE", help=help_text)


def run(options: Typed) -> Any:
    from cuewise.cli import _reading

    numeric = [*_reading.cue_columns(options, "stimulus"), *_reading.count_columns(options)]
    trials = _reading.trials(options, numeric=numeric, labels=["condition", "reported", "bias_by"])
    _reading.name_conditions(options, trials, "stimulus")
    return cuewise.cues.analyze_choices(trials, **options)


COMMAND = Command(
    name="choices",
    purpose="cue combination from choices, which may be graded",
    example="demo/simulated-choices.csv --response response --stimulus stimulus --condition condition --observer "
    "observer --intervals 1",
    add_flags=add_flags,
    run=run,
)
