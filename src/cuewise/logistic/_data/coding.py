"""Learn from the training data how to read X, for a model with groups or a formula.

The result is a coding. It is stored with the fit, so it is a dict of plain values:

    has_intercept
    names               the features' names
    formula             the coding of the fixed terms, from `formula.learn`, or None without a formula
    response            the column that the formula names as the response, or None
    columns, features   without a formula, the names of all the columns of X, and the features' positions among them
    groupings           a dict for each grouping

Each grouping has:

    name, columns       its name, and the columns that together name its groups
    levels              the labels of the groups, sorted
    terms               the names of the terms that vary
    formula or slopes   the coding of those terms, or the columns that a `Varying` named as its slopes
    contained           for each term, the terms that it contains
    correlated, scale, autoscale    as in `Varying`
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.text import label_text
from cuewise._core.typing import Bools
from cuewise._ext.regression import MAX_GROUPINGS
from cuewise.logistic._data import formula, grammar
from cuewise.logistic._data.design import Coding, find_column, group_labels
from cuewise.logistic._data.formula import INTERCEPT
from cuewise.priors import Varying


def learn_coding(table: pd.DataFrame, varying: Any, formula_text: Any, has_intercept: bool, is_used: Bools) -> Coding:
    """Give the coding for the classifier's options `varying` and `formula`, either of which may be None.

    `is_used` marks the rows that have any weight. A group with no such row is as good as unseen.
    """
    groupings = [_grouping_from_option(table, option) for option in _checked_varying(varying)]
    if formula_text is None:
        coding = _coding_from_columns(table, groupings, has_intercept)
    else:
        coding = _coding_from_formula(table, formula_text, groupings, has_intercept)
    checks.whole("The number of groupings", len(coding["groupings"]), low=0, high=MAX_GROUPINGS)

    earlier_column_sets = []
    for grouping in coding["groupings"]:
        columns = grouping["columns"]
        name = columns[0] if len(columns) == 1 else ":".join(map(label_text, columns))
        if set(columns) in earlier_column_sets or not grouping["terms"]:
            raise ValueError(
                f"Give {name!r} one set of varying terms. For no correlations, use correlated=False or (x || group)."
            )
        earlier_column_sets.append(set(columns))
        grouping["name"] = name
        grouping["levels"] = _sorted_levels(table, columns, is_used)
    return coding


def columns_read(coding: Coding) -> list[Any]:
    """Give the columns that a model with a formula reads, once each, in the order of its terms."""
    columns = formula.columns_read(coding["formula"])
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
        "groupings": groupings,
        "columns": [_table.built_in(name) for name in table],
        "features": feature_positions,
        "names": [_term_name(table.columns[position]) for position in feature_positions],
        "has_intercept": has_intercept,
    }


def _coding_from_formula(
    table: pd.DataFrame, formula_text: Any, groupings: list[dict[str, Any]], has_intercept: bool
) -> Coding:
    """The formula's own groupings follow the `groupings` of the option `varying`."""
    parsed = grammar.parse(formula_text)
    fixed_terms = parsed.fixed_terms if has_intercept else f"{parsed.fixed_terms} - 1"
    fixed = formula.learn(fixed_terms, table)
    coding = {
        "formula": fixed,
        "response": parsed.response,
        "groupings": groupings + [_grouping_from_formula(table, term) for term in parsed.groupings],
        "names": [name for name in fixed["names"] if name != INTERCEPT],
        "has_intercept": INTERCEPT in fixed["names"],
    }
    if parsed.response in [str(column) for column in columns_read(coding)]:
        raise OptionError(
            named("formula"), f" has the response, {parsed.response!r}, on both sides. Keep it on the left."
        )
    return coding


def _grouping_from_formula(table: pd.DataFrame, term: grammar.GroupTerm) -> dict[str, Any]:
    varying_terms = formula.learn(term.terms, table)
    return {
        "columns": [find_column(table, name) for name in term.columns],
        "formula": varying_terms,
        "terms": varying_terms["names"],
        "correlated": term.correlated,
        "scale": None,
        "autoscale": True,
        "contained": varying_terms["contained"],
    }


def _checked_varying(varying: Any) -> Sequence[Varying]:
    if varying is None:
        return []
    if isinstance(varying, Varying):
        return [varying]
    if not isinstance(varying, list | tuple) or not all(isinstance(option, Varying) for option in varying):
        raise OptionError(named("varying"), f' must be a list such as [priors.Varying("observer")]; got {varying!r}.')
    return varying


def _grouping_from_option(table: pd.DataFrame, option: Varying) -> dict[str, Any]:
    columns = _group_columns(table, option.group)
    slopes = [find_column(table, name, "slope") for name in _table.as_list(option.slopes)]
    if len(set(slopes)) < len(slopes):
        raise OptionError(named("slopes"), f" names a column twice: {_table.listing(slopes)}.")
    terms = [INTERCEPT] + [_term_name(slope) for slope in slopes]

    scale = None if option.scale is None else _checked_scales(option.scale, terms)
    autoscale = checks.one_of("autoscale", option.autoscale, (None, True, False))
    if autoscale is None:
        autoscale = scale is None
    return {
        "columns": columns,
        "slopes": slopes,
        "terms": terms,
        "contained": [[] for _ in terms],
        "scale": scale,
        "correlated": bool(checks.one_of("correlated", option.correlated, (True, False))),
        "autoscale": bool(autoscale),
    }


def _group_columns(table: pd.DataFrame, group: Any) -> list[Any]:
    """Find the one column or the several that `group` names. A tuple may itself be one column's name."""
    is_several = isinstance(group, list) or (isinstance(group, tuple) and group not in table.columns)
    if is_several and group:
        return [find_column(table, name) for name in group]
    return [find_column(table, group)]


def _checked_scales(scale: Any, terms: list[str]) -> list[float]:
    """Give the scale of the prior of each term's SD."""
    given = _table.finite("Varying's scale", _table.by_label("Varying's scale", scale, terms))
    has_right_shape = given.shape in ((), (len(terms),))
    if not has_right_shape or not np.all((given > 1e-30) & (given < 1e30)):
        raise ValueError(f"Varying's scale must be a positive number, or one for each of {_table.listing(terms)}.")
    return np.full(len(terms), given).tolist()


def _sorted_levels(table: pd.DataFrame, columns: list[Any], is_used: Bools) -> list[Any]:
    codes, labels = group_labels(table, columns)
    used_labels = [labels[code] for code in np.unique(codes[is_used])]
    return [used_labels[index] for index in _table.fixed_order(used_labels)]


def _term_name(column: Any) -> str:
    return f"x{column}" if isinstance(column, int | np.integer) else str(column)
