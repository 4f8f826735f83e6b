"""The training data in coordinates φ that suit every sampler, and the way back to coefficients.

Three linear changes lead there. The prior's own factor makes the prior standard. With more features than rows,
only the directions that the rows span are kept. Last, the curvature at zero is made the identity, which removes
units and collinearity before anything is rounded to single precision.
"""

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
from cuewise.priors._prior import Standardised

# Squares of these, summed over rows, stay far inside the range of a double.
SMALLEST, LARGEST = 1e-100, 1e100


class Features:
    """The distinct rows of X, with each column's weighted mean and spread."""

    def __init__(self, X: Any, cases: Cases, workers: Workers) -> None:
        self.X, self.cases, n_rows, n_columns = X, cases, len(cases.rows), X.shape[1]
        checks.fits_in_memory(
            f"A dense copy of {n_rows:,} distinct rows × {n_columns:,} features",
            n_rows * n_columns,
            "Use fewer rows or features.",
        )
        self.parts = chunks(len(cases.rows), X.shape[1], at_least=16)
        share = cases.weights / cases.weights.sum()
        # Deviations from a typical row are exact for a constant column, and stay small beside a large offset.
        origin = dense_rows(X, cases.rows[[share.argmax()]])[0]

        def moments(part: slice) -> Floats:
            gaps = self.rows(part) - origin
            with np.errstate(over="ignore", invalid="ignore"):
                return np.array([share[part] @ gaps, share[part] @ np.abs(gaps), share[part] @ np.square(gaps)])

        shift, reach, square = sum(workers.map(moments, self.parts), np.zeros((3, X.shape[1])))
        for j in np.flatnonzero((reach > 0) & (reach < 1e-6 * np.abs(origin))).tolist():
            reach[j] *= not _table.is_constant(self.column(j))
        size = np.where(reach > 0, reach, np.where(origin == 0, 1, np.abs(origin)))
        if (extreme := np.flatnonzero(~((size > SMALLEST) & (size < LARGEST)))).size:
            raise ValueError(
                f"Column {extreme[0]} of X has a scale of about {size[extreme[0]]:.0e}, outside "
                f"{SMALLEST:g} to {LARGEST:g}. Change its units."
            )
        self.mean = origin + shift
        # A constant column is scaled by its size, so that a column of ones can serve as an intercept.
        self.spread = np.where(reach > 0, np.sqrt(np.maximum(square - shift**2, 0)), size)
        self._lopsided = np.flatnonzero((reach > 0) & (self.spread > 2.5 * reach)).tolist()  # a Gaussian has 1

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
        self.is_wide = is_wide = n_directions > self.n_rows and not self.inverse_df.any()
        refuse_large((self.n_rows if is_wide else n_directions) * n_outputs)

        self._features, self.offset = features, np.empty(self.n_rows)
        self._spanned: Floats | None = None
        if is_wide:
            self._keep_spanned_directions(workers)
        self._whiten(workers)

    def rows(self, part: slice) -> Floats:
        """Give some of the rows. They are made when asked for, since each sampler stores them in its own way."""
        return (self._reduced[part] if self.is_wide else self._centred(part)) @ self._whitening

    def _centred(self, part: slice) -> Floats:
        rows = self._features.rows(part)
        return rows if self._centre is None else np.column_stack([rows - self._centre, np.ones(len(rows))])

    def _standardise(self, part: slice) -> Floats:
        """Give rows for which the prior is standard, and note their offsets."""
        rows, (mean, factor, _) = self._centred(part), self._prior
        with np.errstate(over="ignore", invalid="ignore"):
            self.offset[part] = rows @ mean
            rows = rows * factor if factor.ndim == 1 else rows @ factor
        # Single precision has to hold the linear predictor.
        if not max(rows.max(), -rows.min(), np.abs(self.offset[part]).max()) < 1e18:
            raise ValueError(
                "Under this prior the linear predictor would pass 1e18. Use a narrower prior or autoscale=True, "
                "or standardise the features."
            )
        return rows

    def _keep_spanned_directions(self, workers: Workers) -> None:
        """The data say nothing about directions outside the rows' span: there the posterior is the prior."""
        rows = np.empty((self.n_rows, len(self.inverse_df)))
        workers.run(lambda part: np.copyto(rows[part], self._standardise(part)), self._features.parts)
        columns = chunks(rows.shape[1], self.n_rows)
        variance, mixing = np.linalg.eigh(sum(workers.map(lambda part: rows[:, part] @ rows[:, part].T, columns)))
        if variance[-1] > 1e12:
            raise ValueError(
                "With more features than rows, this prior is too wide to compute with: the linear predictor's SD "
                f"would be about {np.sqrt(variance[-1] / self.n_rows):.0e}. Use a narrower prior or autoscale=True."
            )
        kept = variance > 1e-14 * variance[-1]
        kept[-1] = True
        sd, mixing = np.sqrt(np.maximum(variance[kept], 1e-300)), mixing[:, kept]
        self._spanned = spanned = rows[: len(sd)]  # orthonormal rows, written over the data
        for part in columns:
            spanned[:, part] = (mixing / sd).T @ rows[:, part]
        self._reduced, self.inverse_df = mixing * sd, np.zeros(len(sd))

    def _whiten(self, workers: Workers) -> None:
        size, root, factor = len(self.inverse_df), np.sqrt(self.cases.weights / 4)[:, None], self._prior.factor

        def curvature(part: slice) -> Floats:
            scaled = (self._reduced[part] if self.is_wide else self._standardise(part)) * root[part]
            return scaled.T @ scaled

        self.prior_rows = inverse_root(sum(workers.map(curvature, chunks(self.n_rows, size)), np.eye(size)))
        if self.is_wide:
            self._whitening = self.prior_rows
        else:
            self._whitening = factor[:, None] * self.prior_rows if factor.ndim == 1 else factor @ self.prior_rows

    def coefficients(self, phi: Floats, seed: np.random.SeedSequence, workers: Workers) -> tuple[Floats, Floats]:
        """Turn draws of φ, [draw, output × direction], into coefficients [draw, output, feature] and intercepts."""
        mean, factor, _ = self._prior
        n_features = len(mean) - (self._centre is not None)
        coef, intercept = np.empty((len(phi), self.n_outputs, n_features)), np.zeros((len(phi), self.n_outputs))
        parts = chunks(len(phi), self.n_outputs * len(mean), at_least=64)
        seeds = seed.spawn(len(parts) * self.is_wide)

        def convert(index: int) -> None:
            part = parts[index]
            w = phi[part].reshape(-1, len(self.prior_rows)) @ self._whitening.T
            if self._spanned is not None:
                free = np.random.default_rng(seeds[index]).standard_normal((len(w), self._spanned.shape[1]))
                v = free + (w - free @ self._spanned.T) @ self._spanned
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
