"""The span of the rows, for data with more features than rows.

Under a Gaussian prior, such data say nothing about the directions outside that span. So only the weights along the
rows' principal axes are sampled, and each draw is then completed from the prior.

The axes come from the Gram matrix XX' = U S² U', which is only [row, row]. They are V = X'U / S, and the rows lie at
XV = US along them.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from cuewise._core import seeding
from cuewise._core.chunks import chunks
from cuewise._core.threads import Workers
from cuewise._core.typing import Floats
from cuewise._ext import variates

# Rows up to this long, whose axes' SDs differ by up to this factor, can have their draws completed in single precision.
# Rounding then moves a weight by under 1e-5 of its prior SD, and a row's predictor by under 2e-4.
_LONGEST_ROW = 50
_MOST_DISPARITY = 300

_LARGEST_VARIANCE = 1e12  # of an axis
_NEGLIGIBLE_VARIANCE = 1e-14  # as a share of the largest


class Span:
    """The rows are `matrix`, dense or sparse, with any `shared` vector added to each. The weights' prior is N(0, I).

    `reduced` holds the rows on their principal axes, as [row, axis]. The axes themselves are never formed.
    """

    def __init__(self, matrix: Any, shared: Floats | None, workers: Workers) -> None:
        self._matrix = matrix
        self._shared = shared
        gram = _gram_matrix(matrix, shared, workers)
        variances, eigenvectors = np.linalg.eigh(gram)
        largest_variance = variances[-1]
        if largest_variance > _LARGEST_VARIANCE:
            raise ValueError(
                "With more features than rows, this prior is too wide to compute with: the linear predictor's SD "
                f"would be about {np.sqrt(largest_variance / len(gram)):.0e}. Use a narrower prior or autoscale=True."
            )

        is_kept = variances > _NEGLIGIBLE_VARIANCE * largest_variance
        is_kept[-1] = True  # even rows of zeros get one axis
        sds = np.sqrt(np.maximum(variances[is_kept], 1e-300))
        self.reduced = eigenvectors[:, is_kept] * sds
        self._to_axes = eigenvectors[:, is_kept] / sds  # [row, axis]: each axis as a weighted sum of the rows
        self._longest_row = np.sqrt(gram.diagonal().max())
        self._is_well_conditioned = sds[-1] < _MOST_DISPARITY * sds[0]

    def rotate(self, rotation: Floats) -> None:
        """Take other axes in the same span. `rotation` is [old axis, new axis]."""
        self.reduced = self.reduced @ rotation
        self._to_axes = self._to_axes @ rotation

    def moments(self, mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Turn a Gaussian on the axes into the mean and variance of each feature's weight."""
        # A weight's variance is its prior's, 1, less what the data have removed within the span.
        removed, directions = np.linalg.eigh(np.eye(len(mean)) - covariance)
        # The mean and a root of the removed covariance go side by side, so that they share one pass over the rows.
        by_row = self._to_axes @ np.column_stack([mean, directions * np.sqrt(np.maximum(removed, 0))])

        n_weights = self._matrix.shape[1]
        means = np.empty(n_weights)
        variances = np.empty(n_weights)
        matrix = self._matrix.tocsc() if sparse.issparse(self._matrix) else self._matrix
        for part in chunks(n_weights, len(by_row), at_least=1024):
            by_weight = matrix[:, part].T @ by_row
            if self._shared is not None:
                by_weight += np.outer(self._shared[part], by_row.sum(axis=0))
            means[part] = by_weight[:, 0]
            variances[part] = 1 - np.square(by_weight[:, 1:]).sum(axis=1)
        return means, np.maximum(variances, 1e-12)

    def completed(self, spanned: Floats, seed: np.random.SeedSequence, scale: float = 1.0) -> Floats:
        """Turn weights on the axes, [draw, axis], into whole weights, [draw, feature].

        In the directions outside the span they come from the prior. `scale` is the most that the caller will multiply
        them by, which limits how much rounding they can bear.
        """
        weights = np.empty((len(spanned), self._matrix.shape[1]))
        variates.normal(seeding.stream(seed), weights.ravel())
        matrix = self._single_precision_matrix if self._can_round(scale) else self._matrix
        rounded = weights.astype(matrix.dtype, copy=False)

        # A draw from the prior has its own part in the span, which a weighted sum of the rows replaces by `spanned`.
        predictors = (rounded @ matrix.T).astype(float, copy=False)
        if self._shared is not None:
            predictors += (weights @ self._shared)[:, None]
        correction_by_row = (spanned - predictors @ self._to_axes) @ self._to_axes.T

        if rounded is weights:
            weights += correction_by_row @ matrix
        else:
            # The rounded copy's memory is used again, since fresh pages would cost a tenth of the product.
            weights += np.matmul(correction_by_row.astype(np.float32), matrix, out=rounded)
        if self._shared is not None:
            weights += np.outer(correction_by_row.sum(axis=1), self._shared)
        return weights

    def _can_round(self, scale: float) -> bool:
        """Say whether draws can be completed in single precision."""
        are_rows_short = scale * self._longest_row < _LONGEST_ROW
        return self._is_well_conditioned and are_rows_short and not sparse.issparse(self._matrix)

    @cached_property
    def _single_precision_matrix(self) -> Any:
        return self._matrix.astype(np.float32)


def _gram_matrix(matrix: Any, shared: Floats | None, workers: Workers) -> Floats:
    """Give the dot product of every pair of rows."""
    if sparse.issparse(matrix):
        gram = (matrix @ matrix.T).toarray()
    else:
        column_ranges = chunks(matrix.shape[1], len(matrix), at_least=1024)
        gram = sum(workers.map(lambda part: matrix[:, part] @ matrix[:, part].T, column_ranges))
    if shared is not None:
        # (a + s) · (b + s) = a · b + a · s + b · s + s · s
        with_shared = matrix @ shared
        gram += with_shared[:, None] + with_shared + shared @ shared
    return gram
