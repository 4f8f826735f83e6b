"""The training data in coordinates φ that suit every sampler, and the way back to coefficients.

Three linear changes lead there:

1. The prior's own factor makes the prior standard: independent normals or ts, of mean 0 and scale 1.
2. With more features than rows ("wide" data), only the directions that the rows span are kept.
3. The posterior's curvature at zero is made the identity. This whitening removes units and collinearity before anything
   is rounded to single precision.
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

_LARGEST_PREDICTOR = 1e18  # single precision has to hold the linear predictor


class Coordinates:
    """The linear predictor is `offset + rows @ φ`, and `prior_rows @ φ` has the standard prior.

    Each entry of φ is a *direction*. Any intercept is treated as the weight of a last feature that is always 1, and the
    other features are then centred. An *output* is a linear predictor: two classes have one, and more have one each.
    """

    prior_rows: Any  # [standard variable, direction], dense or sparse
    inverse_df: Floats  # of each standard variable's t prior, or 0 for a normal
    _whitening: Any  # takes φ to the coefficients less their prior mean or, for wide data, to the span's axes

    def __init__(
        self,
        features: Features,
        prior: Standardised,
        intercept: Standardised | None,
        n_outputs: int,
        workers: Workers,
    ) -> None:
        self._features = features
        self.unique_rows = features.unique_rows
        self.n_rows = len(self.unique_rows.rows)
        self.n_outputs = n_outputs
        self.intercept = intercept
        self._centre = None if intercept is None else features.mean
        self._prior = prior if intercept is None else _joint_prior(prior, intercept)
        self.inverse_df = self._prior.inverse_df

        n_directions = len(self.inverse_df)
        is_gaussian = not self.inverse_df.any()
        self.is_wide = n_directions > self.n_rows and is_gaussian
        n_sampled = self.n_rows if self.is_wide else n_directions
        require_room_for_hessian(n_sampled * n_outputs)

        self.offset = np.empty(self.n_rows)  # the predictor at the prior's mean, filled as the rows are standardised
        self.matrix: Any = None  # all the rows, if they stay sparse
        if self.is_wide:
            self._keep_spanned_directions(workers)
        else:
            self._whiten(workers)

    def rows(self, part: slice) -> Floats:
        """Give a range of the rows, as [row, direction].

        They are made when asked for, since each sampler stores them in its own way.
        """
        unwhitened = self._span.reduced[part] if self.is_wide else self._centred_rows(part)
        return unwhitened @ self._whitening

    def standard_moments(self, mean: Floats, factor: Floats) -> tuple[Floats, Floats]:
        """Turn a Gaussian in φ into each weight's mean and variance, in coordinates whose prior is standard.

        The Gaussian's covariance is `factor @ factor.T`.
        """
        standard_mean = self.prior_rows @ mean
        standard_factor = self.prior_rows @ factor
        if self.is_wide:
            return self._span.moments(standard_mean, standard_factor @ standard_factor.T)
        return standard_mean, np.square(standard_factor).sum(axis=1)

    def coefficients(self, phi: Floats, seed: np.random.SeedSequence, workers: Workers) -> tuple[Floats, Floats]:
        """Turn draws of φ into coefficients, [draw, output, feature], and intercepts, [draw, output].

        `phi` is [draw, output × direction]. Only wide data use the seed, for the directions outside the rows' span.
        """
        n_draws = len(phi)
        n_weights = len(self._prior.mean)
        n_features = n_weights if self._centre is None else n_weights - 1
        coef = np.empty((n_draws, self.n_outputs, n_features))
        intercept = np.zeros((n_draws, self.n_outputs))
        parts = parts_of_draws(n_draws, self.n_outputs, n_weights, is_wide=self.is_wide)
        seeds = seed.spawn(len(parts)) if self.is_wide else []

        def convert(index: int) -> None:
            part = parts[index]
            weights = phi[part].reshape(-1, self.prior_rows.shape[1]) @ self._whitening.T
            if self.is_wide:
                weights = self._from_span(weights, seeds[index])
            weights += self._prior.mean
            weights = weights.reshape(-1, self.n_outputs, n_weights)
            if self.n_outputs > 1:
                weights -= weights.mean(axis=1, keepdims=True)  # what all classes share changes no probability
            coef[part] = weights[..., :n_features]
            if self._centre is not None:
                intercept_at_centre = weights[..., -1]
                intercept[part] = intercept_at_centre - coef[part] @ self._centre

        workers.run(convert, range(len(parts)))
        return coef, intercept

    def _from_span(self, on_axes: Floats, seed: np.random.SeedSequence) -> Floats:
        """Turn draws on the span's axes into whole weights, less their prior mean."""
        standard = self._span.completed(on_axes, seed)
        if self._prior.is_diagonal:
            return np.multiply(standard, self._prior.factor, out=standard)
        return standard @ self._prior.factor.T

    def _centred_rows(self, part: slice) -> Floats:
        rows = self._features.rows(part)
        if self._centre is None:
            return rows
        return np.column_stack([rows - self._centre, np.ones(len(rows))])

    def _standardise(self, part: slice) -> Floats:
        """Give a range of the rows in coordinates whose prior is standard, and store their offsets."""
        rows = self._centred_rows(part)
        prior = self._prior
        with np.errstate(over="ignore", invalid="ignore"):
            self.offset[part] = rows @ prior.mean + self._features.offset[part]
            rows = rows * prior.factor if prior.is_diagonal else rows @ prior.factor
        _require_in_range(rows, self.offset[part])
        return rows

    def _standardise_sparsely(self) -> tuple[Any, Floats]:
        """Do the same for all the rows, but give them as a sparse matrix and a vector that is to be added to each row.

        Centring would fill in the zeros. So only well filled columns are centred in the matrix, and the shared vector
        centres the rest and holds the intercept's 1. The prior must be diagonal.
        """
        prior = self._prior
        if self._centre is None:
            matrix = self._features.compressed
            shared = np.zeros(matrix.shape[1])
        else:
            matrix, subtracted = self._features.partly_centred(self._centre)
            empty_column = sparse.csr_array((self.n_rows, 1))
            matrix = sparse.hstack([matrix, empty_column], "csr")
            shared = np.append(subtracted - self._centre, 1)
        with np.errstate(over="ignore", invalid="ignore"):
            self.offset[:] = matrix @ prior.mean + shared @ prior.mean + self._features.offset
            matrix = sparse.csr_array(matrix * prior.factor)
            shared = shared * prior.factor
        _require_in_range(matrix.data, shared, self.offset)
        return matrix, shared

    def _keep_spanned_directions(self, workers: Workers) -> None:
        """Set up the coordinates of wide data, which are whitened within the span of the rows."""
        self._span = self._span_of_rows(workers)
        reduced = self._span.reduced
        row_weights = self.unique_rows.weights
        self.inverse_df = np.zeros(reduced.shape[1])
        if np.ptp(row_weights):
            self.prior_rows = self._inverse_root_of_curvature(lambda part: reduced[part], workers)
        else:
            # Under equal weights the span's axes are orthogonal already, so the curvature is diagonal.
            curvature = 1 + row_weights / 4 @ reduced**2
            self.prior_rows = sparse.diags_array(curvature**-0.5, format="csr")
        self._whitening = self.prior_rows

    def _span_of_rows(self, workers: Workers) -> Span:
        if self._features.is_thin and self._prior.is_diagonal:
            matrix, shared = self._standardise_sparsely()
            return Span(matrix, shared, workers)

        self._features.require_room_when_dense()
        rows = np.empty((self.n_rows, len(self.inverse_df)))

        def fill(part: slice) -> None:
            rows[part] = self._standardise(part)

        workers.run(fill, self._features.parts)
        return Span(rows, None, workers)

    def _whiten(self, workers: Workers) -> None:
        """Set up the coordinates of data that are not wide."""
        self._features.require_room_when_dense()
        self.prior_rows = self._inverse_root_of_curvature(self._standardise, workers)
        if self._prior.is_diagonal:
            self._whitening = self._prior.factor[:, None] * self.prior_rows
        else:
            self._whitening = self._prior.factor @ self.prior_rows

    def _inverse_root_of_curvature(self, rows: Callable[[slice], Floats], workers: Workers) -> Floats:
        """Give A with AA' = (I + X'WX / 4)⁻¹, where `rows` gives each range of X and W holds the rows' weights.

        The identity is the standard prior's curvature, and a trial's is p(1 − p), which is 1/4 at a predictor of zero.
        """
        size = len(self.inverse_df)
        row_scales = np.sqrt(self.unique_rows.weights / 4)[:, None]

        def curvature_of(part: slice) -> Floats:
            scaled = rows(part) * row_scales[part]
            return scaled.T @ scaled

        by_part = workers.map(curvature_of, chunks(self.n_rows, size))
        return inverse_root(sum(by_part, start=np.eye(size)))


def parts_of_draws(n_draws: int, n_outputs: int, n_weights: int, *, is_wide: bool) -> list[slice]:
    """Cut the draws into the ranges that are turned into coefficients at one time."""
    fewest_draws = 64
    if is_wide:
        # Each part of wide data reads all of X twice, so it takes up to eight times as many draws.
        fewest_draws *= 1 + 7 // n_outputs
    return chunks(n_draws, n_outputs * n_weights, at_least=fewest_draws)


def require_room_for_hessian(n_parameters: int) -> None:
    checks.fits_in_memory(
        f"The Hessian of {n_parameters:,} parameters, with its factors,",
        10 * n_parameters**2,
        "Use fewer features or classes. With a Normal prior, no more features count than there are rows.",
    )


def _joint_prior(first: Standardised, second: Standardised) -> Standardised:
    """Give the prior of two independent sets of coefficients, one after the other."""
    if first.is_diagonal and second.is_diagonal:
        factor = np.concatenate([first.factor, second.factor])
    else:
        factor = block_diag(first.factor_matrix(), second.factor_matrix())
    mean = np.concatenate([first.mean, second.mean])
    inverse_df = np.concatenate([first.inverse_df, second.inverse_df])
    return Standardised(mean, factor, inverse_df)


def _require_in_range(*arrays: Floats) -> None:
    for values in arrays:
        is_in_range = values.max(initial=0) < _LARGEST_PREDICTOR and values.min(initial=0) > -_LARGEST_PREDICTOR
        if not is_in_range:
            raise ValueError(
                "Under this prior the linear predictor would pass 1e18. Use a narrower prior or autoscale=True, "
                "or standardise the features."
            )
