"""`cuewise drift`: the features that drive binary choices, trial by trial."""

import argparse
from typing import Any

import cuewise
from cuewise.cli import _flags
from cuewise.cli._command import Command, Typed


def add_flags(command: argparse.ArgumentParser) -> None:
    add = _flags.add_feature_analysis(command)
    add("--session", nargs="+", metavar="COLUMN", help="the sessions, at whose start the weights may step further")
    add("--changes", nargs="+", metavar="TRIAL", help="where the task changed: trials, OBSERVER=TRIAL,..., or a column")
    add("--step-sd", nargs="+", metavar="[FEATURE=]SD", help="fixed step SDs; the others are learned")
    add("--history", nargs="+", metavar="COLUMN=N", help="terms for N past trials; or choice, stimulus and reward")
    add("--block", nargs="+", metavar="COLUMN", help="the blocks that --ideal names, if they are not the sessions")
    add("--lapse", type=float, metavar="RATE", help="a fixed rate of guessing (default: fitted, if it is clear)")


def run(options: Typed) -> Any:
    from cuewise.cli import _reading, _words

    if words := options.get("changes"):
        options["changes"] = _words.changes(words)
    if words := options.get("step_sd"):
        is_one_for_all = len(words) == 1 and "=" not in words[0]
        options["step_sd"] = _words.number("step-sd", words[0]) if is_one_for_all else _words.numbers("step-sd", words)
    labels = ["changes"] if isinstance(options.get("changes"), str) else []
    trials = _reading.feature_trials(options, labels=labels)
    return cuewise.learning.track_weights(trials, **options)


COMMAND = Command(
    name="drift",
    purpose="the features that drive binary choices, trial by trial",
    example="demo/simulated-learning.csv --features x1..x20 --response response --session block --changes 1201",
    add_flags=add_flags,
    run=run,
)
