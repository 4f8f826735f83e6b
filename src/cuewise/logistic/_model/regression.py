"""A regression's posterior, as a target for the samplers.

Parameters θ are φ for each output in turn, then the logit of a fitted lapse rate.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse, special

from cuewise._core.chunks import chunks
from cuewise._core.threads import Workers
from cuewise._core.typing import Floats
from cuewise._ext.density import PythonDensity
from cuewise._ext.regression import RegressionDensity
from cuewise._sampling.mode import find_mode, maximise
from cuewise._sampling.target import Target
from cuewise.logistic._coordinates.scaled import ScaledCoordinates
from cuewise.logistic._coordinates.tiles import CompressedRows, TiledGroups, TiledRows
from cuewise.logistic._coordinates.whitened import Coordinates
from cuewise.logistic._model import quiet_rows
from cuewise.logistic._model.likelihood import Likelihood


def dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


class Regression(Target):
    def __init__(
        self,
        coordinates: Coordinates | ScaledCoordinates,
        likelihood: Likelihood,
        workers: Workers,
        groupings: Sequence[TiledGroups] = (),
    ) -> None:
        self.coordinates, self.likelihood, self.workers = coordinates, likelihood, workers
        unique_rows, prior_rows, (m, n) = coordinates.unique_rows, coordinates.prior_rows, coordinates.prior_rows.shape
        labels = unique_rows.labels if likelihood.n_outputs > 1 else 2 * unique_rows.labels - 1
        self._data: TiledRows | CompressedRows
        if coordinates.matrix is not None:
            self._data = CompressedRows(coordinates.matrix, coordinates.offset, labels, unique_rows.weights)
        else:
            self._data = TiledRows(coordinates.rows, n, coordinates.offset, labels, unique_rows.weights, workers)
            if isinstance(coordinates, Coordinates):
                self._data.note_whitening(prior_rows)
        of_prior = np.zeros(m), coordinates.inverse_df, np.ones(m)
        is_sparse = sparse.issparse(prior_rows)
        prior = (
            CompressedRows(prior_rows, *of_prior)
            if is_sparse
            else TiledRows(prior_rows.__getitem__, n, *of_prior, workers)
        )
        self._prior_weight = prior.weight[:m]  # the kernel's own, in double precision
        self._rough_prior_weight = prior.in_float[2, :m]
        super().__init__(
            RegressionDensity(likelihood, self._data, prior, groupings)
            if likelihood.is_compiled or groupings
            else PythonDensity(self._log_density, n * likelihood.n_outputs + likelihood.fits_lapse)
        )
        self.is_log_concave = not (likelihood.is_mixed or coordinates.inverse_df.any())
        if likelihood.fits_lapse:  # which can trade off against the weights' size
            self.watched = np.array([self.size - 1])

    def reweigh_prior(self, weights: Floats) -> None:
        """Multiply each prior row's precision by its weight, with no new copy of the data."""
        self._prior_weight[:] = self._rough_prior_weight[:] = weights

    def lighten(self, draws: Floats | None) -> bool:
        data, density, n_outputs = self._data, self.density, self.likelihood.n_outputs
        has_only_weights = self.size == n_outputs * data.n_columns and not self.likelihood.is_mixed
        if not (has_only_weights and isinstance(data, TiledRows) and isinstance(density, RegressionDensity)):
            return False
        loud = None
        if draws is not None and data.n_rows * max(data.n_columns, len(draws) * n_outputs) < quiet_rows.LARGEST:
            loud = quiet_rows.loud_rows(data, draws.reshape(len(draws), n_outputs, -1))
        density.steer_by(loud or data)
        return loud is not None

    def origin(self) -> Floats:
        start = np.zeros(self.size)
        if self.likelihood.lapse_prior:
            start[-1] = np.log(self.likelihood.lapse_prior[0] / self.likelihood.lapse_prior[1])
        return start

    def starts(self) -> list[Floats]:
        start, is_heavy = self.origin(), self.coordinates.inverse_df > 0
        if not is_heavy.any():
            return [start]
        # A narrow t prior can make one mode at its own peak and another near the likelihood's.
        self._prior_weight[is_heavy] = 1e-8
        unshrunk = maximise(self, start, 0.3).gaussian.centre
        self._prior_weight[:] = 1
        return [start, unshrunk]

    def first_factor(self, start: Floats) -> Floats:
        # The coordinates are whitened at zero, so a first step from there needs no Hessian of its own.
        is_whitened = not (start.any() or self.likelihood.is_mixed) and (self._prior_weight == 1).all()
        return np.eye(self.size) if is_whitened else super().first_factor(start)

    def log_evidence(self) -> float:
        """Give Laplace's log marginal likelihood, up to a constant that no Gaussian prior's parameters change."""
        prior_volume = self.likelihood.n_outputs * np.log(self.coordinates.prior_rows.diagonal()).sum()
        return float(find_mode(self, tolerance=1e-2).log_mass + prior_volume)

    def curvature(self, theta: Floats) -> Floats:
        return self.typical_curvature(theta[None])

    def typical_curvature(self, draws: Floats) -> Floats:
        likelihood, unique_rows, n = self.likelihood, self.coordinates.unique_rows, self._data.n_columns
        phi, lapses = zip(*map(self._split, draws), strict=True)
        blocks, stacked = [slice(start, start + n) for start in range(0, self.size, n)], np.vstack(phi)

        def of_rows(part: slice) -> Floats:
            columns, labels, weights = self._data.columns(part), unique_rows.labels[part], unique_rows.weights[part]
            etas = (stacked @ columns + self.coordinates.offset[part]).reshape(len(draws), likelihood.n_outputs, -1)
            second = sum(likelihood.curvature(eta.T, labels, lapse) for eta, lapse in zip(etas, lapses, strict=True))
            second *= weights[:, None, None] / len(draws)
            if self.size == n:
                columns = columns * np.sqrt(second[:, 0, 0])
                return dense(columns @ columns.T)
            slopes = [columns] * likelihood.n_outputs + [np.ones((1, len(labels)))] * likelihood.fits_lapse
            total = np.empty((self.size, self.size))
            for i, j in zip(*np.triu_indices(len(slopes)), strict=True):
                total[blocks[i], blocks[j]] = dense((slopes[i] * second[:, i, j]) @ slopes[j].T)
                total[blocks[j], blocks[i]] = total[blocks[i], blocks[j]].T
            return total

        # A part has to outweigh the Hessian that it gives back.
        rows_each = max(256, self.size**2 // max(int(self._data.work_per_row), 1) // 256 * 256)
        parts = chunks(
            self._data.n_rows, max(int(self._data.work_per_row), likelihood.n_outputs**2), at_least=rows_each
        )
        total = sum(self.workers.map(of_rows, parts), np.zeros((self.size, self.size)))
        prior_rows, inverse_df = self.coordinates.prior_rows, self.coordinates.inverse_df
        for block, coef in zip(blocks, np.swapaxes(phi, 0, 1), strict=False):
            # For a t prior this is the curvature of the Gaussian that touches it here.
            bend = np.mean((1 + inverse_df) / (1 + inverse_df * (coef @ prior_rows.T) ** 2), axis=0)
            scaled = prior_rows * np.sqrt(bend * self._prior_weight)[:, None]
            total[block, block] += dense(scaled.T @ scaled)
        if likelihood.lapse_prior:
            total[-1, -1] += sum(likelihood.lapse_prior) * np.mean(np.multiply(lapses, np.subtract(1, lapses)))
        return total

    def _split(self, theta: Floats) -> tuple[Floats, float]:
        """Give φ as [output, direction], and the lapse rate."""
        likelihood = self.likelihood
        phi = theta[: len(theta) - likelihood.fits_lapse].reshape(likelihood.n_outputs, -1)
        return phi, special.expit(theta[-1]) if likelihood.fits_lapse else likelihood.lapse

    def _log_density(self, theta: Floats) -> tuple[float, Floats]:
        """Stand in for the kernel, for a link that has none."""
        coordinates, (phi, lapse) = self.coordinates, self._split(theta)
        columns, (_, labels, weights, _) = self._data.columns(slice(0, coordinates.n_rows)), coordinates.unique_rows
        eta, chosen = coordinates.offset[:, None] + columns.T @ phi.T, (np.arange(len(labels)), labels)
        log_p = self.likelihood.log_probabilities(eta, lapse)[chosen]
        pulls = self.likelihood.jacobian(eta, lapse)[chosen].T * weights / np.maximum(np.exp(log_p), 1e-300)

        v, inverse_df = phi @ coordinates.prior_rows.T, coordinates.inverse_df
        spread = np.where(inverse_df > 0, np.log1p(inverse_df * v**2) / np.maximum(inverse_df, 1e-300), v**2)
        stiffness = self._prior_weight * (1 + inverse_df)
        log_density = weights @ log_p - (stiffness * spread).sum() / 2
        gradient = pulls[: len(phi)] @ columns.T - stiffness * v / (1 + inverse_df * v**2) @ coordinates.prior_rows
        if not self.likelihood.lapse_prior:
            return log_density, gradient.ravel()
        a, b = self.likelihood.lapse_prior
        log_density += a * special.log_expit(theta[-1]) + b * special.log_expit(-theta[-1])
        return log_density, np.append(gradient, pulls[-1].sum() + a * (1 - lapse) - b * lapse)
