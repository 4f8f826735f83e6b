"""The rows that a combiner learns from: their errors, how many times each counts, and their clusters."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from cuewise import _table
from cuewise._core.errors import OptionError, named
from cuewise._core.typing import Bools, Floats, Ints
from cuewise.cues._combiner.blanks import patterns

_FEW_SLIPS = 2  # besides one in a hundred rows


class Sample(NamedTuple):
    errors: Floats  # [row, cue], with NaN where a cue is missing
    counts: Floats
    clusters: Ints | None

    @classmethod
    def checked(cls, errors: Floats, sample_weight: Any, groups: Any, X: Any) -> Self:
        counts = _table.row_weights(_table.per_row("sample_weight", sample_weight, X), len(errors))
        if counts.sum() < 2:
            raise OptionError(named("sample_weight"), " counts rows, so it must add up to 2 or more. Scale it up.")
        if groups is None:
            return cls(errors, counts, None)
        labels = np.asarray(_table.per_row("groups", groups, X), dtype=object)
        if labels.shape != (len(errors),):
            raise OptionError(
                named("groups"), f" has shape {labels.shape}. Give a label for each of {len(errors)} rows."
            )
        codes, names = _table.labels(pd.DataFrame({"groups": labels}), "groups")
        if (codes < 0).any():
            raise OptionError(named("groups"), f" is blank in row {codes.argmin()}. Give each row a group.")
        if len(np.unique(codes[counts > 0])) < 2:
            raise OptionError(named("groups"), " has only one label, so it shows nothing of how groups differ.")
        return cls(errors, counts, np.argsort(_table.fixed_order(names))[codes])

    def subset(self, rows: Any) -> "Sample":
        return Sample(self.errors[rows], self.counts[rows], None if self.clusters is None else self.clusters[rows])

    def counted(self) -> "Sample":
        """Leave out the rows that count for nothing."""
        return self.subset(self.counts > 0)

    def merged(self) -> "Sample":
        """Sort the rows and merge repeats, so that neither their order nor their form changes anything."""
        sample = self.counted()
        keys = sample.errors if sample.clusters is None else np.column_stack([sample.errors, sample.clusters])
        first, kind = _distinct(keys)
        return sample.subset(first)._replace(counts=np.bincount(kind, sample.counts).astype(float))

    def rows_together(self) -> Floats:
        """Count the rows on which each pair of cues is present."""
        present = ~np.isnan(self.errors)
        return (present.T * self.counts) @ present

    def outliers(self) -> Bools:
        """Find errors such as a typo makes. Repeats of a row are judged once, as a weight on it would be."""
        found, is_counted = np.zeros(self.errors.shape, bool), self.counts > 0
        first, kind = _distinct(errors := self.errors[is_counted])
        found[is_counted] = _outliers(errors[first])[kind]
        return found

    def slips(self, is_outlier: Bools) -> Bools:
        """Keep the outliers of each cue that has only a few. More are part of how it errs, and will happen again."""
        n_rows = self.counts @ ~np.isnan(self.errors)
        return is_outlier & (self.counts @ is_outlier <= _FEW_SLIPS + n_rows // 100)

    def without(self, is_outlier: Bools) -> "Sample":
        return self._replace(errors=np.where(is_outlier, np.nan, self.errors))


def _distinct(rows: Floats) -> tuple[Ints, Ints]:
    """Give one row of each kind, in sorted order, and each row's kind."""
    rows = np.where(np.isnan(rows), np.inf, rows)  # NaN would equal nothing
    order = np.lexsort(rows.T)
    is_new = np.r_[True, (rows[order[1:]] != rows[order[:-1]]).any(axis=1)]
    kind = np.empty(len(rows), np.intp)
    kind[order] = np.cumsum(is_new) - 1
    return order[is_new], kind


def _outliers(errors: Floats) -> Bools:
    found, present = np.zeros(errors.shape, bool), ~np.isnan(errors)
    for cue in range(errors.shape[1]):
        found[present[:, cue], cue] = _table.wild(errors[present[:, cue], cue])
    # Where cues share most of their error, a slip shows only as a disagreement, and either side may be at fault.
    for cues, rows in patterns(present & ~found):
        if cues.size > 1 and rows.size >= 5:
            block = errors[np.ix_(rows, cues)]
            gaps = block - block.mean(axis=1, keepdims=True)
            rounding = 1e-9 * np.abs(block).max()
            disagrees = np.any([_table.wild(gap, rounding) for gap in gaps.T], axis=0)
            found[np.ix_(rows[disagrees], cues)] = True
    return found
