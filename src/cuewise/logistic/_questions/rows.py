"""The rows that a question is about: their trials, their cells, and what they would be with other values."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import compress, product
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from cuewise import _table
from cuewise._analysis.tables import Row
from cuewise._core import checks
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Floats, Ints
from cuewise.logistic._data import coding as codings
from cuewise.logistic._data import left_side, variables
from cuewise.logistic._data.design import Inputs, as_frame
from cuewise.logistic._data.grammar import Counts
from cuewise.logistic._inference.reading import ReadingMixin

PREDICTED = "predicted"
_MOST_SETTINGS = 10_000  # of `at`


class Cells(NamedTuple):
    """The combinations of `by` that have any trials, in order."""

    of_row: Ints
    labels: list[Row]  # each cell's value in each column
    trials: Floats

    @classmethod
    def of(cls, of_row: Ints, labels: list[Row], trials_by_row: Floats) -> Self:
        """Drop the cells that have no trials. Their rows add nothing to whichever cell they then fall in."""
        trials = np.bincount(of_row, trials_by_row).astype(float)
        place = np.maximum(np.cumsum(trials > 0) - 1, 0)
        return cls(place[of_row], list(compress(labels, trials)), trials[trials > 0])


class Rows:
    """`table` is the user's X, which may have more columns than the model reads, and `trials` is each row's weight."""

    def __init__(self, model: ReadingMixin, X: Any, sample_weight: Any) -> None:
        check_is_fitted(model, "coef_draws_")
        self.model, self._coding = model, model._fitted["coding"]
        self.has_formula = self._coding is not None and self._coding["formula"] is not None
        self.groupings: list[list[Any]] = [own["columns"] for own in self._coding["groupings"]] if self._coding else []
        self.table = self._as_table(X)
        self.trials = _table.row_weights(_table.per_row("sample_weight", sample_weight, X), len(self.table))
        if self.has_counts and sample_weight is None:
            self.trials = self.trials * left_side.numbers_in(Counts(*self._coding["counts"]).trials, self.table)
            if not (np.all(self.trials >= 0) and self.trials.any()):
                raise ValueError("The formula's counts must not be negative, and some row must have trials.")

    def _as_table(self, X: Any) -> pd.DataFrame:
        if sparse.issparse(X):
            checks.fits_in_memory("A dense copy of X", 3 * prod(X.shape), "Pass a sample of its rows.")
            X = X.toarray()
        table = as_frame(X)
        if not len(table):
            raise ValueError("X has no rows.")
        names = getattr(self.model, "feature_names_in_", [])
        is_bare = not self.has_formula and not isinstance(_table.as_pandas(X), pd.DataFrame)
        return table.set_axis(names, axis=1) if is_bare and len(names) == table.shape[1] else table

    @property
    def has_counts(self) -> bool:
        return bool(
            self.has_formula and self._coding["counts"] and set(self._coding["trial_columns"]) <= set(self.table)
        )

    @property
    def has_responses(self) -> bool:
        if self.has_counts:
            return set(self._coding["success_columns"]) <= set(self.table)
        return self.has_formula and self._coding["response"] in list(self.table)

    def is_calibration(self, by: Any) -> bool:
        return isinstance(by, str) and by == PREDICTED and PREDICTED not in self.table

    @property
    def columns_read(self) -> list[Any]:
        if self.has_formula:
            return codings.columns_read(self._coding)
        return list(getattr(self.model, "feature_names_in_", self.table.columns))

    @property
    def predictors(self) -> list[Any]:
        """The columns of the population's terms."""
        if self.has_formula:
            return list(dict.fromkeys(own["column"] for own in self._coding["formula"]["inputs"].values()))
        return [name for name in self.columns_read if not self.names_groups(name)]

    def names_groups(self, column: Any) -> bool:
        return any(column in columns for columns in self.groupings)

    def name_of(self, column: Any, known: list[Any], place: str) -> Any:
        """Find a column by its name. An array's is its position, or "x0" as in `terms_`."""
        for name in known:
            is_position = isinstance(name, int | np.integer)
            if isinstance(column, Hashable) and (column == name or (is_position and column == f"x{name}")):
                return _table.built_in(name)
        raise _table.unknown("column", column, known, place)

    def term(self, column: Any) -> Any:
        """Find a column whose value the model reads."""
        return self.name_of(column, self.columns_read, " that the model reads")

    def levels(self, column: Any) -> list[Any] | None:
        """Give a factor's levels, with the reference first, or None for a number. A column of 0 and 1 is a factor."""
        for description in codings.descriptions(self._coding) if self.has_formula else []:
            if description["column"] == column and description["kind"] in ("logical", "truth"):
                return [False, True]
            if description["column"] == column and description["kind"] == "label":
                return list(description["labels"])
        values = _table.column(self.table, column)
        if column not in self.predictors and self.names_groups(column):
            return self._sorted_labels(column)[1]
        if not pd.api.types.is_numeric_dtype(values) and values.dtype.kind != "m":
            return None if pd.to_numeric(values, errors="coerce").notna().all() else self._sorted_labels(column)[1]
        numbers = self.numbers(column)
        is_indicator = np.all((numbers == 0) | (numbers == 1)) and np.ptp(numbers) == 1
        return [values.dtype.type(n).item() for n in (0, 1)] if is_indicator else None

    def shown_levels(self, column: Any) -> list[Any] | None:
        """For a reader, any number that takes just two values is a factor too."""
        if (levels := self.levels(column)) is not None:
            return levels
        values = np.unique(self.numbers(column))
        return values.tolist() if values.size == 2 else None

    def is_factor(self, column: Any) -> bool:
        """Say whether the model could take no value between those of this column."""
        if column not in self.predictors and self.names_groups(column):
            return True
        descriptions = codings.descriptions(self._coding) if self.has_formula else []
        return any(own["column"] == column and own["kind"] in ("label", "logical", "truth") for own in descriptions)

    def numbers(self, column: Any) -> Floats:
        return _table.finite(f"Column {column!r}", variables.numbers(self.table, column))

    def read(self, changes: Mapping[Any, Any], groups: str, table: pd.DataFrame | None = None) -> Inputs:
        """Code the table, or some of its rows, with other values in some columns."""
        table = self.table if table is None else table
        design = self._coded(table, changes, groups)
        # A number that names groups too, as a day may, moves along its slope. The rows stay in their groups.
        staying = [name for name in changes if self.names_groups(name) and name in table and not self.is_factor(name)]
        if staying and groups == "own":
            unmoved = self._coded(table, {name: own for name, own in changes.items() if name not in staying}, groups)
            pairs = zip(unmoved.groups, design.groups, strict=True)
            design = design._replace(groups=[own._replace(values=moved.values) for own, moved in pairs])
        return design

    def _coded(self, table: pd.DataFrame, changes: Mapping[Any, Any], groups: str) -> Inputs:
        table = table.copy(deep=False)
        for name, values in changes.items():
            table[name] = values
        if groups != "own":  # for which it does not matter who they are
            for name in {name for columns in self.groupings for name in columns}:
                if name not in table and name not in self.predictors:
                    table[name] = 0
        return self.model._read(self.model._own_columns(table))

    def settings(self, at: Any, by: Cells) -> Iterator[Row]:
        """Yield each combination of the values in `at`."""
        given = checks.mapping("at", {} if at is None else at, "columns to values")
        values = {self.term(column): self._listed(column, own) for column, own in given.items()}
        if both := values.keys() & by.labels[0].keys():
            raise OptionError(f"{_table.listing(both)} is in both ", named("at"), " and ", named("by"), ". Keep one.")
        checks.whole("The number of combinations in at", prod(map(len, values.values())), high=_MOST_SETTINGS)
        return (dict(zip(values, own, strict=True)) for own in product(*values.values()))

    @staticmethod
    def _listed(column: Any, values: Any) -> list[Any]:
        listed = list(values) if pd.api.types.is_list_like(values) else [values]
        if not all(pd.api.types.is_scalar(value) and pd.notna(value) for value in listed):
            raise OptionError(named("at"), f" needs a value, or a list of them, for {column!r}; got {values!r}.")
        return [value.item() if isinstance(value, np.generic) else value for value in listed]

    def cells(self, by: Any, bins: int | None = None, binned: list[Any] | None = None) -> Cells:
        """Split the rows by some columns. With `bins`, all numbers, or those `binned`, are put in at most so many."""
        names = self.by_names(by)
        of_row, columns = np.zeros(len(self.table), np.intp), []
        for name in names:
            is_binned = (
                bins is not None
                and name in (binned or names)
                and not self.is_factor(name)
                and _table.column(self.table, name).dtype.kind in "iuf"
            )
            codes, labels = self._binned(name, bins or 0) if is_binned else self._sorted_labels(name)
            of_row = np.unique(of_row * len(labels) + codes, return_inverse=True)[1]
            columns.append((name, codes, labels))

        first_rows = np.unique(of_row, return_index=True)[1]
        labels_by_cell = [{name: labels[codes[row]] for name, codes, labels in columns} for row in first_rows]
        return Cells.of(of_row, labels_by_cell, self.trials)

    def by_names(self, by: Any) -> list[Any]:
        if isinstance(by, pd.Series | np.ndarray) and len(by) == len(self.table):
            raise OptionError(
                named("by"), " takes names of columns. Add these values to X, which may have more columns."
            )
        columns = [] if by is None else _table.as_list(by)
        return list(dict.fromkeys(self.name_of(column, list(self.table.columns), " in X") for column in columns))

    def _sorted_labels(self, name: Any) -> tuple[Ints, list[Any]]:
        values = _table.column(self.table, name)
        codes, labels = _table.labels(self.table, name, quiet=True, as_written=True)
        if n_blanks := np.sum(codes < 0):
            raise ValueError(f"Column {name!r} is blank in {n_blanks:,} row(s). Fill them, or drop those rows.")
        if isinstance(values.dtype, pd.CategoricalDtype):
            declared = [_table.built_in(label) for label in values.cat.categories]
            order = _table.positions_among(labels, declared).argsort()
        else:
            order = _table.fixed_order(labels)
        return order.argsort()[codes], [labels[place] for place in order]

    def _binned(self, name: Any, n_bins: int) -> tuple[Ints, list[Any]]:
        """A bin's label is its mean."""
        values = self.numbers(name)
        if len(pd.unique(values)) <= n_bins:
            return self._sorted_labels(name)
        codes = equal_bins(values, self.trials, n_bins)
        means = np.bincount(codes, self.trials * values) / np.maximum(np.bincount(codes, self.trials), 1e-300)
        return codes, means.tolist()


def equal_bins(values: Floats, trials: Floats, n_bins: int) -> Ints:
    """Number bins of about equal trials, from low to high. Equal values share a bin."""
    _, rank = np.unique(values, return_inverse=True)
    totals = np.bincount(rank, trials)
    share_below = (totals.cumsum() - totals / 2) / totals.sum()
    return np.minimum(share_below * n_bins, n_bins - 1).astype(np.intp)[rank]
