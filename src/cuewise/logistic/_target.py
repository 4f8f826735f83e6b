"""The compiled posterior of a design, with its curvature.

Parameters θ are φ for each output in turn, then the logit of a fitted lapse rate.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.linalg import solve_triangular

from cuewise._ext.memory import aligned_zeros
from cuewise._ext.posterior import LAYOUT, Posterior
from cuewise._threads import Workers
from cuewise._typing import Floats
from cuewise.logistic._chunks import chunks
from cuewise.logistic._design import Design, padded
from cuewise.logistic._likelihood import Likelihood

LANES, TILE_BYTES, _ = LAYOUT


class TiledRows(NamedTuple):
    tiles: NDArray  # [tile, column, row within the tile]
    offset: NDArray
    label: NDArray
    weight: NDArray


class Gaussian(NamedTuple):
    """θ = centre + factor @ u, for standard normal u. The factor is upper triangular."""

    centre: Floats
    factor: Floats

    def whiten(self, theta: Floats) -> Floats:
        """Give u for each column of `theta`."""
        return np.ascontiguousarray(solve_triangular(self.factor, theta - self.centre[:, None], check_finite=False))


class Target:
    """Takes over `design.matrix`, which is rearranged in place."""

    def __init__(self, design: Design, likelihood: Likelihood, workers: Workers) -> None:
        self.design, self.likelihood, self.workers = design, likelihood, workers
        labels = design.cases.labels
        data = _tile(
            design.matrix, design.offset, labels if likelihood.n_outputs > 1 else 2 * labels - 1, design.cases.weights
        )
        del design.matrix
        self.n_columns = n = len(design.prior_rows)
        prior_rows = padded(n, n)
        prior_rows[:n] = design.prior_rows
        self._tiles = data[1].tiles
        prior = _tile(prior_rows, np.zeros(n), design.inverse_df, np.ones(n))
        self.prior_weight = prior[1].weight[:n]  # the kernel's own, in double precision
        self.posterior = Posterior(likelihood, data, prior)
        self.size = self.posterior.size
        self.work = (design.n_rows + self.size) * (self.size + 8)  # of a gradient, in matrix entries

    @contextmanager
    def assisted(self) -> Iterator[None]:
        """Let the other threads share each pass over the rows. They are not free for anything else meanwhile."""
        try:
            for _ in range(min(self.workers.count, self.posterior.n_shares) - 1):
                self.workers.pool.submit(self.posterior.assist)
            yield
        finally:
            self.posterior.dismiss()

    def energy(self, theta: Floats) -> Floats:
        """Evaluate at each column of `theta`, which is [parameter, lane]."""
        energy = np.empty(LANES)
        self.posterior.energy(np.ascontiguousarray(theta), energy)
        return energy

    def curvature(self, theta: Floats) -> Floats:
        """Give the Hessian of the energy, or a positive definite stand-in where that may be indefinite."""
        design, n = self.design, self.n_columns
        phi = theta[: n * design.n_outputs].reshape(-1, n)
        lapse = special.expit(theta[-1]) if self.likelihood.fits_lapse else self.likelihood.lapse
        blocks = [slice(start, start + n) for start in range(0, self.size, n)]
        height = self._tiles.shape[2]

        def of_rows(part: slice) -> Floats:
            tiles = self._tiles[part.start // height : -(-part.stop // height)]
            rows = tiles.transpose(0, 2, 1).copy().reshape(-1, n)[: part.stop - part.start]
            eta = design.offset[part, None] + rows @ phi.T
            second = self.likelihood.curvature(eta, design.cases.labels[part], lapse)
            second *= design.cases.weights[part, None, None]
            if self.size == n:
                rows *= np.sqrt(second[:, 0])
                return rows.T @ rows
            columns = [rows] * design.n_outputs + [np.ones((len(rows), 1))] * self.likelihood.fits_lapse
            total = np.empty((self.size, self.size))
            for i, j in zip(*np.triu_indices(len(columns)), strict=True):
                total[blocks[i], blocks[j]] = (columns[i] * second[:, i, j, None]).T @ columns[j]
                total[blocks[j], blocks[i]] = total[blocks[i], blocks[j]].T
            return total

        total = sum(self.workers.map(of_rows, chunks(design.n_rows, n)), np.zeros((self.size, self.size)))
        for block, coef in zip(blocks, phi, strict=False):
            # For a t prior this is the curvature of the Gaussian that touches it here.
            bend = (1 + design.inverse_df) / (1 + design.inverse_df * (design.prior_rows @ coef) ** 2)
            scaled = design.prior_rows * np.sqrt(bend * self.prior_weight)[:, None]
            total[block, block] += scaled.T @ scaled
        if self.likelihood.lapse_prior:
            total[-1, -1] += sum(self.likelihood.lapse_prior) * lapse * (1 - lapse)
        return total


def _tile(matrix: Floats, *per_row: NDArray) -> tuple[TiledRows, TiledRows]:
    """Lay rows out for the kernels, in single and in double precision. The latter reuses the matrix's memory."""
    n_rows, n_columns = matrix.shape
    result = []
    for memory in (aligned_zeros(matrix.size, np.float32), matrix):
        height = TILE_BYTES // memory.itemsize
        tiles = memory.reshape(-1, n_columns, height)
        for part in chunks(n_rows, n_columns, at_least=height):
            block = matrix[part].reshape(-1, height, n_columns).transpose(0, 2, 1)
            tiles[part.start // height : part.stop // height] = block
        vectors = aligned_zeros(len(per_row) * n_rows, memory.dtype).reshape(-1, n_rows)
        vectors[:, : len(per_row[0])] = per_row
        result.append(TiledRows(tiles, *vectors))
    return result[0], result[1]
