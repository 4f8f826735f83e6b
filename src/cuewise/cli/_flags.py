"""Flags that several commands share. `add` is the `add_argument` of a group of flags.

Values stay plain, so that a run's record is JSON. A flag that is not given is absent, so the library's default holds.
"""

import argparse
from functools import partial
from typing import Any


def number_or_word(text: str) -> float | str | None:
    """Read a flag's value as a number if it is one, as None if it is "none", and otherwise as typed."""
    try:
        return float(text)
    except ValueError:
        return None if text.lower() == "none" else text


def add_files(command: argparse.ArgumentParser, responses: str = "the responses", **response_options: Any) -> None:
    """Add the files, and the flags that every analysis of trials has.

    `responses` is the help of --response, and `response_options` are further arguments for its `add_argument`.
    """
    add = command.add_argument_group("columns").add_argument
    response_options.setdefault("metavar", "COLUMN")
    add("--response", required=True, help=responses, **response_options)
    add("--observer", nargs="+", metavar="COLUMN", help="the observers; `file` takes each file's name")
    add_insistence(add, "observer", "take all the trials as one observer's")
    add_reading(command)
    add = command.add_argument_group("effects across observers").add_argument
    add("--by", nargs="+", metavar="COLUMN", help="factors: columns of the conditions, or ones that describe observers")
    add("--observer-covariates", nargs="+", metavar="COLUMN", help="numbers that describe observers; or log(COLUMN)")
    add("--observers", metavar="FILE", help="a table with a row for each observer")
    add("--measure", metavar="NAME", help="what --by, --observer-covariates and --contrast are about, such as jnd")
    add("--units", nargs="+", metavar="[COLUMN=]UNITS", help="the units of the stimulus, and of any covariates")


def add_reading(command: argparse.ArgumentParser) -> None:
    """Add the files, and the flags that say how to read and prepare them."""
    formats = "text, JSON, spreadsheets, MATLAB, R or Parquet"
    command.add_argument("files", nargs="+", metavar="FILE", help=f"trial files or patterns: {formats}")
    add = command.add_argument_group("reading").add_argument
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if the numbers do not reveal it")
    add("--encoding", metavar="NAME", help="the text encoding, if it is not Unicode or Windows-1252")
    add("--sheet", action="append", metavar="NAME", help="the workbook's sheet; repeat it, or give '*', for several")
    add("--variable", metavar="NAME", help="the MATLAB, R or JSON variable")
    add("--names", nargs="+", metavar="COLUMN", help="the columns' names, if the file has no header")
    add("--fields", metavar="PATTERN", help="columns from the files' names, such as '{observer}_day{day}.csv'")

    add = partial(command.add_argument_group("preparing").add_argument, nargs="+", action="extend")
    add("--stack", metavar="NAME=PATTERN", help="a row for each cell of a wide table: 'rt=rt_{cue}', or rt:cue=A,V")
    add("--recode", metavar="COLUMN:OLD=NEW,...", help="new values for old, such as key:f=0,j=1")
    add("--join", metavar="FILE", help="tables of observers or conditions, to add on the columns that they share")
    add("--derive", metavar="NAME=EXPRESSION", help="new columns, such as delta=test-standard")
    add("--where", metavar="COLUMN=A,B", help="keep only rows with one of these values")


def add_insistence(add: Any, option: str, help_text: str) -> None:
    """Add --no-OPTION, which says that a column was left out on purpose."""
    add(f"--no-{option}", dest=option.replace("-", "_"), action="store_const", const=False, help=help_text)


def add_choice_codes(add: Any) -> None:
    add("--positive", metavar="VALUE", help="the response that rises with the stimulus (default: the larger number)")
    add("--missed", nargs="+", action="extend", metavar="VALUE", help="codes of missed trials")


def add_ordered(add: Any, what: str) -> None:
    add("--ordered", nargs="*", metavar="VALUE", help=f"{what}, from low to high; numbers need no list")
    add_insistence(add, "ordered", "take the responses as they are, however few their values")


def add_combined(add: Any) -> None:
    help_text = "each combined condition's cues; a condition named A+V needs none"
    add("--combined", nargs="*", action="extend", metavar="AV=A,V", help=help_text)


def add_tests(add: Any) -> None:
    """Add the flags of the tests of cue combination."""
    add_combined(add)
    add("--n-simulations", type=int, metavar="N", help="simulations of each null observer")
    add_confidence(add)


def add_jobs(add: Any) -> None:
    add("--n-jobs", type=int, metavar="N", help="workers; -1 is one per core")


def add_contrast(add: Any) -> None:
    add("--contrast", nargs="+", action="append", metavar="CONDITION", help="compare two conditions; may be repeated")


def add_confidence(add: Any) -> None:
    add("--confidence", type=float, metavar="LEVEL", help="the level of intervals (default 0.95)")


def add_cue_analysis(command: argparse.ArgumentParser, responses: str) -> Any:
    """Add the flags that `settings` and `choices` share. Give the `add` of their group, for the command's own."""
    add_files(command, responses)
    add = command.add_argument_group("analysis").add_argument
    add("--condition", required=True, nargs="+", metavar="COLUMN", help="the conditions")
    add_tests(add)
    add_contrast(add)
    add("--between", metavar="COLUMN", help="groups of observers, to compare in each --contrast")
    add("--protocol", choices=["calibrated", "published"], help="published follows Oruc et al. (2003) to the letter")
    add("--nonnegative", action=argparse.BooleanOptionalAction, help="limit optimal weights to 0 or more (default)")
    add("--max-conflict", type=float, metavar="X", help="the largest conflict that measures an SD (default: smallest)")
    add("--reported", metavar="COLUMN", help="which cue the observer was asked about")
    add("--bias-by", nargs="+", metavar="COLUMN", help="columns whose values each have their own constant error")
    add_insistence(add, "bias-by", "keep one constant error, even if it moves between blocks")
    add_insistence(add, "overdispersion", "take noise and counts not to vary between blocks")
    return add


def add_feature_analysis(command: argparse.ArgumentParser) -> Any:
    """Add the flags that `weights` and `drift` share. Give the `add` of their group, for the command's own."""
    add_files(command)
    add = command.add_argument_group("analysis").add_argument
    help_text = "the template's columns; x1..x20 is a range, and NAME=FIRST,SECOND two intervals on one row"
    add("--features", required=True, nargs="+", metavar="COLUMN", help=help_text)
    add("--ideal", nargs="+", type=number_or_word, metavar="W", help="each feature's ideal weight, or BLOCK=W,W,...")
    add("--category", metavar="COLUMN", help="the correct responses")
    add("--covariates", nargs="+", metavar="COLUMN", help="columns to fit that are not part of the template")
    add("--interval", metavar="COLUMN", help="with two rows per trial, the column that numbers the intervals")
    add("--trial", nargs="+", metavar="COLUMN", help="the columns that number the trials")
    add_choice_codes(add)
    add("--blank-features", choices=["error", "absent", "exclude"], help="what a blank feature means")
    add_confidence(add)
    add_jobs(add)
    return add
