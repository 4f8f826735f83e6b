"""The training data in coordinates φ that suit every sampler, and the way back to coefficients.

Three linear changes lead there. The prior's own factor makes the prior standard. With more features than rows,
only the directions that the rows span are kept. Last, the curvature at zero is made the identity, which removes
units and collinearity before anything is rounded to single precision.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from cuewise import _table
from cuewise._core import checks
from cuewise._core.chunks import chunks
from cuewise._core.threads import Workers
from cuewise._core.typing import Floats
from cuewise._sampling.gaussian import inverse_root
from cuewise.logistic._cases import Cases, dense_rows
from cuewise.logistic._span import Span
from cuewise.priors._prior import Standardised

# Squares of these, summed over rows, stay far inside the range of a double.
SMALLEST, LARGEST = 1e-100, 1e100
# A sparse matrix that is fuller or smaller than this is quicker as a dense one.
_MOST_FILL, _FEWEST_ENTRIES = 0.1, 1e5
_RARE_DUMMY = 0.5 / np.sqrt(2)  # the robust unit of a column that is 0, and seldom 1


class Features:
    """The distinct rows of X, with each column's weighted mean and spread."""

    def __init__(self, X: Any, cases: Cases, workers: Workers) -> None:
        self.X, self.cases = X, cases
        self.compressed: Any = sparse.csr_array(X[cases.rows], dtype=float) if sparse.issparse(X) else None
        n_entries = len(cases.rows) * X.shape[1]
        self.is_thin = self.compressed is not None and n_entries > max(
            _FEWEST_ENTRIES, self.compressed.nnz / _MOST_FILL
        )
        self.parts = chunks(len(cases.rows), X.shape[1], at_least=16)
        share = cases.weights / cases.weights.sum()
        # Deviations from a typical row are exact for a constant column, and stay small beside a large offset.
        origin = dense_rows(X, cases.rows[[share.argmax()]])[0]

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
        share = self.cases.weights / self.cases.weights.sum()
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
        return float(np.sqrt(np.average(np.square(predictor).mean(axis=1), weights=self.cases.weights)))

    def column(self, j: int) -> Floats:
        return dense_rows(self.X[:, [j]], self.cases.rows)[:, 0]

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
        return dense_rows(self.X, self.cases.rows[part])

    def partly_centred(self, centre: Floats) -> tuple[Any, Floats]:
        """Give the sparse rows less a centre, and that centre, which is zero but for the well filled columns."""
        matrix = self.compressed
        centre = centre * (2 * np.bincount(matrix.indices, minlength=len(centre)) > matrix.shape[0])
        return matrix - sparse.csr_array(np.ones((matrix.shape[0], 1))) @ sparse.csr_array(centre[None]), centre

    def require_room_when_dense(self) -> None:
        n_rows, n_columns = len(self.cases.rows), len(self.mean)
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


class Coordinates:
    """The linear predictor is `offset + rows @ φ`, and `prior_rows @ φ` has the standard prior."""

    def __init__(
        self,
        features: Features,
        prior: Standardised,
        intercept: Standardised | None,
        n_outputs: int,
        workers: Workers,
    ) -> None:
        self.cases, self.n_rows, self.n_outputs = features.cases, len(features.cases.rows), n_outputs
        self._centre = None if intercept is None else features.mean
        self._prior = prior if intercept is None else _join(prior, intercept)
        self.inverse_df = self._prior.inverse_df
        n_directions = len(self.inverse_df)
        self.is_wide = n_directions > self.n_rows and not self.inverse_df.any()
        refuse_large((self.n_rows if self.is_wide else n_directions) * n_outputs)

        self._features, self.offset = features, np.empty(self.n_rows)
        self.matrix: Any = None  # all the rows, if they stay sparse
        self.prior_rows: Any
        self._whitening: Any
        if self.is_wide:
            self._keep_spanned_directions(workers)
        else:
            self._whiten(workers)

    def rows(self, part: slice) -> Floats:
        """Give some of the rows. They are made when asked for, since each sampler stores them in its own way."""
        return (self._span.reduced[part] if self.is_wide else self._centred(part)) @ self._whitening

    def standard_moments(self, mean: Floats, factor: Floats) -> tuple[Floats, Floats]:
        """Turn a Gaussian in φ into each weight's mean and variance, in coordinates whose prior is standard."""
        mean, factor = self.prior_rows @ mean, self.prior_rows @ factor
        if self.is_wide:
            return self._span.moments(mean, factor @ factor.T)
        return mean, np.square(factor).sum(axis=1)

    def _centred(self, part: slice) -> Floats:
        rows = self._features.rows(part)
        return rows if self._centre is None else np.column_stack([rows - self._centre, np.ones(len(rows))])

    def _standardise(self, part: slice) -> Floats:
        """Give rows for which the prior is standard, and note their offsets."""
        rows, (mean, factor, _) = self._centred(part), self._prior
        with np.errstate(over="ignore", invalid="ignore"):
            self.offset[part] = rows @ mean
            rows = rows * factor if factor.ndim == 1 else rows @ factor
        self._require_in_range(rows, self.offset[part])
        return rows

    def _standardise_sparsely(self) -> tuple[Any, Floats]:
        """Give the same rows as a sparse matrix, and a vector to add to each. Only well filled columns are centred."""
        matrix, (mean, factor, _) = self._features.compressed, self._prior
        shared = np.zeros(matrix.shape[1])
        if self._centre is not None:
            matrix, centre = self._features.partly_centred(self._centre)
            matrix = sparse.hstack([matrix, sparse.csr_array((self.n_rows, 1))], "csr")
            shared = np.append(centre - self._centre, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            self.offset[:] = matrix @ mean + shared @ mean
            matrix, shared = sparse.csr_array(matrix * factor), shared * factor
        self._require_in_range(matrix.data, shared, self.offset)
        return matrix, shared

    @staticmethod
    def _require_in_range(*arrays: Floats) -> None:
        """Single precision has to hold the linear predictor."""
        if not all(values.max(initial=0) < 1e18 and values.min(initial=0) > -1e18 for values in arrays):
            raise ValueError(
                "Under this prior the linear predictor would pass 1e18. Use a narrower prior or autoscale=True, "
                "or standardise the features."
            )

    def _keep_spanned_directions(self, workers: Workers) -> None:
        if self._features.is_thin and self._prior.factor.ndim == 1:
            self._span = Span(*self._standardise_sparsely(), workers)
        else:
            self._features.require_room_when_dense()
            rows = np.empty((self.n_rows, len(self.inverse_df)))
            workers.run(lambda part: np.copyto(rows[part], self._standardise(part)), self._features.parts)
            self._span = Span(rows, None, workers)
        reduced, weights = self._span.reduced, self.cases.weights
        self.inverse_df = np.zeros(reduced.shape[1])
        if np.ptp(weights):
            self.prior_rows = self._root_at_zero(reduced.__getitem__, workers)
        else:  # the axes are orthogonal already
            self.prior_rows = sparse.diags_array((1 + weights / 4 @ reduced**2) ** -0.5, format="csr")
        self._whitening = self.prior_rows

    def _whiten(self, workers: Workers) -> None:
        self._features.require_room_when_dense()
        self.prior_rows, factor = self._root_at_zero(self._standardise, workers), self._prior.factor
        self._whitening = factor[:, None] * self.prior_rows if factor.ndim == 1 else factor @ self.prior_rows

    def _root_at_zero(self, rows: Callable[[slice], Floats], workers: Workers) -> Floats:
        size, root = len(self.inverse_df), np.sqrt(self.cases.weights / 4)[:, None]

        def curvature(part: slice) -> Floats:
            scaled = rows(part) * root[part]
            return scaled.T @ scaled

        return inverse_root(sum(workers.map(curvature, chunks(self.n_rows, size)), np.eye(size)))

    def coefficients(self, phi: Floats, seed: np.random.SeedSequence, workers: Workers) -> tuple[Floats, Floats]:
        """Turn draws of φ, [draw, output × direction], into coefficients [draw, output, feature] and intercepts."""
        mean, factor, _ = self._prior
        n_features = len(mean) - (self._centre is not None)
        coef, intercept = np.empty((len(phi), self.n_outputs, n_features)), np.zeros((len(phi), self.n_outputs))
        # Each part of wide data reads all of X twice, so it takes many draws.
        parts = chunks(len(phi), self.n_outputs * len(mean), at_least=64 * (1 + self.is_wide * (7 // self.n_outputs)))
        seeds = seed.spawn(len(parts) * self.is_wide)

        def convert(index: int) -> None:
            part = parts[index]
            w = phi[part].reshape(-1, self.prior_rows.shape[1]) @ self._whitening.T
            if self.is_wide:
                v = self._span.completed(w, seeds[index])
                w = np.multiply(v, factor, out=v) if factor.ndim == 1 else v @ factor.T
            w = np.add(w, mean, out=w).reshape(-1, self.n_outputs, len(mean))
            if self.n_outputs > 1:
                w -= w.mean(axis=1, keepdims=True)  # what all classes share changes no probability
            coef[part] = w[..., :n_features]
            if self._centre is not None:
                intercept[part] = w[..., -1] - coef[part] @ self._centre

        workers.run(convert, range(len(parts)))
        return coef, intercept


def _join(first: Standardised, second: Standardised) -> Standardised:
    if first.factor.ndim == second.factor.ndim == 1:
        factor = np.concatenate([first.factor, second.factor])
    else:
        factor = block_diag(*(np.diag(f) if f.ndim == 1 else f for f in (first.factor, second.factor)))
    return Standardised(
        np.concatenate([first.mean, second.mean]), factor, np.concatenate([first.inverse_df, second.inverse_df])
    )


def refuse_large(n_parameters: int) -> None:
    checks.fits_in_memory(
        f"The Hessian of {n_parameters:,} parameters, with its factors,",
        10 * n_parameters**2,
        "Use fewer features or classes. With a Normal prior, no more features count than there are rows.",
    )
