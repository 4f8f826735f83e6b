"""Read a user's X as features and groups, in the same way at `fit` and afterwards.

A grouping divides the rows into groups, such as observers, which are called its levels. Some terms then vary between
the levels. What `fit` learned about reading X is a coding, whose entries are listed in `coding.py`.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from cuewise import _table
from cuewise._core.typing import Floats, Ints
from cuewise.logistic._data import formula, variables
from cuewise.logistic._data.formula import INTERCEPT
from cuewise.logistic._data.variables import positions_with_new_last

Coding = dict[str, Any]
_MANY_COLUMNS = 5  # past which it is quicker to take them all at once, if none needs converting


class GroupRows(NamedTuple):
    """What one grouping reads from each row of X."""

    level: Ints  # each row's position in a list of the fit's levels, followed by the `unseen` ones
    values: Floats  # of the terms that vary, [row, term]
    unseen: list[Any]  # the labels of groups that the fit never saw


class Inputs(NamedTuple):
    """X as the model takes it."""

    features: Any  # [row, feature], dense or sparse
    groups: Sequence[GroupRows] = ()  # one for each grouping
    offset: Floats | None = None  # which is added to each row's linear predictor

    def subset(self, rows: Ints) -> "Inputs":
        groups = [GroupRows(group.level[rows], group.values[rows], group.unseen) for group in self.groups]
        return Inputs(self.features[rows], groups, None if self.offset is None else self.offset[rows])

    def keys(self) -> Any:
        """Give a matrix whose rows are equal only where the model cannot tell them apart."""
        if not self.groups and self.offset is None:
            return self.features
        columns = [self.features] if self.offset is None else [self.features, self.offset]
        for group in self.groups:
            columns += [group.level, group.values]
        return np.column_stack(columns)


def as_frame(X: Any) -> pd.DataFrame:
    """Give X as a table, which is what groups and formulas are read from."""
    if sparse.issparse(X):
        raise ValueError("With varying effects or a formula, X must be a table or a dense array, and not sparse.")
    table = _table.as_pandas(X)
    if isinstance(table, pd.DataFrame):
        return _table.as_table(table)
    if np.ndim(X) != 2:
        raise ValueError(f"X must be a table or a 2-D array; got {np.ndim(X)} dimension(s).")
    return pd.DataFrame(X).infer_objects()


def read_inputs(table: pd.DataFrame, coding: Coding) -> Inputs:
    if coding["formula"] is None:
        features = _numeric_columns(table, table.columns[coding["features"]])
    else:
        is_feature = np.array([name != INTERCEPT for name in coding["formula"]["names"]], bool)
        features = formula.apply(coding["formula"], table)[:, is_feature]
    groups = [_read_grouping(table, grouping) for grouping in coding["groupings"]]
    offset = None if coding["offset"] is None else formula.apply(coding["offset"], table)[:, 0]
    return Inputs(features, groups, offset)


def contained(coding: Coding | None) -> list[list[int]]:
    """List for each feature the features that it contains, as x:c contains x. Without a formula, give an empty list."""
    if coding is None or coding["formula"] is None:
        return []
    # The formula's columns start with the intercept, if there is one, and that is not a feature.
    first_feature = 1 if coding["has_intercept"] else 0
    by_feature = []
    for columns in coding["formula"]["contained"][first_feature:]:
        by_feature.append([column - first_feature for column in columns])
    return by_feature


def find_column(table: pd.DataFrame, column: Any, role: str = "group") -> Any:
    """Give the name of a column that is asked for by its name or, failing that, by its position."""
    if isinstance(column, Hashable) and column in table.columns:
        return _table.built_in(column)
    n_columns = table.shape[1]
    is_integer = isinstance(column, int | np.integer) and not isinstance(column, bool)
    if is_integer and -n_columns <= column < n_columns:
        return _table.built_in(table.columns[column])
    raise _table.unknown("column", column, table.columns, f" in X, for the {role}")


def group_labels(table: pd.DataFrame, columns: list[Any]) -> tuple[Ints, list[Any]]:
    """Give each row's position among the distinct groups, and their labels. Several columns give tuples as labels."""
    by_column = [_table.labels(table, find_column(table, column), as_written=True) for column in columns]
    for column, (codes, _) in zip(columns, by_column, strict=True):
        blank_rows = np.flatnonzero(codes < 0)
        if blank_rows.size:
            raise ValueError(
                f"The group in column {column!r} is blank in {blank_rows.size:,} row(s), first in row "
                f"{table.index[blank_rows[0]]}. Give each row a group, or drop those rows. A new label is a new group."
            )
    if len(columns) == 1:
        return by_column[0]
    return _table.labels(table, columns, quiet=True, as_written=True)  # each column has given its warnings already


def _read_grouping(table: pd.DataFrame, grouping: dict[str, Any]) -> GroupRows:
    codes, labels = group_labels(table, grouping["columns"])
    level_of_label, unseen = positions_with_new_last(labels, grouping["levels"])
    if "formula" in grouping:
        values = formula.apply(grouping["formula"], table)
    else:
        slope_columns = [find_column(table, name, "slope") for name in grouping["slopes"]]
        values = np.column_stack([np.ones(len(table)), _numeric_columns(table, slope_columns)])
    return GroupRows(level_of_label[codes], values, unseen)


def _numeric_columns(table: pd.DataFrame, columns: Any) -> Floats:
    """Give these columns as finite numbers, [row, column]."""
    if len(columns) > _MANY_COLUMNS:
        chosen = table[list(columns)]
        if chosen.shape[1] == len(columns) and (chosen.dtypes == np.float64).all():
            matrix = np.ascontiguousarray(chosen)
            if np.isfinite(matrix).all():
                return matrix

    matrix = np.empty((len(table), len(columns)))
    for position, name in enumerate(columns):
        matrix[:, position] = _table.finite(f"Column {name!r} of X", variables.numbers(table, name))
    return matrix
