"""`cuewise settings`: cue combination from settings or buttons."""

import argparse
from typing import Any

import cuewise
from cuewise.cli import _flags
from cuewise.cli._command import Command, Typed


def add_flags(command: argparse.ArgumentParser) -> None:
    add = _flags.add_cue_analysis(command, "the settings; for points, X,Y or X,Y,Z, and each target likewise")
    add("--target", nargs="+", metavar="[CUE=]COLUMN", help="the true values: a column, one for each cue, or a number")
    _flags.add_insistence(add, "target", "take every trial as sharing one target")
    add("--missed", nargs="+", action="extend", metavar="VALUE", help="codes of missed trials")
    _flags.add_ordered(add, "for a row of buttons, the responses")
    add("--period", type=float, metavar="X", help="the period of responses on a circle, such as 360")
    _flags.add_insistence(add, "period", "take the responses as lying on a line")
    add(
        "--cutoff",
        type=_flags.number_or_word,
        metavar="Z",
        help="trim settings this many SDs out, or `none` (default 2)",
    )
    add("--correct-slope", action=argparse.BooleanOptionalAction, help="undo shrinkage toward the middle (default)")
    add("--bias", choices=["auto", "per-target", "smooth", "constant"], help="what the settings scatter about")
    add("--block", nargs="+", metavar="COLUMN", help="the blocks, for a learning curve")
    add("--practice-blocks", type=int, metavar="N", help="how many first blocks to leave out")
    add("--anisotropic", action=argparse.BooleanOptionalAction, help="predict points with each cue's own covariance")


def run(options: Typed) -> Any:
    from cuewise.cli import _reading

    targets = _reading.cue_columns(options, "target")
    responses = [options["response"]]
    # A comma lists the axes of a point, unless it is part of a column's name.
    if "," in options["response"] and not _reading.has_column(options, options["response"]):
        responses = options["response"] = _axes(options["response"])
        given = options.get("target")
        if isinstance(given, str):
            options["target"] = _axes_of_target(given)
        elif isinstance(given, dict):
            options["target"] = {cue: _axes_of_target(words) for cue, words in given.items()}
        targets = [axis for words in targets for axis in _axes(words) if isinstance(axis, str)]
    labels = ["condition", "reported", "bias_by", "block"]
    if isinstance(options.get("ordered"), list):  # buttons may have names
        responses = []
    trials = _reading.trials(options, numeric=[*responses, *targets], labels=labels)
    _reading.name_conditions(options, trials, "target")
    return cuewise.cues.analyze_settings(trials, **options)


def _axes(words: str) -> list[Any]:
    """Read a column or a number for each axis."""
    from cuewise._table.numerals import to_number

    axes = []
    for word in map(str.strip, words.split(",")):
        number = to_number(word, ".")
        axes.append(word if number is None else number)
    return axes


def _axes_of_target(words: str) -> Any:
    """One number serves every axis."""
    axes = _axes(words)
    return axes if len(axes) > 1 else axes[0]


COMMAND = Command(
    name="settings",
    purpose="cue combination from settings, or a row of buttons",
    example="demo/simulated-settings.csv --response response --target target --condition condition --observer observer",
    add_flags=add_flags,
    run=run,
)
