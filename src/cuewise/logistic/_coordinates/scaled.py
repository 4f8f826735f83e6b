"""Coordinates for a prior whose scale is sampled. They keep the prior's shape, so they cannot be whitened."""

from typing import Any

import numpy as np
from scipy import sparse

from cuewise._core.chunks import chunks
from cuewise._core.threads import Workers
from cuewise._core.typing import Floats
from cuewise.logistic._coordinates.span import Span
from cuewise.logistic._coordinates.whitened import refuse_large
from cuewise.logistic._data.features import Features
from cuewise.priors._prior import Standardised

# Past this, a sparse X stays sparse. The axes would save steps, but fewer than a dense pass costs.
_MOST_DENSE_ENTRIES = 2e6
# The rows' products lose directions that are 1e6 times narrower than the widest, so the columns must be alike in size.
_MOST_DISPARITY = 1e3


class ScaledCoordinates:
    """φ is `n_shrunk` weights and then any intercept, with the same attributes as `Coordinates`.

    A prior that is the same in every direction is rotated to the data's principal axes. With more features than rows,
    only the axes that the rows span are kept.
    """

    def __init__(
        self,
        features: Features,
        units: Floats,
        intercept: Standardised | None,
        n_outputs: int,
        workers: Workers,
        *,
        rotate: bool,
        may_stay_sparse: bool,
    ) -> None:
        self.unique_rows, self.n_rows, self.n_outputs = features.unique_rows, len(features.unique_rows.rows), n_outputs
        self._features, self._units, self.intercept = features, units, intercept
        self._centre = 0 * features.mean if intercept is None else features.mean
        self.variances: Floats = np.empty(0)
        self._axes: Floats | None = None
        self._span: Span | None = None
        self.matrix: Any = None  # all the rows, if they stay sparse
        sizes = np.hypot(features.spread, features.mean - self._centre) * units
        is_large = features.is_thin and self.n_rows * len(units) > _MOST_DENSE_ENTRIES
        if rotate and len(units) >= self.n_rows and sizes.max() < _MOST_DISPARITY * np.median(sizes):
            self._keep_spanned_axes(float(sizes.max()), workers)
        elif is_large and may_stay_sparse:
            self.matrix, self._centre = self._sparse_rows()
        else:
            features.require_room_when_dense()
            if rotate:
                self.variances, self._axes = self._principal_axes()
        self.n_shrunk = self.variances.size or len(units)
        self.is_wide = self.n_shrunk < len(units)
        self.prior_rows, self.inverse_df = np.zeros((1, self.n_shrunk + (intercept is not None))), np.zeros(1)
        self.offset = np.zeros(self.n_rows)
        if intercept is not None:
            (mean,), (scale,) = intercept.mean, intercept.factor.ravel()
            self.step = (self.unique_rows.weights.sum() / 4 + scale**-2) ** -0.5
            self.prior_rows[0, -1], self.inverse_df, self.offset[:] = self.step / scale, intercept.inverse_df, mean
            if self.matrix is not None:  # the prior is of the intercept at the features' means, and φ's is elsewhere
                self.prior_rows[0, :-1] = (features.mean - self._centre) * units / scale
                self.matrix = sparse.hstack([self.matrix, np.full((self.n_rows, 1), self.step)], "csr")

    def _sparse_rows(self) -> tuple[Any, Floats]:
        matrix, centre = self._features.partly_centred(self._centre)
        return sparse.csr_array(matrix * self._units), centre

    def _keep_spanned_axes(self, size: float, workers: Workers) -> None:
        refuse_large(self.n_rows)
        self._size = size
        if self._features.is_thin:
            matrix, centre = self._sparse_rows()
            self._span = Span(matrix / size, (centre - self._centre) * self._units / size, workers)
        else:
            self._features.require_room_when_dense()
            self._span = Span(self._standardised(slice(None)) / size, None, workers)
        if np.ptp(self.unique_rows.weights):
            self._span.turn(np.linalg.svd(np.sqrt(self.unique_rows.weights)[:, None] * self._span.reduced, False)[2].T)
        self._spanned = size * self._span.reduced
        self.variances = self.unique_rows.weights @ self._spanned**2

    def _standardised(self, part: slice) -> Floats:
        rows = (self._features.rows(part) - self._centre) * self._units
        if not np.abs(rows).max() < 1e12:
            raise ValueError("The features pass 1e12, which is too large for this prior. Use autoscale=True.")
        return rows

    def _principal_axes(self) -> tuple[Floats, Floats]:
        roots = np.sqrt(self.unique_rows.weights)[:, None]
        refuse_large(min(self.n_rows, len(self._units)))
        if len(self._units) >= self.n_rows:
            _, sizes, axes = np.linalg.svd(roots * self._standardised(slice(None)), full_matrices=False)
            n_kept = max(np.count_nonzero(sizes > 1e-12 * sizes[0]), 1)
            return sizes[:n_kept] ** 2, axes[:n_kept]
        blocks = (roots[part] * self._standardised(part) for part in self._features.parts)
        variances, axes = np.linalg.eigh(sum(block.T @ block for block in blocks))
        return variances, axes.T

    def rows(self, part: slice) -> Floats:
        rows = self._standardised(part) if self._span is None else self._spanned[part]
        rows = rows if self._axes is None else rows @ self._axes.T
        return rows if self.intercept is None else np.column_stack([rows, np.full(len(rows), self.step)])

    def coefficients(
        self, phi: Floats, seed: np.random.SeedSequence, workers: Workers, tau: Floats
    ) -> tuple[Floats, Floats]:
        """As for `Coordinates`. Outside the rows' span, a draw's weights come from the prior at its own `tau`."""
        phi = phi.reshape(len(phi), self.n_outputs, -1)
        coef, intercept = np.empty((*phi.shape[:2], len(self._units))), np.zeros(phi.shape[:2])
        # Each part of wide data reads all of X twice, so it takes many draws.
        parts = chunks(len(phi), coef[0].size, at_least=64 * (1 + self.is_wide * (7 // self.n_outputs)))
        seeds = seed.spawn(len(parts))

        def convert(index: int) -> None:
            part = parts[index]
            w = phi[part, :, : self.n_shrunk].reshape(-1, self.n_shrunk)
            scales = tau[part].repeat(self.n_outputs)[:, None]
            if self._span is not None:
                w = self._span.completed(w / scales, seeds[index], self._size * scales.max())
                w *= scales
            elif self._axes is not None and self.is_wide:
                free = scales * np.random.default_rng(seeds[index]).standard_normal((len(w), len(self._units)))
                w = free + (w - free @ self._axes.T) @ self._axes
            elif self._axes is not None:
                w = w @ self._axes
            np.multiply(w, self._units, out=coef[part].reshape(w.shape))
            if self.intercept is not None:
                intercept[part] = self.intercept.mean + self.step * phi[part, :, -1] - coef[part] @ self._centre
            if self.n_outputs > 1:
                for draws in (coef[part], intercept[part]):
                    draws -= draws.mean(axis=1, keepdims=True)

        workers.run(convert, range(len(parts)))
        return coef, intercept
