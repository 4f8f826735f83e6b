"""The compiled posterior of a design, with its curvature.

Parameters θ are φ for each output in turn, then the logit of a fitted lapse rate.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from cuewise._ext.posterior import Posterior
from cuewise._threads import Workers
from cuewise._typing import Floats
from cuewise.logistic._design import Design
from cuewise.logistic._likelihood import Likelihood
from cuewise.logistic._tiles import LANES, TiledRows


class Gaussian(NamedTuple):
    """θ = centre + factor @ u, for standard normal u. The factor is upper triangular."""

    centre: Floats
    factor: Floats

    def whiten(self, theta: Floats) -> Floats:
        """Give u for each column of `theta`."""
        return np.ascontiguousarray(solve_triangular(self.factor, theta - self.centre[:, None], check_finite=False))


class Target:
    def __init__(self, design: Design, likelihood: Likelihood, workers: Workers) -> None:
        self.design, self.likelihood, self.workers = design, likelihood, workers
        self.n_columns = n = len(design.prior_rows)
        labels = design.cases.labels if likelihood.n_outputs > 1 else 2 * design.cases.labels - 1
        self._data = TiledRows(design.rows, n, design.offset, labels, design.cases.weights, workers)
        prior = TiledRows(design.prior_rows.__getitem__, n, np.zeros(n), design.inverse_df, np.ones(n), workers)
        self.prior_weight = prior.weight[:n]  # the kernel's own, in double precision
        self.posterior = Posterior(likelihood, self._data, prior)
        self.size, self.work = self.posterior.size, self.posterior.work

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

        def of_rows(part: slice) -> Floats:
            columns = self._data.columns(part)
            eta = design.offset[part, None] + columns.T @ phi.T
            second = self.likelihood.curvature(eta, design.cases.labels[part], lapse)
            second *= design.cases.weights[part, None, None]
            if self.size == n:
                columns *= np.sqrt(second[:, 0, 0])
                return columns @ columns.T
            slopes = [columns] * design.n_outputs + [np.ones((1, len(eta)))] * self.likelihood.fits_lapse
            total = np.empty((self.size, self.size))
            for i, j in zip(*np.triu_indices(len(slopes)), strict=True):
                total[blocks[i], blocks[j]] = (slopes[i] * second[:, i, j]) @ slopes[j].T
                total[blocks[j], blocks[i]] = total[blocks[i], blocks[j]].T
            return total

        total = sum(self.workers.map(of_rows, self._data.parts), np.zeros((self.size, self.size)))
        for block, coef in zip(blocks, phi, strict=False):
            # For a t prior this is the curvature of the Gaussian that touches it here.
            bend = (1 + design.inverse_df) / (1 + design.inverse_df * (design.prior_rows @ coef) ** 2)
            scaled = design.prior_rows * np.sqrt(bend * self.prior_weight)[:, None]
            total[block, block] += scaled.T @ scaled
        if self.likelihood.lapse_prior:
            total[-1, -1] += sum(self.likelihood.lapse_prior) * lapse * (1 - lapse)
        return total
