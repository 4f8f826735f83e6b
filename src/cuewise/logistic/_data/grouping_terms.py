"""The groupings of a coding, from the option `varying` and from a formula. Each is a dict of plain values:

name, columns       its name, and the columns that together name its groups
levels              the labels of the groups, sorted
terms               the names of the terms that vary
formula or slopes   the coding of those terms, or the columns that a `Varying` named as its slopes
contained           for each term, the terms that it contains
correlated, scale, autoscale    as in `Varying`
df                  the degrees of freedom of the SDs' prior, if it has a `scale`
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
from cuewise.logistic._data import formula, grammar, variables
from cuewise.logistic._data.design import find_column, group_labels
from cuewise.logistic._data.formula import INTERCEPT
from cuewise.priors import Varying

GroupingTerms = dict[str, Any]


def of_options(table: pd.DataFrame, varying: Any) -> list[GroupingTerms]:
    return [_of_option(table, option, takes_factors=False) for option in _checked_varying(varying)]


def of_formula(table: pd.DataFrame, terms: list[grammar.GroupTerm], varying: Any) -> list[GroupingTerms]:
    """The formula's groupings follow those of `varying`. A `Varying` for one of the formula's only sets its prior."""
    own = _with_single_terms_joined(table, [_of_term(table, term) for term in terms])
    others = []
    for option in _checked_varying(varying):
        columns = set(_group_columns(table, option.group))
        same = [grouping for grouping in own if set(grouping["columns"]) == columns]
        if same and option.scale is not None and not _table.as_list(option.slopes):
            for grouping in same:
                set_prior(grouping, option.scale, option.autoscale)
        else:
            others.append(_of_option(table, option, takes_factors=True))
    return others + own


def add_names_and_levels(groupings: list[GroupingTerms], table: pd.DataFrame, is_used: Bools) -> None:
    """As in lme4, a second set of terms for the groups g is called g.1."""
    checks.whole("The number of groupings", len(groupings), low=0, high=MAX_GROUPINGS)
    for place, grouping in enumerate(groupings):
        columns = grouping["columns"]
        name = columns[0] if len(columns) == 1 else ":".join(map(label_text, columns))
        earlier = [other for other in groupings[:place] if set(other["columns"]) == set(columns)]
        if not grouping["terms"] or any(set(other["terms"]) & set(grouping["terms"]) for other in earlier):
            raise ValueError(
                f"Give {name!r} one set of varying terms, or sets that share none, as in (1 | group) + (0 + x | group)."
            )
        grouping["name"] = f"{name}.{len(earlier)}" if earlier else name
        grouping["levels"] = _sorted_levels(table, columns, is_used)


def set_prior(grouping: GroupingTerms, scale: Any, autoscale: Any, df: float = np.inf) -> None:
    checks.one_of("autoscale", autoscale, (None, True, False))
    grouping["scale"] = None if scale is None else _checked_scales(scale, grouping["terms"])
    grouping["autoscale"] = scale is None if autoscale is None else bool(autoscale)
    grouping["df"] = df


def term_name(column: Any) -> str:
    return f"x{column}" if isinstance(column, int | np.integer) else str(column)


def _of_term(table: pd.DataFrame, term: grammar.GroupTerm) -> GroupingTerms:
    varying_terms = formula.learn(term.terms, table)
    grouping = {
        "columns": [find_column(table, name) for name in term.columns],
        "formula": varying_terms,
        "terms": varying_terms["names"],
        "correlated": term.correlated,
        "contained": varying_terms["contained"],
    }
    set_prior(grouping, None, None)
    return grouping


def _with_single_terms_joined(table: pd.DataFrame, groupings: list[GroupingTerms]) -> list[GroupingTerms]:
    """Make (1 | g) + (0 + x | g) the one grouping (x || g), which it is."""
    joined: list[GroupingTerms] = []
    for grouping in groupings:
        for place, earlier in enumerate(joined):
            if both := _as_one(table, earlier, grouping):
                joined[place] = both
                break
        else:
            joined.append(grouping)
    return joined


def _as_one(table: pd.DataFrame, first: GroupingTerms, second: GroupingTerms) -> GroupingTerms | None:
    has_correlations = any(one["correlated"] and len(one["terms"]) > 1 for one in (first, second))
    if has_correlations or first["columns"] != second["columns"]:
        return None
    terms = first["terms"] + second["terms"]
    text = f"{first['formula']['typed']} + {second['formula']['typed']} + {int(INTERCEPT in terms)}"
    both = _of_term(table, grammar.GroupTerm(first["columns"], text, correlated=False))
    # Beside an intercept, a factor would lose one of its columns.
    return both if sorted(both["terms"]) == sorted(terms) else None


def _checked_varying(varying: Any) -> Sequence[Varying]:
    if varying is None:
        return []
    if isinstance(varying, Varying):
        return [varying]
    if not isinstance(varying, list | tuple) or not all(isinstance(option, Varying) for option in varying):
        raise OptionError(named("varying"), f' must be a list such as [priors.Varying("observer")]; got {varying!r}.')
    return varying


def _of_option(table: pd.DataFrame, option: Varying, *, takes_factors: bool) -> GroupingTerms:
    columns = _group_columns(table, option.group)
    slopes = [find_column(table, name, "slope") for name in _table.as_list(option.slopes)]
    if len(set(slopes)) < len(slopes):
        raise OptionError(named("slopes"), f" names a column twice: {_table.listing(slopes)}.")
    correlated = bool(checks.one_of("correlated", option.correlated, (True, False)))

    if takes_factors and any(_is_factor(table, slope) for slope in slopes):
        terms = " + ".join(grammar.quoted(slope) for slope in slopes)
        grouping = _of_term(table, grammar.GroupTerm(columns, terms, correlated))
    else:
        names = [INTERCEPT] + [term_name(slope) for slope in slopes]
        grouping = {"columns": columns, "slopes": slopes, "terms": names, "contained": [[] for _ in names]}
    grouping["correlated"] = correlated
    set_prior(grouping, option.scale, option.autoscale)
    return grouping


def _is_factor(table: pd.DataFrame, name: Any) -> bool:
    return variables.describe(table, name, "value")["kind"] == "label"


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
