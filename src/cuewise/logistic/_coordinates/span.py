"""With more features than rows and a Gaussian prior, the data say nothing about directions outside the rows' span."""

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
_LONGEST_ROW, _MOST_DISPARITY = 50, 300


class Span:
    """The rows are `matrix`, dense or sparse, with `shared` added to each. Their weights have a standard prior.

    `reduced` holds them on their principal axes, which are never formed.
    """

    def __init__(self, matrix: Any, shared: Floats | None, workers: Workers) -> None:
        self._matrix, self._shared = matrix, shared
        if sparse.issparse(matrix):
            gram = (matrix @ matrix.T).toarray()
        else:
            parts = chunks(matrix.shape[1], len(matrix), at_least=1024)
            gram = sum(workers.map(lambda part: matrix[:, part] @ matrix[:, part].T, parts))
        if shared is not None:
            crossed = matrix @ shared
            gram += crossed[:, None] + crossed + shared @ shared
        variance, mixing = np.linalg.eigh(gram)
        if variance[-1] > 1e12:
            raise ValueError(
                "With more features than rows, this prior is too wide to compute with: the linear predictor's SD "
                f"would be about {np.sqrt(variance[-1] / len(gram)):.0e}. Use a narrower prior or autoscale=True."
            )
        kept = variance > 1e-14 * variance[-1]
        kept[-1] = True
        sd = np.sqrt(np.maximum(variance[kept], 1e-300))
        self.reduced, self._to_axes = mixing[:, kept] * sd, mixing[:, kept] / sd
        self._longest_row = np.sqrt(gram.diagonal().max())
        self._is_well_conditioned = sd[-1] < _MOST_DISPARITY * sd[0]

    def turn(self, rotation: Floats) -> None:
        """Take other axes in the same span."""
        self.reduced, self._to_axes = self.reduced @ rotation, self._to_axes @ rotation

    def moments(self, mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """Turn a Gaussian on the axes into each whole weight's mean and variance."""
        removed, directions = np.linalg.eigh(np.eye(len(mean)) - covariance)  # what the data took from the prior
        by_row = self._to_axes @ np.column_stack([mean, directions * np.sqrt(np.maximum(removed, 0))])
        found = np.empty((2, self._matrix.shape[1]))
        matrix = self._matrix.tocsc() if sparse.issparse(self._matrix) else self._matrix
        for part in chunks(found.shape[1], len(by_row), at_least=1024):
            by_weight = matrix[:, part].T @ by_row
            if self._shared is not None:
                by_weight += np.outer(self._shared[part], by_row.sum(axis=0))
            found[:, part] = by_weight[:, 0], 1 - np.square(by_weight[:, 1:]).sum(axis=1)
        return found[0], np.maximum(found[1], 1e-12)

    @cached_property
    def _in_single_precision(self) -> Any:
        return self._matrix.astype(np.float32)

    def completed(self, spanned: Floats, seed: np.random.SeedSequence, scale: float = 1.0) -> Floats:
        """Give whole weights for each row of weights on the axes. In the other directions they come from the prior.

        `scale` is the most that the caller will multiply them by.
        """
        weights = np.empty((len(spanned), self._matrix.shape[1]))
        variates.normal(seeding.stream(seed), weights.ravel())
        is_benign = self._is_well_conditioned and scale * self._longest_row < _LONGEST_ROW
        matrix = self._in_single_precision if is_benign and not sparse.issparse(self._matrix) else self._matrix
        rounded = weights.astype(matrix.dtype, copy=False)

        # A draw from the prior has its own part in the span, which gives way to the posterior's.
        predicted = (rounded @ matrix.T).astype(float, copy=False)
        if self._shared is not None:
            predicted += (weights @ self._shared)[:, None]
        by_row = (spanned - predicted @ self._to_axes) @ self._to_axes.T
        if rounded is weights:
            weights += by_row @ matrix
        else:  # fresh pages would cost a tenth of the product
            weights += np.matmul(by_row.astype(np.float32), matrix, out=rounded)
        if self._shared is not None:
            weights += np.outer(by_row.sum(axis=1), self._shared)
        return weights
