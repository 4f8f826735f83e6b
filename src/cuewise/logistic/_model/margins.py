"""A ridge prior with more weights than rows, sampled through the rows' own linear predictors.

A row's *margin* is its predictor, signed to be positive when it favours the row's label. Such data are separable, so
the prior's scale τ has a long upper tail. There each row's likelihood is a *wall*: it is nearly 1 at a positive margin
and nearly 0 at a negative one. HMC can only creep along walls, but in these coordinates it meets none.
`_ext/simd/regression/margins.h` has the map.
"""

import numpy as np

from cuewise._core.typing import Floats
from cuewise._ext.density import CHAINS
from cuewise._ext.margins import MarginsDensity
from cuewise._ext.metric import DenseMetric
from cuewise._sampling.families import Places
from cuewise._sampling.gaussian import inverse_root
from cuewise._sampling.target import HeadMarginal, Target, in_fours
from cuewise.logistic._coordinates.scaled import ScaledCoordinates
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.multilevel import shrunk_family
from cuewise.priors._shrinkage import ScalePrior

_WALL_WIDTH = 1.36  # for the logit link. It was fitted together with the shift in the kernel's map
_MOST_STIFFNESS = 400  # the mean variance of the rows' axes over the least. A trajectory's steps grow with its root


class Margins(Target):
    """θ is the predictors' centre if there is an intercept, then τ's parameter, and then one entry for each row."""

    density: MarginsDensity

    def __init__(self, coordinates: ScaledCoordinates, likelihood: Likelihood, shrinkage: ScalePrior) -> None:
        self._coordinates = coordinates
        self._rows = coordinates.rows(slice(None))[:, : coordinates.n_shrunk]
        n_rows = coordinates.n_rows
        row_weights = coordinates.unique_rows.weights
        has_intercept = coordinates.intercept is not None

        # The predictors' prior covariance is τ² times this.
        covariance = self._rows @ self._rows.T
        if has_intercept:
            # Centred rows say nothing along the constant. There the centre, a mere device, is tied to the intercept.
            covariance += np.square(self._rows).sum() / n_rows**2
        # The kernel takes an upper triangular R whose R'R is the precision. Reversing the rows' order gives that form.
        self._precision_root = inverse_root(covariance[::-1, ::-1])[::-1, ::-1].T.copy()

        n_centres = 1 if has_intercept else 0
        row_entries = n_centres + np.arange(n_rows).reshape(-1, 1, 1)
        layout = Places(n_centres + n_rows, [shrunk_family(row_entries, shrinkage)])
        tau_unit = (shrinkage.scale**-2 + np.linalg.norm(covariance * row_weights) / 4) ** -0.5

        steepness = _steepness(likelihood)
        signs = 2 * coordinates.unique_rows.labels - 1
        row_sizes = np.sqrt(covariance.diagonal())
        density = MarginsDensity(
            likelihood.function.name,
            _WALL_WIDTH / steepness,
            np.array([signs, row_weights, row_sizes]),
            DenseMetric(np.zeros(n_rows), self._precision_root),
            _intercept_approximation(coordinates, covariance.diagonal().mean(), steepness),
            layout,
            np.array([tau_unit]),
        )
        super().__init__(density)
        self.watched = np.arange(layout.n_head)

    @staticmethod
    def suits(coordinates: ScaledCoordinates, likelihood: Likelihood) -> bool:
        """Say whether each row's likelihood is a single wall, and the rows are well clear of linear dependence."""
        if likelihood.n_classes > 2 or likelihood.is_mixed or coordinates.inverse_df.any():
            return False
        # Centring takes one dimension from the rows.
        full_rank = coordinates.n_rows if coordinates.intercept is None else coordinates.n_rows - 1
        variances = coordinates.variances
        if full_rank == 0 or variances.size != full_rank:
            return False
        return variances.mean() < _MOST_STIFFNESS * variances.min()

    def head(self) -> Target:
        return HeadMarginal(self, np.zeros(self.watched.size))

    def natural(self, theta: Floats) -> tuple[Floats, Floats]:
        """Turn draws of θ, [draw, parameter], into φ, [draw, direction], and τ, [draw]."""
        coordinates = self._coordinates
        n_draws = len(theta)
        fours = in_fours(theta)
        eta = np.empty((len(fours), coordinates.n_rows, CHAINS))
        tau = np.empty((len(fours), CHAINS))
        self.density.convert(fours, eta, tau)
        eta = eta.swapaxes(1, 2).reshape(-1, coordinates.n_rows)[:n_draws]  # [draw, row]

        # The axes are orthogonal under the rows' weights, so least squares is a product.
        row_weights = coordinates.unique_rows.weights
        phi = eta @ (self._rows * row_weights[:, None] / coordinates.variances)
        if coordinates.intercept is not None:
            intercept = eta @ (row_weights / row_weights.sum())
            standard_intercept = (intercept - coordinates.intercept.mean) / coordinates.intercept_unit
            phi = np.column_stack([phi, standard_intercept])
        return phi, tau.ravel()[:n_draws]


def _steepness(likelihood: Likelihood) -> float:
    """Give the link's slope at zero, as a multiple of the logit's 1/4."""
    slopes = likelihood.function.slopes(np.zeros((1, 1)))  # [row, class, output]
    return 4 * slopes[0, 1, 0]


def _intercept_approximation(coordinates: ScaledCoordinates, row_variance: float, steepness: float) -> dict[str, float]:
    """Give the intercept's prior, and a Gaussian approximation of its likelihood at each τ.

    The prior has a `mean` and a `precision`. The likelihood's mean is base · √(1 + growth · τ²), and its variance is
    least + spread · τ². `row_variance` is a typical predictor's prior variance when τ is 1.
    """
    prior = coordinates.intercept
    row_weights = coordinates.unique_rows.weights
    n_trials = row_weights.sum()
    base_rate = (row_weights @ coordinates.unique_rows.labels + 0.5) / (n_trials + 1)
    balance = 4 * base_rate * (1 - base_rate)  # 1 if the classes are equally common
    return {
        "mean": 0 if prior is None else prior.mean.item(),
        "precision": 0 if prior is None else prior.factor.item() ** -2,
        "base": np.log(base_rate / (1 - base_rate)) / steepness,
        "growth": row_variance * steepness**2 * np.pi / 8,
        "least": 4 / (n_trials * balance * steepness**2),
        # The 2.6 is π / 2 for the intercept of a probit, and 1 for the centre's own variance about the intercept.
        "spread": 2.6 * row_variance / coordinates.n_rows,
    }
