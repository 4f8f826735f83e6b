"""From a user's X to features and groups, in the same way at `fit` and afterwards.

A coding is what `fit` learned about that. It is stored, so it is a dict of plain values.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from cuewise import _table
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.text import label_text
from cuewise._core.typing import Floats, Ints
from cuewise._ext.regression import MAX_GROUPINGS
from cuewise.logistic._data import formula as _formula
from cuewise.logistic._data import grammar
from cuewise.logistic._data.basis import constant_among
from cuewise.logistic._data.formula import INTERCEPT
from cuewise.priors import Varying

Coding = dict[str, Any]

_MOST_OFFSET = 3  # in SDs. Evenly spaced levels from zero have under 2


class GroupRows(NamedTuple):
    """`level` indexes the fit's levels, and past them the `unseen` labels."""

    level: Ints
    values: Floats  # [row, term]
    unseen: list[Any]


class Inputs(NamedTuple):
    features: Any
    groups: Sequence[GroupRows] = ()

    def subset(self, rows: Ints) -> "Inputs":
        groups = [one._replace(level=one.level[rows], values=one.values[rows]) for one in self.groups]
        return Inputs(self.features[rows], groups)

    def keys(self) -> Any:
        """Give a matrix whose rows are equal only where the model cannot tell them apart."""
        parts = [part for group in self.groups for part in (group.level, group.values)]
        return np.column_stack([self.features, *parts]) if parts else self.features


def as_frame(X: Any) -> pd.DataFrame:
    if sparse.issparse(X):
        raise ValueError("With varying effects or a formula, X must be a table or a dense array, and not sparse.")
    if isinstance(table := _table.as_pandas(X), pd.DataFrame):
        return _table.as_table(table)
    if np.ndim(X) != 2:
        raise ValueError(f"X must be a table or a 2-D array; got {np.ndim(X)} dimension(s).")
    return pd.DataFrame(X).infer_objects()


def learn(table: pd.DataFrame, varying: Any, formula: Any, has_intercept: bool, is_used: Any) -> Coding:
    """`is_used` marks the rows that have weight. A group with none is as good as unseen."""
    options = [varying] if isinstance(varying, Varying) else [] if varying is None else varying
    if not isinstance(options, list | tuple) or not all(isinstance(one, Varying) for one in options):
        raise OptionError(named("varying"), f' must be a list such as [priors.Varying("observer")]; got {varying!r}.')
    coding: Coding = {"formula": None, "response": None, "groupings": [_from_option(table, one) for one in options]}
    if formula is None:
        grouped = [column for grouping in coding["groupings"] for column in grouping["columns"]]
        coding["columns"] = [_table.built_in(name) for name in table]
        coding["features"] = [position for position, name in enumerate(table) if name not in grouped]
        coding["names"] = [_name(table.columns[position]) for position in coding["features"]]
        if both := [name for grouping in coding["groupings"] for name in grouping["slopes"] if name in grouped]:
            raise ValueError(f"Column {both[0]!r} names groups, so it cannot be a slope too.")
    else:
        response, fixed, groups = grammar.parse(formula)
        coding["response"] = response
        coding["formula"] = _formula.learn(fixed if has_intercept else f"{fixed} - 1", table)
        coding["names"] = [name for name in coding["formula"]["names"] if name != INTERCEPT]
        has_intercept = INTERCEPT in coding["formula"]["names"]
        for columns, terms, correlated in groups:
            own = _formula.learn(terms, table)
            coding["groupings"].append(
                {"columns": [_locate(table, name) for name in columns], "formula": own, "terms": own["names"]}
                | {"correlated": correlated, "scale": None, "autoscale": True, "contained": own["contained"]}
            )
        if response is not None and response in map(str, columns_read(coding)):
            raise OptionError(named("formula"), f" has the response, {response!r}, on both sides. Keep it on the left.")
    checks.whole("The number of groupings", len(coding["groupings"]), low=0, high=MAX_GROUPINGS)
    names = []
    for grouping in coding["groupings"]:
        columns = grouping["columns"]
        grouping["name"] = name = columns[0] if len(columns) == 1 else ":".join(map(label_text, columns))
        if set(columns) in names or not grouping["terms"]:
            fix = "For no correlations, use correlated=False or (x || group)."
            raise ValueError(f"Give {name!r} one set of varying terms. {fix}")
        names.append(set(columns))
        codes, labels = _levels(table, columns)
        used = [labels[code] for code in np.unique(codes[is_used])]
        grouping["levels"] = [used[index] for index in _table.fixed_order(used)]
    return coding | {"has_intercept": has_intercept}


def _from_option(table: pd.DataFrame, option: Varying) -> dict[str, Any]:
    group: Any = option.group
    is_several = isinstance(group, list) or (isinstance(group, tuple) and group not in table.columns)
    columns = [_locate(table, name) for name in (group if is_several and group else [group])]
    slopes = [_locate(table, name, "slope") for name in _table.as_list(option.slopes)]
    if len(set(slopes)) < len(slopes):
        raise OptionError(named("slopes"), f" names a column twice: {_table.listing(slopes)}.")
    terms = [INTERCEPT, *map(_name, slopes)]
    scale = None
    if option.scale is not None:
        given = _table.finite("Varying's scale", _table.by_label("Varying's scale", option.scale, terms))
        if given.shape not in ((), (len(terms),)) or not np.all((given > 1e-30) & (given < 1e30)):
            raise ValueError(f"Varying's scale must be a positive number, or one for each of {_table.listing(terms)}.")
        scale = np.full(len(terms), given).tolist()
    autoscale = checks.one_of("autoscale", option.autoscale, (None, True, False))
    return {
        "columns": columns,
        "slopes": slopes,
        "terms": terms,
        "contained": [[] for _ in terms],
        "scale": scale,
        "correlated": bool(checks.one_of("correlated", option.correlated, (True, False))),
        "autoscale": scale is None if autoscale is None else bool(autoscale),
    }


def columns_read(coding: Coding) -> list[Any]:
    """Give the columns that a formula reads, in the order of its terms."""
    found = _formula.columns_read(coding["formula"])
    for grouping in coding["groupings"]:
        found += _formula.columns_read(grouping["formula"]) if "formula" in grouping else grouping["slopes"]
        found += grouping["columns"]
    return list(dict.fromkeys(found))


def contained(coding: Coding | None) -> list[list[int]]:
    """Give for each feature those of the terms that it contains. The intercept, which comes first, is no feature."""
    if coding is None or coding["formula"] is None:
        return []
    first = int(coding["has_intercept"])
    return [[index - first for index in own] for own in coding["formula"]["contained"][first:]]


def _locate(table: pd.DataFrame, column: Any, kind: str = "group") -> Any:
    """Find a column by its name or, failing that, its position."""
    if isinstance(column, Hashable) and column in table.columns:
        return _table.built_in(column)
    if (
        isinstance(column, int | np.integer)
        and not isinstance(column, bool)
        and -table.shape[1] <= column < table.shape[1]
    ):
        return _table.built_in(table.columns[column])
    raise _table.unknown("column", column, table.columns, f" in X, for the {kind}")


def _name(column: Any) -> str:
    return f"x{column}" if isinstance(column, int | np.integer) else str(column)


def _levels(table: pd.DataFrame, columns: list[Any]) -> tuple[Ints, list[Any]]:
    parts = [_table.labels(table, _locate(table, column)) for column in columns]
    for column, (codes, _) in zip(columns, parts, strict=True):
        if (blank := np.flatnonzero(codes < 0)).size:
            raise ValueError(
                f"The group in column {column!r} is blank in {blank.size:,} row(s), first in row "
                f"{table.index[blank[0]]}. Give each row a group, or drop those rows. A new label is a new group."
            )
    return parts[0] if len(parts) == 1 else _table.labels(table, columns, quiet=True)


def read(table: pd.DataFrame, coding: Coding) -> Inputs:
    if coding["formula"] is None:
        features = _numbers(table, table.columns[coding["features"]])
    else:
        is_feature = np.array([name != INTERCEPT for name in coding["formula"]["names"]], bool)
        features = _formula.apply(coding["formula"], table)[:, is_feature]
    groups = []
    for grouping in coding["groupings"]:
        codes, labels = _levels(table, grouping["columns"])
        place = _table.positions_among(labels, grouping["levels"])
        unseen = [label for label, at in zip(labels, place, strict=True) if at < 0]
        place[place < 0] = len(grouping["levels"]) + np.arange(len(unseen))
        if "formula" in grouping:
            values = _formula.apply(grouping["formula"], table)
        else:
            slopes = _numbers(table, [_locate(table, name, "slope") for name in grouping["slopes"]])
            values = np.column_stack([np.ones(len(table)), slopes])
        groups.append(GroupRows(place[codes], values, unseen))
    return Inputs(features, groups)


def _numbers(table: pd.DataFrame, columns: Any) -> Floats:
    found = np.empty((len(table), len(columns)))
    for position, name in enumerate(columns):
        found[:, position] = _table.finite(f"Column {name!r} of X", _table.numeric(table, name))
    return found


def far_slopes(coding: Coding, design: Inputs) -> str:
    """Find a slope that the user's own model has turn about a zero that is far from the data."""
    for grouping, rows in zip(coding["groupings"], design.groups, strict=True):
        is_centred = grouping["correlated"] and grouping["autoscale"] and grouping["scale"] is None
        if is_centred and constant_among(rows.values) is not None:
            continue
        mean, sd = np.abs(rows.values.mean(axis=0)), rows.values.std(axis=0)
        is_far = (mean > _MOST_OFFSET * sd) & (sd > 1e-12 * mean) & ~np.isin(rows.values, (0, 1)).all(axis=0)
        if is_far.any():
            term, size = grouping["terms"][is_far.argmax()], (mean[is_far] / sd[is_far])[0]
            return (
                f"{term!r} has a mean {size:.0f} SDs from zero, and this model has the slopes of each "
                f"{grouping['name']!r} turn about that zero. If they should turn within the data, subtract its mean."
            )
    return ""


def require_repeats(coding: Coding, design: Inputs, weights: Floats) -> None:
    for grouping, rows in zip(coding["groupings"], design.groups, strict=True):
        name, levels = grouping["name"], grouping["levels"]
        if len(levels) < 2:
            raise ValueError(
                f"The grouping {name!r} has only one level, {levels[0]!r}, so it shows no variation between groups. "
                "Leave it out."
            )
        if np.bincount(rows.level, weights).max() <= 1 and np.bincount(rows.level, weights > 0).max() <= 1:
            raise ValueError(
                f"The grouping {name!r} has a level for each row, and one trial cannot show a group's effect. Is it a "
                "trial number or a measurement?"
            )
