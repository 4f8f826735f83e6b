"""`cuewise power`: the power of a cue-combination experiment."""

import argparse
from typing import Any

import cuewise
from cuewise.cli import _flags
from cuewise.cli._command import Command, Typed


def add_flags(command: argparse.ArgumentParser) -> None:
    source = command.add_mutually_exclusive_group(required=True).add_argument
    source("--sigmas", nargs="+", metavar="CUE=SD", help="each cue's SD")
    source("--pilot", metavar="RECORD", help="the record.json of a settings or choices run")
    add = command.add_argument_group("design").add_argument
    add("--task", choices=["settings", "choices"], help="default settings")
    add("--n-trials", nargs="+", type=int, metavar="N", help="trials per condition to try")
    add("--n-observers", nargs="+", type=int, metavar="N", help="group sizes to try (default 1)")
    add("--conflicts", nargs="+", type=float, metavar="X", help="the conflicts that the combined trials share")
    add("--max-conflict", type=float, metavar="X", help="the largest that measures the SD (default: the smallest)")
    add("--dimensions", type=int, choices=[1, 2, 3], help="the axes of a setting")
    add("--spread", type=float, metavar="SD", help="the SD between observers of each cue's log SD")
    add("--strategies", nargs="+", metavar="NAME", help="default: optimal correlated best-cue switching")
    add("--correlation", type=float, metavar="R", help="for the correlated strategy (default 0.5)")
    add("--cutoff", type=_flags.number_or_word, metavar="Z", help="for settings: trimming, or `none` (default 2)")
    add("--intervals", type=int, choices=[1, 2], help="for choices: intervals in a trial")
    add("--levels", nargs="+", type=float, metavar="X", help="for choices: the stimulus values")
    add("--lapse", type=float, metavar="RATE", help="the share of guesses (default 0.02 for choices, or 0)")
    add("--wanted-power", type=float, metavar="P", help="default 0.8")
    add("--n-experiments", type=int, metavar="N", help="experiments for each design and strategy (default 1000)")
    _flags.add_tests(add)
    _flags.add_jobs(add)
    add = command.add_argument_group("habits, each of which makes the simulation much slower").add_argument
    add("--n-sessions", type=int, metavar="N", help="sessions that share each condition's trials (default 1)")
    add("--shift-sd", type=float, metavar="SD", help="the SD between sessions of the constant error")
    add("--stretch-sd", type=float, metavar="SD", help="the SD between sessions of each condition's log SD")
    add("--lapse-bias", type=float, metavar="P", help="for choices: how often a lapse is the positive response")
    add("--overdispersion", type=float, metavar="ETA", help="for choices: the excess scatter of a session's counts")


def run(options: Typed) -> Any:
    from cuewise.cli import _words

    if "pilot" in options:
        pilot = options.pop("pilot")
        if "combined" in options:
            options["combined"] = _words.combinations(options["combined"], pilot._conditions())
        return cuewise.cues.power(pilot, **options)
    sigmas = _words.numbers("sigmas", options.pop("sigmas"))
    if "combined" in options:
        typed = _words.pairs("combined", options["combined"])
        options["combined"] = {name: tuple(_words.items(cues)) for name, cues in typed.items()}
    return cuewise.cues.power(sigmas, **options)


COMMAND = Command(
    name="power",
    purpose="the power of a cue-combination experiment",
    example="--sigmas A=2 V=2.5 --n-trials 60 120 --n-observers 1 4 --n-experiments 100",
    add_flags=add_flags,
    run=run,
    pilots=("settings", "choices"),
)
