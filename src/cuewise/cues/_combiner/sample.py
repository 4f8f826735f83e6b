"""The rows that a combiner learns from: their errors, how many times each counts, and their clusters."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._combiner.blanks import patterns

_FEW_SLIPS = 2  # besides one in a hundred rows
_FEWEST_ROWS_TO_COMPARE = 5  # with the same cues, for a disagreement among those to be judged


class Sample(NamedTuple):
    errors: Floats  # [row, cue], with NaN where a cue is missing
    counts: Floats  # [row]
    clusters: Ints | None  # [row]

    @classmethod
    def checked(cls, errors: Floats, sample_weight: Any, groups: Any, X: Any) -> Self:
        """Check the user's counts and cluster labels, which go with the rows of `X`."""
        counts = _table.row_weights(_table.per_row("sample_weight", sample_weight, X), len(errors))
        if counts.sum() < 2:
            raise OptionError(named("sample_weight"), " counts rows, so it must add up to 2 or more. Scale it up.")
        if groups is None:
            return cls(errors, counts, None)
        return cls(errors, counts, _checked_clusters(_table.per_row("groups", groups, X), counts))

    def subset(self, rows: Any) -> "Sample":
        clusters = None if self.clusters is None else self.clusters[rows]
        return Sample(self.errors[rows], self.counts[rows], clusters)

    def counted(self) -> "Sample":
        """Leave out the rows that count for nothing."""
        return self.subset(self.counts > 0)

    def merged(self) -> "Sample":
        """Sort the rows and merge repeats, so that neither their order nor their form changes anything."""
        sample = self.counted()
        keys = sample.errors
        if sample.clusters is not None:
            keys = np.column_stack([keys, sample.clusters])
        unique, inverse = _unique_rows(keys)
        counts = np.bincount(inverse, sample.counts).astype(float)
        return sample.subset(unique)._replace(counts=counts)

    def rows_with_each_cue(self) -> Floats:
        """Count the rows on which each cue is present."""
        return self.counts @ ~np.isnan(self.errors)

    def rows_together(self) -> Floats:
        """Count the rows on which each pair of cues is present, as [cue, cue]."""
        present = ~np.isnan(self.errors)
        return (present.T * self.counts) @ present

    def outliers(self) -> Bools:
        """Mark errors such as a typo makes, as [row, cue].

        Repeats of a row are judged once, as one row with a weight on it would be.
        """
        is_counted = self.counts > 0
        errors = self.errors[is_counted]
        unique, inverse = _unique_rows(errors)
        is_outlier = np.zeros(self.errors.shape, bool)
        is_outlier[is_counted] = _outliers(errors[unique])[inverse]
        return is_outlier

    def slips(self, is_outlier: Bools) -> Bools:
        """Mark the outliers of each cue that has only a few. More are part of how it errs, and will happen again."""
        n_outliers = self.counts @ is_outlier
        most_slips = _FEW_SLIPS + self.rows_with_each_cue() // 100
        return is_outlier & (n_outliers <= most_slips)

    def without(self, is_outlier: Bools) -> "Sample":
        """Treat the marked errors, [row, cue], as missing."""
        return self._replace(errors=np.where(is_outlier, np.nan, self.errors))


def _checked_clusters(groups: Any, counts: Floats) -> Ints:
    """Number each row's cluster, in a way that does not depend on the order of the rows."""
    n_rows = len(counts)
    labels = np.asarray(groups, dtype=object)
    if labels.shape != (n_rows,):
        raise OptionError(named("groups"), f" has shape {labels.shape}. Give a label for each of {n_rows} rows.")
    codes, names = _table.labels(pd.DataFrame({"groups": labels}), "groups")
    if (codes < 0).any():
        raise OptionError(named("groups"), f" is blank in row {codes.argmin()}. Give each row a group.")
    if len(np.unique(codes[counts > 0])) < 2:
        raise OptionError(named("groups"), " has only one label, so it shows nothing of how groups differ.")
    rank_of_code = np.argsort(_table.fixed_order(names))
    return rank_of_code[codes]


def _unique_rows(rows: Floats) -> tuple[Ints, Ints]:
    """Give the index of one copy of each unique row, in sorted order, and which of those each row is."""
    rows = np.where(np.isnan(rows), np.inf, rows)  # NaN would equal nothing
    order = np.lexsort(rows.T)
    differs_from_last = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    is_new = np.r_[True, differs_from_last]
    inverse = np.empty(len(rows), np.intp)
    inverse[order] = np.cumsum(is_new) - 1
    return order[is_new], inverse


def _outliers(errors: Floats) -> Bools:
    """Mark errors, [row, cue], that are wild for their cue, and all those of a row whose cues disagree wildly."""
    present = ~np.isnan(errors)
    is_outlier = np.zeros(errors.shape, bool)
    for cue in range(errors.shape[1]):
        has_cue = present[:, cue]
        is_outlier[has_cue, cue] = _table.wild(errors[has_cue, cue])

    # Where cues share most of their error, a slip shows only as a disagreement, and either side may be at fault.
    for cues, rows in patterns(present & ~is_outlier):
        if cues.size > 1 and rows.size >= _FEWEST_ROWS_TO_COMPARE:
            disagrees = _disagrees_wildly(errors[np.ix_(rows, cues)])
            is_outlier[np.ix_(rows[disagrees], cues)] = True
    return is_outlier


def _disagrees_wildly(errors: Floats) -> Bools:
    """Mark the rows of complete errors, [row, cue], on which some cue is wildly far from the row's mean."""
    deviations = errors - errors.mean(axis=1, keepdims=True)
    rounding = 1e-9 * np.abs(errors).max()
    is_wild = [_table.wild(of_cue, rounding) for of_cue in deviations.T]
    return np.any(is_wild, axis=0)
