"""Learn from the training data how to read X, for a model with groups or a formula.

The result is a coding. It is stored with the fit, so it is a dict of plain values:

    has_intercept
    names               the features' names
    formula             the coding of the fixed terms, from `formula.learn`, or None without a formula
    response            the column that the formula names as the response, or None
    counts              the expressions for the successes and the trials, if the formula has those, or None
    success_columns, trial_columns    the columns that those are read from
    offset              the coding of the formula's offset, or None
    columns, features   without a formula, the names of all the columns of X, and the features' positions among them
    groupings           a dict for each grouping, as `grouping_terms.py` lists it
"""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from cuewise import _table
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Bools
from cuewise.logistic._data import formula, grammar, grouping_terms, left_side
from cuewise.logistic._data.design import Coding
from cuewise.logistic._data.formula import INTERCEPT
from cuewise.logistic._data.grouping_terms import term_name


def learn_coding(
    table: pd.DataFrame, varying: Any, formula_text: Any, has_intercept: bool, is_used: Bools, y_name: Hashable
) -> Coding:
    """Give the coding for the classifier's options `varying` and `formula`, either of which may be None.

    `is_used` marks the rows that have any weight. A group with no such row is as good as unseen.
    """
    if formula_text is None:
        coding = _coding_from_columns(table, grouping_terms.of_options(table, varying), has_intercept)
    else:
        parsed = grammar.parse(formula_text)
        groupings = grouping_terms.of_formula(table, parsed.groupings, varying)
        coding = _coding_from_formula(table, parsed, groupings, has_intercept, y_name)
    grouping_terms.add_names_and_levels(coding["groupings"], table, is_used)
    return coding


def descriptions(coding: Coding) -> list[dict[str, Any]]:
    """Say how a model with a formula reads each column of its terms. One that is read in several ways has several."""
    found = list(coding["formula"]["inputs"].values())
    if coding["offset"] is not None:
        found += coding["offset"]["inputs"].values()
    for grouping in coding["groupings"]:
        if "formula" in grouping:
            found += grouping["formula"]["inputs"].values()
        else:
            found += [{"column": slope, "kind": "number"} for slope in grouping["slopes"]]
    return found


def columns_read(coding: Coding) -> list[Any]:
    """Give the columns that a model with a formula reads, once each, in the order of its terms."""
    columns = formula.columns_read(coding["formula"])
    if coding["offset"] is not None:
        columns += formula.columns_read(coding["offset"])
    for grouping in coding["groupings"]:
        if "formula" in grouping:
            columns += formula.columns_read(grouping["formula"])
        else:
            columns += grouping["slopes"]
        columns += grouping["columns"]
    return list(dict.fromkeys(columns))


def _coding_from_columns(table: pd.DataFrame, groupings: list[dict[str, Any]], has_intercept: bool) -> Coding:
    """Without a formula, every column that does not name groups is a feature."""
    group_columns = []
    for grouping in groupings:
        group_columns += grouping["columns"]
    for grouping in groupings:
        for slope in grouping["slopes"]:
            if slope in group_columns:
                raise ValueError(f"Column {slope!r} names groups, so it cannot be a slope too.")

    feature_positions = [position for position, name in enumerate(table) if name not in group_columns]
    return {
        "formula": None,
        "response": None,
        "counts": None,
        "success_columns": [],
        "trial_columns": [],
        "offset": None,
        "groupings": groupings,
        "columns": [_table.built_in(name) for name in table],
        "features": feature_positions,
        "names": [term_name(table.columns[position]) for position in feature_positions],
        "has_intercept": has_intercept,
    }


def _coding_from_formula(
    table: pd.DataFrame,
    parsed: grammar.ParsedFormula,
    groupings: list[dict[str, Any]],
    has_intercept: bool,
    y_name: Hashable,
) -> Coding:
    answers = [parsed.response] if parsed.counts is None else left_side.columns_of(parsed.counts.successes, table)
    trial_columns = [] if parsed.counts is None else left_side.columns_of(parsed.counts.trials, table)
    terms = parsed.fixed_terms
    if grammar.has_dot(terms):
        taken = [
            *answers,
            *trial_columns,
            y_name,
            *(column for grouping in groupings for column in grouping["columns"]),
        ]
        terms = grammar.with_dot_as(terms, other_columns(table, taken))
    fixed = formula.learn(terms if has_intercept else f"{terms} - 1", table)
    coding = {
        "formula": fixed,
        "response": parsed.response,
        "counts": None if parsed.counts is None else tuple(parsed.counts),
        "success_columns": [] if parsed.counts is None else answers,
        "trial_columns": trial_columns,
        "offset": None if parsed.offset is None else formula.learn_number(parsed.offset, table),
        "groupings": groupings,
        "names": [name for name in fixed["names"] if name != INTERCEPT],
        "has_intercept": INTERCEPT in fixed["names"],
    }
    on_right = [str(column) for column in columns_read(coding)]
    for name in answers:
        if name is not None and str(name) in on_right:
            raise OptionError(named("formula"), f" has the response, {name!r}, on both sides. Keep it on the left.")
    return coding


def other_columns(table: pd.DataFrame, taken: list[Any]) -> list[str]:
    """Give the columns that a dot stands for. A single label, such as the name of the one file, can have no weight."""
    names = {str(name) for name in taken if name is not None}
    others = [name for name in table.columns if str(name) not in names]

    def is_one_label(name: Any) -> bool:
        values = _table.column(table, name)
        return values.dtype.kind == "O" and values.nunique() == 1

    return [str(name) for name in others if not is_one_label(name)]
