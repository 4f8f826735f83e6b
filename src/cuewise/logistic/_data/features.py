"""The unique rows of X, dense or sparse, with each feature's mean and spread."""

from typing import Any

import numpy as np
from scipy import sparse

from cuewise import _table
from cuewise._core import checks
from cuewise._core.chunks import chunks
from cuewise._core.threads import Workers
from cuewise._core.typing import Floats
from cuewise.logistic._data.unique_rows import UniqueRows, dense_rows

# Squares of these, summed over rows, stay far inside the range of a double.
SMALLEST, LARGEST = 1e-100, 1e100
# A sparse matrix that is fuller or smaller than this is quicker as a dense one.
_MOST_FILL, _FEWEST_ENTRIES = 0.1, 1e5
_RARE_DUMMY = 0.5 / np.sqrt(2)  # the robust unit of a column that is 0, and seldom 1


class Features:
    """The distinct rows of X, with each column's weighted mean and spread."""

    def __init__(self, X: Any, unique_rows: UniqueRows, workers: Workers) -> None:
        self.X, self.unique_rows = X, unique_rows
        self.compressed: Any = sparse.csr_array(X[unique_rows.rows], dtype=float) if sparse.issparse(X) else None
        n_entries = len(unique_rows.rows) * X.shape[1]
        self.is_thin = self.compressed is not None and n_entries > max(
            _FEWEST_ENTRIES, self.compressed.nnz / _MOST_FILL
        )
        self.parts = chunks(len(unique_rows.rows), X.shape[1], at_least=16)
        share = unique_rows.weights / unique_rows.weights.sum()
        # Deviations from a typical row are exact for a constant column, and stay small beside a large offset.
        origin = dense_rows(X, unique_rows.rows[[share.argmax()]])[0]

        def moments(part: slice) -> Floats:
            gaps = self.rows(part) - origin
            with np.errstate(over="ignore", invalid="ignore"):
                return np.array([share[part] @ gaps, share[part] @ np.abs(gaps), share[part] @ np.square(gaps)])

        if not self.is_thin:
            shift, reach, square = sum(workers.map(moments, self.parts), np.zeros((3, X.shape[1])))
        else:
            shift, reach, square = _sparse_moments(self.compressed, share, origin)
        for j in np.flatnonzero((reach > 0) & (reach < 1e-6 * np.abs(origin))).tolist():
            reach[j] *= not _table.is_constant(self.column(j))
        size = np.where(reach > 0, reach, np.where(origin == 0, 1, np.abs(origin)))
        if (extreme := np.flatnonzero(~((size > SMALLEST) & (size < LARGEST)))).size:
            raise ValueError(
                f"Column {extreme[0]} of X has a scale of about {size[extreme[0]]:.0e}, outside "
                f"{SMALLEST:g} to {LARGEST:g}. Change its units."
            )
        self.mean, self._varies, self._workers = origin + shift, reach > 0, workers
        # A constant column is scaled by its size, so that a column of ones can serve as an intercept.
        self.spread = np.where(reach > 0, np.sqrt(np.maximum(square - shift**2, 0)), size)
        self._lopsided = np.flatnonzero((reach > 0) & (self.spread > 2.5 * reach)).tolist()  # a Gaussian has 1

    def units_and_mean_squares(self, *, is_centred: bool) -> tuple[Floats, Floats]:
        """Give the units in which a learned prior compares weights, and the columns' mean squares."""
        share = self.unique_rows.weights / self.unique_rows.weights.sum()
        if self.is_thin:
            mean_gap = _sparse_moments(self.compressed, share, self.mean)[1]
        else:
            by_part = self._workers.map(lambda part: share[part] @ np.abs(self.rows(part) - self.mean), self.parts)
            mean_gap = sum(by_part, np.zeros(len(self.mean)))
        variance = np.where(self._varies, self.spread**2, 0)
        # A column of zeros is most likely a category that no row has.
        units = np.where(self._varies, robust_units(self.spread, mean_gap), np.where(self.mean, 0, _RARE_DUMMY))
        if is_centred:
            return np.where(units > 0, units, self.spread), variance
        return np.hypot(units, self.mean), variance + self.mean**2

    def predictor_sd(self, weights: Floats) -> float:
        """Give the SD over the trials of the linear predictor with these weights, [output, feature]."""
        if self.is_thin:
            predictor = self.compressed @ weights.T - self.mean @ weights.T
        else:
            predictor = np.vstack(
                [*self._workers.map(lambda part: (self.rows(part) - self.mean) @ weights.T, self.parts)]
            )
        return float(np.sqrt(np.average(np.square(predictor).mean(axis=1), weights=self.unique_rows.weights)))

    def column(self, j: int) -> Floats:
        return dense_rows(self.X[:, [j]], self.unique_rows.rows)[:, 0]

    def wild_values(self) -> tuple[int, Floats] | None:
        """Find a column that a few values dominate. Skewed and sparse features are common, so the bar is high."""
        for j in [] if sparse.issparse(self.X) else self._lopsided:
            values = self.column(j)
            if 2 * np.count_nonzero(values == np.median(values)) < values.size:
                is_wild = _table.wild(values)
                rest = values[~is_wild]
                if 0 < is_wild.sum() <= 1 + values.size // 100 and np.ptp(values) > 4 * np.ptp(rest):
                    return j, values[is_wild]
        return None

    def rows(self, part: slice) -> Floats:
        return dense_rows(self.X, self.unique_rows.rows[part])

    def partly_centred(self, centre: Floats) -> tuple[Any, Floats]:
        """Give the sparse rows less a centre, and that centre, which is zero but for the well filled columns."""
        matrix = self.compressed
        centre = centre * (2 * np.bincount(matrix.indices, minlength=len(centre)) > matrix.shape[0])
        return matrix - sparse.csr_array(np.ones((matrix.shape[0], 1))) @ sparse.csr_array(centre[None]), centre

    def require_room_when_dense(self) -> None:
        n_rows, n_columns = len(self.unique_rows.rows), len(self.mean)
        what = f"A dense copy of {n_rows:,} distinct rows × {n_columns:,} features"
        checks.fits_in_memory(what, n_rows * n_columns, "Use fewer rows or features.")


def robust_units(sd: Floats, mean_gap: Floats) -> Floats:
    """Give each column's SD or, if it is nearly always at one value, about a third of its usual step from that.

    A rare category has a tiny SD, and a prior per SD would let one trial give it a weight in the hundreds.
    `mean_gap` is the mean absolute deviation. The SD is the larger for tails no heavier than Laplace's.
    """
    return np.maximum(sd, sd**2 / np.maximum(np.sqrt(2) * mean_gap, 1e-300))


def _sparse_moments(matrix: Any, share: Floats, origin: Floats) -> list[Floats]:
    """Give each column's mean gap from `origin`, its mean size and its mean square."""
    matrix.sum_duplicates()
    column, n_columns, weight = matrix.indices, len(origin), share.repeat(np.diff(matrix.indptr))
    is_full = np.bincount(column, minlength=n_columns) == len(share)
    of_zeros = np.where(is_full, 0, np.maximum(1 - np.bincount(column, weight, n_columns), 0))
    with np.errstate(over="ignore", invalid="ignore"):
        return [
            np.bincount(column, weight * kind(matrix.data - origin[column]), n_columns) + of_zeros * kind(-origin)
            for kind in (np.positive, np.abs, np.square)
        ]
