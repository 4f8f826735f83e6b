"""Reading the trial files that a command names. Each function uses up its flags, and leaves the library's options."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise.cli import _steps, _words
from cuewise.cli._command import Typed
from cuewise.trials import read_trials
from cuewise.trials._prepare import prepare
from cuewise.trials._sheet import name_key

_SELECTED = "selected by where"


def trials(options: Typed, *, numeric: Sequence[str], labels: Sequence[str] = ()) -> pd.DataFrame:
    """`numeric` names columns, and `labels` the options, besides the observer, that name columns of labels.

    Any list in the option "steps" gets a sentence for each step of the preparation.
    """
    columns = [
        column for name in ("response", "observer", *labels) for column in _table.as_list(options.get(name) or [])
    ]
    recipe = _steps.taken_from(options)._replace(
        columns=columns, numeric=numeric, text=options.get("observer") or [], missed=options.get("missed", [])
    )
    # History is taken before any trial is left out, so its analysis is given the others too.
    needs_all_trials = isinstance(options.get("history"), dict)
    prepared = prepare(options.pop("files"), recipe, response=options["response"] if needs_all_trials else None)
    options.pop("steps", []).extend(_steps.sentences(recipe, prepared, [*columns, *numeric]))

    table, is_selected = prepared.table, prepared.is_selected
    if needs_all_trials and not is_selected.all():
        observer, _ = _table.groups(table, options.get("observer"))
        table = table.assign(**{_SELECTED: is_selected})[np.isin(observer, observer[is_selected])]
        options["where"] = {_SELECTED: True}
    else:
        table = prepared.trials()
    for name in ("observer", *labels):
        if isinstance(options.get(name), list) and len(options[name]) == 1:
            options[name] = options[name][0]  # or its labels would be tuples of one
    responses = table[_table.as_list(options["response"])[0]]
    if "missed" in options:
        options["missed"] = [_words.value_in(responses, word) for word in options["missed"]]
    if "positive" in options:
        is_a_category = "category" in options and (isinstance(options.get("ordered"), list) or "rating" in labels)
        coded = table[options["category"]] if is_a_category else responses
        options["positive"] = _words.value_in(coded, options["positive"])
    if isinstance(options.get("ordered"), list):
        scale = table[options["rating"]] if "rating" in options else responses
        words = _words.items(options["ordered"][0]) if len(options["ordered"]) == 1 else options["ordered"]
        options["ordered"] = [_words.value_in(scale, word) for word in words] or True
    return table


def count_columns(options: Typed) -> list[str]:
    """Give the columns that must be numbers because the rows are counts."""
    if "n_trials" not in options:
        return []
    return (
        [options["n_trials"]]
        if isinstance(options.get("ordered"), list)
        else [options["response"], options["n_trials"]]
    )


def has_column(options: Typed, name: str) -> bool:
    recipe = _steps.taken_from(dict(options))._replace(numeric=[])
    with warnings.catch_warnings(action="ignore"):  # the trials are read again, with their warnings
        table = prepare(options["files"], recipe).table
    return name_key(name) in map(name_key, table.columns)


def observers(path: str, observer: list[str]) -> pd.DataFrame:
    """Read the table of observers. Their labels stay as typed, as those of the trials do."""
    table = read_trials(path, numeric=[])
    spelt = [name for name in table.columns if name_key(name) in map(name_key, [*observer, "observer"])]
    return read_trials(path, text=spelt).iloc[:, :-1]  # without the file's own name


# Cues


def cue_columns(options: Typed, flag: str) -> list[str]:
    """Read --target or --stimulus: a column, one for each cue or, of a target, a number. Give the columns."""
    words = options.get(flag, [])
    if not words:
        return []
    if len(words) > 1 or "=" in words[0]:
        options[flag] = _words.pairs(flag, words)
        return list(options[flag].values())
    options[flag] = words[0]
    if flag == "target":
        with suppress(ValueError):
            options[flag] = float(words[0])
            return []
    return words


def name_conditions(options: Typed, table: pd.DataFrame, flag: str) -> None:
    """Turn the typed names of conditions, in --combined and in the flag that has a column for each cue, into labels."""
    conditions = _table.labels(table, options["condition"])[1]
    if "combined" in options:
        options["combined"] = _words.combinations(options["combined"], conditions)
    if not isinstance(options.get(flag), dict):
        return
    parts = [part for label in conditions for part in _words.parts_of(label)]

    def as_labelled(cue: str) -> Any:
        return next((part for part in parts if _words.is_part(cue, part)), cue)

    options[flag] = {as_labelled(cue): column for cue, column in options[flag].items()}


# Features


def feature_trials(options: Typed, *, labels: Sequence[str] = ()) -> pd.DataFrame:
    """Read the trials of an analysis of feature weights, with its --features, --covariates and --ideal."""
    for name in ("features", "covariates"):
        options[name] = _words.expand_ranges(options.get(name, []))
    columns = options["features"]
    if all("=" in word and "," in word for word in columns):  # two intervals on one row
        options["features"] = {name: _words.items(pair) for name, pair in _words.pairs("features", columns).items()}
        columns = [column for pair in options["features"].values() for column in pair]
    if any("=" in word for word in options.get("history", [])):
        options["history"] = _words.history(options["history"])
    numeric = [*columns, *options["covariates"]]
    table = trials(options, numeric=numeric, labels=["block", "category", "interval", "trial", "session", *labels])

    if any(isinstance(word, str) for word in options.get("ideal", [])):  # weights for each block
        blocks = _table.groups(table, options.get("block", options.get("session")))[1]
        by_block = _words.numbers("ideal", [str(word) for word in options["ideal"]], several=True)
        options["ideal"] = {_words.label("block", word, blocks): weights for word, weights in by_block.items()}
    return table
