"""The unique rows of X, dense or sparse, with each feature's mean and spread."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from cuewise import _table
from cuewise._core import checks
from cuewise._core.chunks import chunks
from cuewise._core.threads import Workers
from cuewise._core.typing import Floats
from cuewise.logistic._data.unique_rows import UniqueRows, dense_rows

# The limits of a column's scale. Squares of these, summed over rows, stay far inside the range of a double.
_SMALLEST_SCALE = 1e-100
_LARGEST_SCALE = 1e100
# A sparse matrix that is fuller or smaller than this is quicker as a dense one.
_MOST_FILL = 0.1
_FEWEST_ENTRIES = 1e5
_RARE_DUMMY_UNIT = 0.5 / np.sqrt(2)  # what `robust_units` gives for a column that is 0, and seldom 1
# A column may have wild values if its SD is this many times its mean absolute deviation from a typical row. For a
# Gaussian the ratio is about 1.
_HEAVY_TAILS = 2.5


class Features:
    """The unique rows of X, with each column's mean and spread over the trials.

    Attributes
    ----------
    mean, spread
        Each is [feature]. The spread is the SD, except that a constant column has its own size, or 1 if it is zero.
    offset
        What a formula adds to each unique row's linear predictor.
    compressed
        The unique rows as a CSR matrix if X is sparse, and otherwise None.
    is_thin
        Whether X is sparse, and so large and empty that it is best kept so.
    parts
        Ranges of the unique rows, each small enough for `rows` to give as a dense array.
    """

    def __init__(self, X: Any, unique_rows: UniqueRows, workers: Workers, offset: Floats | None = None) -> None:
        self.X = X
        self.offset = np.zeros(len(unique_rows.rows)) if offset is None else offset[unique_rows.rows]
        self.unique_rows = unique_rows
        self._workers = workers
        n_rows, n_features = len(unique_rows.rows), X.shape[1]
        self.parts = chunks(n_rows, n_features, at_least=16)

        self.compressed: Any = None
        self.is_thin = False
        if sparse.issparse(X):
            self.compressed = sparse.csr_array(X[unique_rows.rows], dtype=float)
            self.is_thin = n_rows * n_features > max(_FEWEST_ENTRIES, self.compressed.nnz / _MOST_FILL)

        # Deviations from a typical row are exact for a constant column, and stay small beside a large offset.
        shares = self._shares_of_trials()
        typical_row = dense_rows(X, unique_rows.rows[[shares.argmax()]])[0]
        mean_deviation, mean_absolute, mean_square = self._moments_about(typical_row, shares)

        # A column that varies only by rounding counts as constant.
        barely_varies = (mean_absolute > 0) & (mean_absolute < 1e-6 * np.abs(typical_row))
        for feature in np.flatnonzero(barely_varies).tolist():
            if _table.is_constant(self.column(feature)):
                mean_absolute[feature] = 0
        self._varies = mean_absolute > 0

        # A constant column is scaled by its size, so that a column of ones can serve as an intercept.
        size_if_constant = np.where(typical_row == 0, 1, np.abs(typical_row))
        _require_usable_scales(np.where(self._varies, mean_absolute, size_if_constant))

        sd = np.sqrt(np.maximum(mean_square - mean_deviation**2, 0))
        self.mean = typical_row + mean_deviation
        self.spread = np.where(self._varies, sd, size_if_constant)
        has_heavy_tails = self._varies & (self.spread > _HEAVY_TAILS * mean_absolute)
        self._heavy_tailed = np.flatnonzero(has_heavy_tails).tolist()

    def rows(self, part: slice) -> Floats:
        """Give a range of the unique rows as a dense array, [row, feature]."""
        return dense_rows(self.X, self.unique_rows.rows[part])

    def column(self, feature: int) -> Floats:
        """Give one feature's value in each unique row."""
        return dense_rows(self.X[:, [feature]], self.unique_rows.rows)[:, 0]

    def units_and_mean_squares(self, *, is_centred: bool) -> tuple[Floats, Floats]:
        """Give the units in which a learned prior compares the weights, and the columns' mean squares.

        Each is [feature]. They are measured from the columns' means if `is_centred`, and otherwise from zero.
        """
        mean_absolute = self._mean_absolute_deviation()
        variance = np.where(self._varies, self.spread**2, 0)
        # A column of zeros is most likely a category that no row has.
        units_if_constant = np.where(self.mean == 0, _RARE_DUMMY_UNIT, 0)
        units = np.where(self._varies, robust_units(self.spread, mean_absolute), units_if_constant)
        if is_centred:
            return np.where(units > 0, units, self.spread), variance
        return np.hypot(units, self.mean), variance + self.mean**2

    def predictor_sd(self, weights: Floats) -> float:
        """Give the SD over the trials of the linear predictor with these weights, [output, feature]."""

        def centred_predictor(part: slice) -> Floats:
            return (self.rows(part) - self.mean) @ weights.T

        if self.is_thin:
            predictor = self.compressed @ weights.T - self.mean @ weights.T
        else:
            predictor = np.vstack(list(self._workers.map(centred_predictor, self.parts)))
        mean_square_by_row = np.square(predictor).mean(axis=1)
        variance = np.average(mean_square_by_row, weights=self.unique_rows.weights)
        return float(np.sqrt(variance))

    def wild_values(self) -> tuple[int, Floats] | None:
        """Find a column that a few wild values dominate, and give its position and those values.

        Skewed and sparse features are common, so the bar is high.
        """
        if sparse.issparse(self.X):
            return None
        for feature in self._heavy_tailed:
            values = self.column(feature)
            is_mostly_one_value = 2 * np.count_nonzero(values == np.median(values)) >= values.size
            if is_mostly_one_value:
                continue
            is_wild = _table.wild(values)
            are_few = 0 < is_wild.sum() <= 1 + values.size // 100
            if are_few and np.ptp(values) > 4 * np.ptp(values[~is_wild]):
                return feature, values[is_wild]
        return None

    def partly_centred(self, centre: Floats) -> tuple[Any, Floats]:
        """Subtract `centre` from the sparse rows, but only in the columns that are over half full.

        Give the sparse result, and what was subtracted from each column. The other columns keep their zeros.
        """
        matrix = self.compressed
        n_rows = matrix.shape[0]
        n_stored = np.bincount(matrix.indices, minlength=len(centre))
        subtracted = np.where(2 * n_stored > n_rows, centre, 0.0)
        in_every_row = sparse.csr_array(np.ones((n_rows, 1))) @ sparse.csr_array(subtracted[None])
        return matrix - in_every_row, subtracted

    def require_room_when_dense(self) -> None:
        n_rows, n_columns = len(self.unique_rows.rows), len(self.mean)
        what = f"A dense copy of {n_rows:,} distinct rows × {n_columns:,} features"
        checks.fits_in_memory(what, n_rows * n_columns, "Use fewer rows or features.")

    def _shares_of_trials(self) -> Floats:
        return self.unique_rows.weights / self.unique_rows.weights.sum()

    def _moments_about(self, origin: Floats, shares: Floats) -> Floats | list[Floats]:
        """Give the means of each column's deviations from `origin`, of their absolute values, and of their squares."""
        if self.is_thin:
            return _sparse_moments(self.compressed, shares, origin)

        def moments_of(part: slice) -> Floats:
            deviations = self.rows(part) - origin
            share = shares[part]
            with np.errstate(over="ignore", invalid="ignore"):
                return np.array([share @ deviations, share @ np.abs(deviations), share @ np.square(deviations)])

        return sum(self._workers.map(moments_of, self.parts), np.zeros((3, len(origin))))

    def _mean_absolute_deviation(self) -> Floats:
        shares = self._shares_of_trials()
        if self.is_thin:
            _, mean_absolute, _ = _sparse_moments(self.compressed, shares, self.mean)
            return mean_absolute

        def sum_over(part: slice) -> Floats:
            return shares[part] @ np.abs(self.rows(part) - self.mean)

        return sum(self._workers.map(sum_over, self.parts), np.zeros(len(self.mean)))


def robust_units(sd: Floats, mean_absolute_deviation: Floats) -> Floats:
    """Give each column's SD or, if it is nearly always at one value, about a third of its usual step from that value.

    A rare category has a tiny SD, and a prior per SD would let one trial give it a weight in the hundreds. So the unit
    is variance / (√2 × mean absolute deviation) where that is larger, as it is for tails heavier than Laplace's.
    """
    laplace_sd = np.maximum(np.sqrt(2) * mean_absolute_deviation, 1e-300)
    return np.maximum(sd, sd**2 / laplace_sd)


def _require_usable_scales(scales: Floats) -> None:
    is_usable = (scales > _SMALLEST_SCALE) & (scales < _LARGEST_SCALE)
    if not is_usable.all():
        feature = is_usable.argmin()
        raise ValueError(
            f"Column {feature} of X has a scale of about {scales[feature]:.0e}, outside "
            f"{_SMALLEST_SCALE:g} to {_LARGEST_SCALE:g}. Change its units."
        )


def _sparse_moments(matrix: Any, shares: Floats, origin: Floats) -> list[Floats]:
    """Give `Features._moments_about` for a CSR matrix, without filling in its zeros."""
    matrix.sum_duplicates()
    n_columns = len(origin)
    entry_columns = matrix.indices
    entry_shares = shares.repeat(np.diff(matrix.indptr))

    # A full column has no zeros, even if rounding leaves its entries' shares a little short of 1.
    is_full = np.bincount(entry_columns, minlength=n_columns) == len(shares)
    share_stored = np.bincount(entry_columns, entry_shares, n_columns)
    share_of_zeros = np.where(is_full, 0, np.maximum(1 - share_stored, 0))

    def mean_of(function: Callable[[Floats], Floats]) -> Floats:
        weighted = entry_shares * function(matrix.data - origin[entry_columns])
        return np.bincount(entry_columns, weighted, n_columns) + share_of_zeros * function(-origin)

    with np.errstate(over="ignore", invalid="ignore"):
        return [mean_of(np.positive), mean_of(np.abs), mean_of(np.square)]
