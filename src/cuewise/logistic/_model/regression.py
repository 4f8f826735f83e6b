"""A regression's posterior, as a target for the samplers.

The parameters θ are φ for each output in turn, and then the *extras*: the log gaps between the cutpoints of ordered
classes, and the logit of the lapse rate if that is fitted. The *energy* is the negative log posterior. It is a sum over
the data's rows and over the prior's, each of which gives one standard normal or t variable, so the kernels read both in
the same way.
"""

from collections.abc import Sequence
from typing import Any, cast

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
from cuewise.logistic._model import cutpoints, quiet_rows
from cuewise.logistic._model.cutpoints import Curvature, CutpointPrior
from cuewise.logistic._model.likelihood import Likelihood

_NEGLIGIBLE_PRIOR_WEIGHT = 1e-8


def dense(matrix: Any) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


class Regression(Target):
    """The posterior of θ. Only `MultilevelRegression` passes `groupings`, whose effects then follow φ."""

    def __init__(
        self,
        coordinates: Coordinates | ScaledCoordinates,
        likelihood: Likelihood,
        workers: Workers,
        groupings: Sequence[TiledGroups] = (),
    ) -> None:
        self.coordinates = coordinates
        self.likelihood = likelihood
        self.workers = workers
        self._data = _data_for_kernel(coordinates, likelihood, workers)
        self._prior = _prior_for_kernel(coordinates, workers)
        self._cutpoint_prior = self._prior_of_cutpoints() if likelihood.is_ordered else None
        if likelihood.is_compiled or groupings:
            super().__init__(RegressionDensity(likelihood, self._data, self._prior, groupings, self._cutpoint_prior))
        else:
            n_weights = likelihood.n_outputs * self._data.n_columns
            size = n_weights + 1 if likelihood.fits_lapse else n_weights
            super().__init__(PythonDensity(self._log_density, size))

        self.is_log_concave = not (likelihood.is_mixed or likelihood.is_ordered or coordinates.inverse_df.any())
        self._extras = slice(self.size - likelihood.n_gaps - likelihood.fits_lapse, self.size)
        self._log_gaps = slice(self._extras.start, self._extras.start + likelihood.n_gaps)
        # A lapse rate can trade off against the weights' size, and a rare class's gap is skewed. Both may mix slowly.
        self.watched = np.arange(self._extras.start, self.size)

    def _prior_of_cutpoints(self) -> CutpointPrior:
        unique_rows, intercept = self.coordinates.unique_rows, self.coordinates.intercept
        assert intercept is not None
        shares = unique_rows.weights / unique_rows.weights.sum()
        mean_row = np.sum([self._data.columns(part) @ shares[part] for part in self._row_parts()], axis=0)
        return CutpointPrior.of(intercept, cutpoints.anchor_of(unique_rows, self.likelihood.n_classes), mean_row)

    def _row_parts(self) -> list[slice]:
        return chunks(self.coordinates.n_rows, 1 + int(self._data.work_per_row))

    @property
    def _prior_weights(self) -> Floats:
        return self._prior.weight[: self._prior.n_rows]

    def reweigh_prior(self, weights: Floats) -> None:
        """Multiply each prior row's original precision by its weight, with no new copy of the data."""
        self._prior.set_weights(weights)
        if self._cutpoint_prior is not None:  # the last row is the intercept's, whose prior the cutpoints share
            assert self.coordinates.intercept is not None
            precision = weights[-1] / self.coordinates.intercept.factor.item() ** 2
            self._cutpoint_prior = self._cutpoint_prior._replace(precision=precision)
            cast(RegressionDensity, self.density).set_precision_of_cutpoints(precision)

    def lighten(self, draws: Floats | None) -> bool:
        """Take the rough gradients from only the rows that matter under these draws, and say if any were left out."""
        data = self._data
        n_outputs = self.likelihood.n_outputs
        has_only_weights = self.size == n_outputs * data.n_columns and not self.likelihood.is_mixed
        if not (has_only_weights and isinstance(data, TiledRows) and isinstance(self.density, RegressionDensity)):
            return False

        loud = None
        if draws is not None:
            n_entries = data.n_rows * max(data.n_columns, len(draws) * n_outputs)
            if n_entries < quiet_rows.MOST_ENTRIES:
                loud = quiet_rows.loud_rows(data, draws.reshape(len(draws), n_outputs, -1))
        self.density.steer_by(data if loud is None else loud)
        return loud is not None

    def origin(self) -> Floats:
        """Give the θ at which the weights, and any fitted lapse rate, are at their priors' means."""
        theta = np.zeros(self.size)
        if self.likelihood.is_ordered:
            theta[self._log_gaps] = cutpoints.first_log_gaps(self.coordinates.unique_rows, self.likelihood)
        if self.likelihood.lapse_prior:
            a, b = self.likelihood.lapse_prior
            theta[-1] = np.log(a / b)
        return theta

    def starts(self) -> list[Floats]:
        origin = self.origin()
        has_t_prior = self.coordinates.inverse_df > 0
        if not has_t_prior.any():
            return [origin]
        # A narrow t prior can make one mode at its own centre and another near the likelihood's maximum.
        self._prior_weights[has_t_prior] = _NEGLIGIBLE_PRIOR_WEIGHT
        unshrunk = maximise(self, origin, tolerance=0.3).gaussian.centre
        self._prior_weights[:] = 1
        return [origin, unshrunk]

    def first_factor(self, start: Floats) -> Floats:
        # The coordinates are whitened at zero, so a first step from there needs no Hessian of its own.
        is_plain = not (self.likelihood.is_mixed or self.likelihood.is_ordered)
        is_whitened = is_plain and not start.any() and (self._prior_weights == 1).all()
        return np.eye(self.size) if is_whitened else super().first_factor(start)

    def log_evidence(self) -> float:
        """Give Laplace's log marginal likelihood, up to a constant that no Gaussian prior's parameters change."""
        # `prior_rows` is triangular, so its diagonal gives the Jacobian from φ to the standard variables.
        log_jacobian = self.likelihood.n_outputs * np.log(self.coordinates.prior_rows.diagonal()).sum()
        return float(find_mode(self, tolerance=1e-2).log_mass + log_jacobian)

    def curvature(self, theta: Floats) -> Floats:
        return self.typical_curvature(theta[None])

    def typical_curvature(self, draws: Floats) -> Floats:
        """Give the energy's Hessian, averaged over draws of θ, [draw, parameter]."""
        phi = np.array([self._phi(theta) for theta in draws])  # [draw, output, direction]

        # A part has to outweigh the Hessian that it gives back.
        work_per_row = int(self._data.work_per_row)
        rows_worth_a_hessian = self.size**2 // max(work_per_row, 1)
        fewest_rows = 256 * max(rows_worth_a_hessian // 256, 1)
        entries_per_row = max(work_per_row, self.likelihood.n_outputs**2, self.likelihood.n_gaps)
        parts = chunks(self._data.n_rows, entries_per_row, at_least=fewest_rows)
        by_part = self.workers.map(lambda part: self._curvature_of_rows(part, phi, draws), parts)
        hessian = sum(by_part, start=np.zeros((self.size, self.size)))

        for output in range(self.likelihood.n_outputs):
            block = self._block(output)
            hessian[block, block] += self._curvature_of_prior(phi[:, output])
        if self._cutpoint_prior is not None:
            own = slice(0, self._log_gaps.stop)
            hessian[own, own] += self._cutpoint_prior.curvature(draws[:, self._log_gaps].mean(axis=0))
        if self.likelihood.lapse_prior:
            lapses = special.expit(draws[:, -1])
            # On the logit scale, a Beta(a, b) prior has the curvature (a + b) · rate · (1 − rate).
            hessian[-1, -1] += sum(self.likelihood.lapse_prior) * np.mean(lapses * (1 - lapses))
        return hessian

    def _curvature_of_rows(self, part: slice, phi: Floats, draws: Floats) -> Floats:
        """Give the Hessian of the loss in a range of the rows, averaged over the draws, whose φ is given too."""
        n_draws, n_outputs, n_directions = phi.shape
        columns = self._data.columns(part)
        etas = phi.reshape(n_draws * n_outputs, n_directions) @ columns + self.coordinates.offset[part]
        by_row, of_extras = self._mean_curvature_by_row(etas.reshape(n_draws, n_outputs, -1), draws, part)

        if self.size == n_directions:  # one output and no extras, so one symmetric product does it all
            columns = columns * np.sqrt(by_row[:, 0, 0])
            return dense(columns @ columns.T)

        hessian = np.empty((self.size, self.size))
        extras = self._extras
        hessian[extras, extras] = of_extras
        for i in range(n_outputs):
            own = self._block(i)
            hessian[own, extras] = columns @ by_row[:, i, n_outputs:]
            hessian[extras, own] = hessian[own, extras].T
            for j in range(i, n_outputs):
                other = self._block(j)
                hessian[own, other] = dense((columns * by_row[:, i, j]) @ columns.T)
                hessian[other, own] = hessian[own, other].T
        return hessian

    def _mean_curvature_by_row(self, etas: Floats, draws: Floats, part: slice) -> Curvature:
        """Average the curvature of a range of rows over draws of θ, whose predictors are [draw, output, row]."""
        likelihood, unique_rows = self.likelihood, self.coordinates.unique_rows
        weights = unique_rows.weights[part] / len(draws)
        lapses = [self._lapse(theta) for theta in draws]
        if self._cutpoint_prior is not None:
            anchor = self._cutpoint_prior.anchor
            total = Curvature(np.zeros(1), np.zeros(1))
            for (eta,), log_gaps, lapse in zip(etas, draws[:, self._log_gaps], lapses, strict=True):
                own = cutpoints.information(likelihood, eta, weights, log_gaps, anchor, lapse)
                total = Curvature(total.by_row + own.by_row, total.of_extras + own.of_extras)
            return total

        labels, n_outputs = unique_rows.labels[part], likelihood.n_outputs
        by_row: Any = sum(likelihood.curvature(eta.T, labels, lapse) for eta, lapse in zip(etas, lapses, strict=True))
        by_row *= weights[:, None, None]
        return Curvature(by_row[:, :n_outputs], by_row[:, n_outputs:, n_outputs:].sum(axis=0))

    def _curvature_of_prior(self, phi: Floats) -> Floats:
        """Give the Hessian of one output's prior, averaged over draws of its φ, [draw, direction].

        For a t prior, this is the curvature of the Gaussian that touches it at each draw.
        """
        prior_rows = self.coordinates.prior_rows
        inverse_df = self.coordinates.inverse_df
        standard = phi @ prior_rows.T
        precisions = np.mean((1 + inverse_df) / (1 + inverse_df * standard**2), axis=0)
        scaled = prior_rows * np.sqrt(precisions * self._prior_weights)[:, None]
        return dense(scaled.T @ scaled)

    def _block(self, output: int) -> slice:
        """Say where in θ an output's φ is."""
        n_directions = self._data.n_columns
        return slice(output * n_directions, (output + 1) * n_directions)

    def _phi(self, theta: Floats) -> Floats:
        """Give φ as [output, direction]."""
        return theta[: self._extras.start].reshape(self.likelihood.n_outputs, -1)

    def _lapse(self, theta: Floats) -> float:
        return special.expit(theta[-1]) if self.likelihood.fits_lapse else self.likelihood.lapse

    def _log_density(self, theta: Floats) -> tuple[float, Floats]:
        """Give the log posterior and its gradient in NumPy, for a link that has no compiled kernel."""
        phi = self._phi(theta)
        lapse = self._lapse(theta)
        unique_rows = self.coordinates.unique_rows
        n_rows = self.coordinates.n_rows
        columns = self._data.columns(slice(0, n_rows))
        eta = self.coordinates.offset[:, None] + columns.T @ phi.T

        observed = (np.arange(n_rows), unique_rows.labels)
        log_p = self.likelihood.log_probabilities(eta, lapse)[observed]
        p = np.maximum(np.exp(log_p), 1e-300)
        scores = self.likelihood.jacobian(eta, lapse)[observed].T * unique_rows.weights / p  # [output or lapse, row]

        prior_energy, prior_gradient = self._energy_of_prior(phi)
        log_density = float(unique_rows.weights @ log_p - prior_energy)
        gradient = scores[: len(phi)] @ columns.T - prior_gradient
        if not self.likelihood.lapse_prior:
            return log_density, gradient.ravel()

        # A Beta(a, b) prior on the rate is rate^a (1 − rate)^b on its logit.
        a, b = self.likelihood.lapse_prior
        log_density += a * special.log_expit(theta[-1]) + b * special.log_expit(-theta[-1])
        by_lapse_logit = scores[-1].sum() + a * (1 - lapse) - b * lapse
        return log_density, np.append(gradient, by_lapse_logit)

    def _energy_of_prior(self, phi: Floats) -> tuple[float, Floats]:
        """Give the negative log prior of φ, [output, direction], and its gradient.

        A standard t variable v has the energy (ν + 1) / 2 · log(1 + v² / ν), which for a normal becomes v² / 2.
        """
        prior_rows = self.coordinates.prior_rows
        inverse_df = self.coordinates.inverse_df
        standard = phi @ prior_rows.T
        t_penalties = np.log1p(inverse_df * standard**2) / np.maximum(inverse_df, 1e-300)
        penalties = np.where(inverse_df > 0, t_penalties, standard**2)
        strengths = self._prior_weights * (1 + inverse_df)
        by_standard = strengths * standard / (1 + inverse_df * standard**2)
        return (strengths * penalties).sum() / 2, by_standard @ prior_rows


def _data_for_kernel(
    coordinates: Coordinates | ScaledCoordinates, likelihood: Likelihood, workers: Workers
) -> TiledRows | CompressedRows:
    labels = coordinates.unique_rows.labels
    if likelihood.n_classes == 2:  # the kernels take two classes as −1 and 1
        labels = 2 * labels - 1
    weights = coordinates.unique_rows.weights
    if coordinates.matrix is not None:
        return CompressedRows(coordinates.matrix, coordinates.offset, labels, weights)

    n_directions = coordinates.prior_rows.shape[1]
    rows = TiledRows(coordinates.rows, n_directions, coordinates.offset, labels, weights, workers)
    if isinstance(coordinates, Coordinates):
        rows.note_whitening(coordinates.prior_rows)
    return rows


def _prior_for_kernel(coordinates: Coordinates | ScaledCoordinates, workers: Workers) -> TiledRows | CompressedRows:
    """Store the prior's rows as the data's are stored, with 1 / df in the place of a label."""
    prior_rows = coordinates.prior_rows
    n_rows, n_directions = prior_rows.shape
    offset = np.zeros(n_rows)
    weights = np.ones(n_rows)
    if sparse.issparse(prior_rows):
        return CompressedRows(prior_rows, offset, coordinates.inverse_df, weights)
    return TiledRows(lambda part: prior_rows[part], n_directions, offset, coordinates.inverse_df, weights, workers)
