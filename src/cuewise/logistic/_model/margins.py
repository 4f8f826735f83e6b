"""A ridge prior with more weights than rows, sampled through the rows' own linear predictors.

Such data are separable, so τ has a long upper tail in which the weights meet hard walls. In these coordinates they meet
none: `_ext/simd/regression/margins.h` has the map.
"""

import numpy as np

from cuewise._core.typing import Floats
from cuewise._ext.density import CHAINS
from cuewise._ext.margins import MarginsDensity
from cuewise._ext.metric import DenseMetric
from cuewise._sampling.families import Places
from cuewise._sampling.gaussian import inverse_root
from cuewise._sampling.target import HeadMarginal, Target
from cuewise.logistic._coordinates.scaled import ScaledCoordinates
from cuewise.logistic._model.likelihood import Likelihood
from cuewise.logistic._model.multilevel import shrunk_family
from cuewise.priors._shrinkage import ScalePrior

_WIDTH = 1.36  # of the logistic's wall, fitted with the kernel's shift
_MOST_STIFFNESS = 400  # the mean variance of the rows' axes over the least. A trajectory's steps grow with its root


class Margins(Target):
    density: MarginsDensity

    def __init__(self, coordinates: ScaledCoordinates, likelihood: Likelihood, shrinkage: ScalePrior) -> None:
        _, labels, weights, _ = coordinates.unique_rows
        self._coordinates, self._shares = coordinates, weights / weights.sum()
        self._rows = coordinates.rows(slice(None))[:, : coordinates.n_shrunk]
        has_intercept, n = coordinates.intercept is not None, len(labels)
        # Centred rows say nothing along the constant. There the centre, a mere device, is tied to the intercept.
        kernel = self._rows @ self._rows.T + has_intercept * np.square(self._rows).sum() / n**2
        self._root = inverse_root(kernel[::-1, ::-1])[::-1, ::-1].T.copy()
        steepness = 4 * likelihood.function.slopes(np.zeros((1, 1)))[0, 1, 0]
        layout = Places(n + has_intercept, [shrunk_family(has_intercept + np.arange(n).reshape(-1, 1, 1), shrinkage)])
        unit = (shrinkage.scale**-2 + np.linalg.norm(kernel * weights) / 4) ** -0.5
        prior, rate = coordinates.intercept, (weights @ labels + 0.5) / (weights.sum() + 1)
        square, rarity = kernel.diagonal().mean(), 4 * rate * (1 - rate)
        intercept = {
            "mean": 0 if prior is None else prior.mean.item(),
            "precision": 0 if prior is None else prior.factor.item() ** -2,
            "base": np.log(rate / (1 - rate)) / steepness,
            "growth": square * steepness**2 * np.pi / 8,
            "least": 4 / (weights.sum() * rarity * steepness**2),
            "spread": 2.6 * square / n,  # π / 2 for the intercept of a probit, and 1 for the centre's own play
        }
        super().__init__(
            MarginsDensity(
                likelihood.function.name,
                _WIDTH / steepness,
                np.array([2 * labels - 1, weights, np.sqrt(kernel.diagonal())]),
                DenseMetric(np.zeros(n), self._root),
                intercept,
                layout,
                np.array([unit]),
            )
        )
        self.watched = np.arange(layout.n_head)

    @staticmethod
    def suits(coordinates: ScaledCoordinates, likelihood: Likelihood) -> bool:
        """The rows must be independent, and far enough from dependent, and the likelihood must have its one wall."""
        has_intercept, variances = coordinates.intercept is not None, coordinates.variances
        is_plain = likelihood.n_outputs == 1 and not likelihood.is_mixed and not coordinates.inverse_df.any()
        spans_rows = variances.size == coordinates.n_rows - has_intercept > 0
        return is_plain and spans_rows and variances.mean() < _MOST_STIFFNESS * variances.min()

    def head(self) -> Target:
        return HeadMarginal(self, np.zeros(self.watched.size))

    def natural(self, theta: Floats) -> tuple[Floats, Floats]:
        """Give each draw's φ and τ."""
        n, coordinates = len(theta), self._coordinates
        points = np.pad(theta, [(0, -n % CHAINS), (0, 0)]).reshape(-1, CHAINS, self.size).swapaxes(1, 2).copy()
        eta, tau = np.empty((len(points), coordinates.n_rows, CHAINS)), np.empty((len(points), CHAINS))
        self.density.convert(points, eta, tau)
        eta = eta.swapaxes(1, 2).reshape(-1, coordinates.n_rows)[:n]
        # The axes are orthogonal under the rows' weights, so least squares is a product.
        phi = eta @ (self._rows * coordinates.unique_rows.weights[:, None] / coordinates.variances)
        if coordinates.intercept is not None:
            phi = np.column_stack([phi, (eta @ self._shares - coordinates.intercept.mean) / coordinates.step])
        return phi, tau.ravel()[:n]
