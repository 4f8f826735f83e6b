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

from cuewise._core import checks
from cuewise._core.chunks import chunks
from cuewise._core.threads import Workers
from cuewise._core.typing import Floats
from cuewise._sampling.gaussian import inverse_root
from cuewise.logistic._coordinates.span import Span
from cuewise.logistic._data.features import Features
from cuewise.priors._prior import Standardised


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
        self.unique_rows, self.n_rows, self.n_outputs = features.unique_rows, len(features.unique_rows.rows), n_outputs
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
        reduced, weights = self._span.reduced, self.unique_rows.weights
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
        size, root = len(self.inverse_df), np.sqrt(self.unique_rows.weights / 4)[:, None]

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
