"""Coordinates for a prior whose scale τ is sampled with the weights.

They must keep the prior's shape at every τ, so they cannot be whitened. But a prior that is the same in every direction
can be rotated to the data's principal axes, along which the weights are nearly independent.
"""

from typing import Any

import numpy as np
from scipy import sparse

from cuewise._core.threads import Workers
from cuewise._core.typing import Floats
from cuewise.logistic._coordinates.span import Span
from cuewise.logistic._coordinates.whitened import parts_of_draws, require_room_for_hessian
from cuewise.logistic._data.features import Features
from cuewise.priors._prior import Standardised

# Past this, a sparse X stays sparse. The axes would save steps, but fewer than a dense pass costs.
_MOST_DENSE_ENTRIES = 2e6
# The rows' products lose directions that are 1e6 times narrower than the widest, so a `Span` needs columns that are
# alike in size. This is the most that the largest may be, over the median.
_MOST_DISPARITY = 1e3


class ScaledCoordinates:
    """φ is `n_shrunk` weights, whose prior has the scale τ, and then any intercept.

    The attributes are those of `Coordinates`, but `prior_rows` has a single row, for the intercept's prior. Each
    feature is multiplied by its entry of `sds`, which is its weight's prior SD when τ is 1.

    If `rotate` is true, the weights lie along the data's principal axes, unless X is large and stays sparse. With more
    features than rows, only the axes that the rows span are kept.
    """

    def __init__(
        self,
        features: Features,
        sds: Floats,
        intercept: Standardised | None,
        n_outputs: int,
        workers: Workers,
        *,
        rotate: bool,
        may_stay_sparse: bool,
    ) -> None:
        self._features = features
        self._sds = sds
        self.unique_rows = features.unique_rows
        self.n_rows = len(self.unique_rows.rows)
        self.n_outputs = n_outputs
        self.intercept = intercept
        self._centre = 0 * features.mean if intercept is None else features.mean

        self.variances: Floats = np.empty(0)  # the rows' weighted sum of squares along each principal axis
        self._axes: Floats | None = None  # [axis, feature]
        self._span: Span | None = None  # takes the place of `_axes`, without forming them
        self.matrix: Any = None  # all the rows, if they stay sparse
        self._choose_axes(workers, rotate=rotate, may_stay_sparse=may_stay_sparse)
        self.n_shrunk = self.variances.size or len(sds)
        self.is_wide = self.n_shrunk < len(sds)

        n_directions = self.n_shrunk if intercept is None else self.n_shrunk + 1
        self.prior_rows = np.zeros((1, n_directions))
        self.inverse_df = np.zeros(1)
        self.offset = features.offset.copy()
        if intercept is not None:
            self._add_intercept(intercept)

    def rows(self, part: slice) -> Floats:
        """Give a range of the rows, as [row, direction]."""
        rows = self._standardised(part) if self._span is None else self._spanned_rows[part]
        if self._axes is not None:
            rows = rows @ self._axes.T
        if self.intercept is None:
            return rows
        return np.column_stack([rows, np.full(len(rows), self.intercept_unit)])

    def coefficients(
        self, phi: Floats, seed: np.random.SeedSequence, workers: Workers, tau: Floats
    ) -> tuple[Floats, Floats]:
        """Turn draws of φ into coefficients, [draw, output, feature], and intercepts, [draw, output].

        `phi` is [draw, output × direction]. Outside the rows' span, a draw's weights come from the prior at its `tau`.
        """
        n_draws = len(phi)
        n_features = len(self._sds)
        phi = phi.reshape(n_draws, self.n_outputs, -1)
        coef = np.empty((n_draws, self.n_outputs, n_features))
        intercept = np.zeros((n_draws, self.n_outputs))
        parts = parts_of_draws(n_draws, self.n_outputs, n_features, is_wide=self.is_wide)
        seeds = seed.spawn(len(parts))

        def convert(index: int) -> None:
            part = parts[index]
            shrunk = phi[part, :, : self.n_shrunk].reshape(-1, self.n_shrunk)
            taus = tau[part].repeat(self.n_outputs)[:, None]
            weights = self._from_axes(shrunk, taus, seeds[index])
            np.multiply(weights, self._sds, out=coef[part].reshape(weights.shape))
            if self.intercept is not None:
                intercept_at_centre = self.intercept.mean + self.intercept_unit * phi[part, :, -1]
                intercept[part] = intercept_at_centre - coef[part] @ self._centre
            if self.n_outputs > 1:  # what all classes share changes no probability
                for draws in (coef[part], intercept[part]):
                    draws -= draws.mean(axis=1, keepdims=True)

        workers.run(convert, range(len(parts)))
        return coef, intercept

    def _from_axes(self, shrunk: Floats, taus: Floats, seed: np.random.SeedSequence) -> Floats:
        """Turn weights on the axes, [draw, axis], into those of the standardised features, [draw, feature]."""
        if self._span is not None:
            weights = self._span.completed(shrunk / taus, seed, self._span_unit * taus.max())
            weights *= taus
            return weights
        if self._axes is None:
            return shrunk
        if not self.is_wide:
            return shrunk @ self._axes
        # A draw from the prior has its own part along the axes, which is replaced by the posterior's.
        from_prior = taus * np.random.default_rng(seed).standard_normal((len(shrunk), len(self._sds)))
        return from_prior + (shrunk - from_prior @ self._axes.T) @ self._axes

    def _choose_axes(self, workers: Workers, *, rotate: bool, may_stay_sparse: bool) -> None:
        """Set at most one of `_span`, `matrix` and `_axes`."""
        features = self._features
        n_features = len(self._sds)
        column_sizes = np.hypot(features.spread, features.mean - self._centre) * self._sds
        may_use_span = rotate and n_features >= self.n_rows
        is_large_and_sparse = features.is_thin and self.n_rows * n_features > _MOST_DENSE_ENTRIES

        if may_use_span and column_sizes.max() < _MOST_DISPARITY * np.median(column_sizes):
            self._keep_spanned_axes(float(column_sizes.max()), workers)
        elif is_large_and_sparse and may_stay_sparse:
            self.matrix, self._centre = self._sparse_rows()
        else:
            features.require_room_when_dense()
            if rotate:
                self.variances, self._axes = self._principal_axes()

    def _add_intercept(self, prior: Standardised) -> None:
        """Make φ's last entry the intercept's distance from its prior mean, in `intercept_unit`s."""
        (prior_mean,) = prior.mean
        (prior_scale,) = prior.factor.ravel()
        curvature_at_zero = self.unique_rows.weights.sum() / 4 + prior_scale**-2
        self.intercept_unit = curvature_at_zero**-0.5
        self.prior_rows[0, -1] = self.intercept_unit / prior_scale
        self.inverse_df = prior.inverse_df
        self.offset += prior_mean

        if self.matrix is not None:
            # The prior is on the intercept at the features' means, but sparse rows are only partly centred.
            self.prior_rows[0, :-1] = (self._features.mean - self._centre) * self._sds / prior_scale
            intercept_column = np.full((self.n_rows, 1), self.intercept_unit)
            self.matrix = sparse.hstack([self.matrix, intercept_column], "csr")

    def _standardised(self, part: slice) -> Floats:
        rows = (self._features.rows(part) - self._centre) * self._sds
        if not np.abs(rows).max() < 1e12:
            raise ValueError("The features pass 1e12, which is too large for this prior. Use autoscale=True.")
        return rows

    def _sparse_rows(self) -> tuple[Any, Floats]:
        """Give the standardised rows, with only their well filled columns centred, and what was subtracted."""
        matrix, subtracted = self._features.partly_centred(self._centre)
        return sparse.csr_array(matrix * self._sds), subtracted

    def _keep_spanned_axes(self, largest_column: float, workers: Workers) -> None:
        """Find the principal axes from the rows' products, in units of the largest column's size."""
        require_room_for_hessian(self.n_rows)
        self._span_unit = largest_column
        if self._features.is_thin:
            matrix, subtracted = self._sparse_rows()
            rest_of_centring = (subtracted - self._centre) * self._sds / largest_column
            self._span = Span(matrix / largest_column, rest_of_centring, workers)
        else:
            self._features.require_room_when_dense()
            self._span = Span(self._standardised(slice(None)) / largest_column, None, workers)

        row_weights = self.unique_rows.weights
        if np.ptp(row_weights):  # the span's own axes count every row alike
            root_weights = np.sqrt(row_weights)[:, None]
            weighted_axes = np.linalg.svd(root_weights * self._span.reduced, full_matrices=False)[2]
            self._span.rotate(weighted_axes.T)
        self._spanned_rows = largest_column * self._span.reduced
        self.variances = row_weights @ self._spanned_rows**2

    def _principal_axes(self) -> tuple[Floats, Floats]:
        """Give the rows' weighted sum of squares along each principal axis, and the axes as [axis, feature]."""
        n_features = len(self._sds)
        root_weights = np.sqrt(self.unique_rows.weights)[:, None]
        require_room_for_hessian(min(self.n_rows, n_features))

        def weighted_rows(part: slice) -> Floats:
            return root_weights[part] * self._standardised(part)

        if n_features >= self.n_rows:
            _, singular_values, axes = np.linalg.svd(weighted_rows(slice(None)), full_matrices=False)
            rank = np.count_nonzero(singular_values > 1e-12 * singular_values[0])
            n_kept = max(rank, 1)
            return singular_values[:n_kept] ** 2, axes[:n_kept]

        blocks = map(weighted_rows, self._features.parts)
        variances, axes = np.linalg.eigh(sum(block.T @ block for block in blocks))
        return variances, axes.T
