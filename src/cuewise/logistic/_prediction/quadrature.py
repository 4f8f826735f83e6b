"""Mean probabilities of the plain logistic model, from the mean and SD of each row's linear predictor.

That takes the predictor's draws for Gaussian. Their skew and kurtosis then make an error, and a row is taken only if
that is under a fifth of the Monte Carlo error of the mean over the draws.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse, special

from cuewise._core.typing import Floats

# With fewer trials, in all or for each feature, the draws are too spread and skewed for many rows to be taken.
_FEWEST_TRIALS, _FEWEST_TRIALS_EACH, _FEWEST_DRAWS = 2000, 50, 1000
_SHARE_OF_ERROR = 0.2
_WIDEST = 0.5  # of the predictor's SDs. Up to this the nodes are exact to 1e-7, and higher moments do not matter
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5) / np.array([[1], [np.sqrt(2 * np.pi)]])
# The draws' skew along a new row is as good as normal over rows, and under this many of its SDs.
_N_DIRECTIONS, _REACH = 64, 4.5


class Quadrature(NamedTuple):
    """The moments of the weights and, last, the intercept."""

    mean: Floats
    covariance: Floats
    skew: float  # the most that a row's predictor has
    kurtosis: float  # in excess, likewise
    n_draws: int

    @staticmethod
    def pays(n_trials: float, n_features: int, n_draws: int) -> bool:
        has_trials = n_trials >= max(_FEWEST_TRIALS, _FEWEST_TRIALS_EACH * n_features)
        return has_trials and n_draws >= max(_FEWEST_DRAWS, 10 * n_features)

    @classmethod
    def of(cls, coef: Floats, intercept: Floats) -> Self:
        draws = np.column_stack([coef.reshape(intercept.size, -1), intercept.ravel()])
        mean = draws.mean(axis=0)
        gaps = draws - mean
        covariance = gaps.T @ gaps / len(gaps)

        sd = np.sqrt(covariance.diagonal())
        varies = sd > 0
        standard = gaps.T[varies] / sd[varies, None]
        variances, axes = np.linalg.eigh((covariance[varies][:, varies] / sd[varies]) / sd[varies, None])
        is_free = variances > 1e-12
        whitened = ((axes[:, is_free] / np.sqrt(variances[is_free])).T @ standard).astype(np.float32)

        # The posterior's own skew lies along single weights, or along the direction in which its spread grows.
        growth = whitened @ np.square(whitened).sum(axis=0)
        suspects = _skew_and_kurtosis(np.vstack([standard, growth @ whitened], dtype=np.float32))
        directions = np.random.default_rng(0).standard_normal((_N_DIRECTIONS, len(whitened)), np.float32)
        typical = np.sqrt(np.square(_skew_and_kurtosis(directions @ whitened)).mean(axis=1))
        skew, kurtosis = np.maximum(np.abs(suspects).max(axis=1), _REACH * typical).tolist()
        return cls(mean, covariance, skew, kurtosis, len(draws))

    def log_means(self, rows: Any) -> Floats:
        """Give the log of both classes' mean probabilities, or NaN for a row that needs the draws."""
        mean, covariance, skew, kurtosis, n_draws = self
        with np.errstate(all="ignore"):
            middle = rows @ mean[:-1] + mean[-1]
            crossed = rows @ covariance[:-1, :-1]
            if sparse.issparse(rows):
                variance = sparse.csr_array(rows).multiply(crossed).sum(axis=1)
            else:
                variance = np.vecdot(crossed, rows)
            sd = np.sqrt(variance + 2 * (rows @ covariance[-1, :-1]) + covariance[-1, -1])
            rarer = _WEIGHTS @ special.expit(_NODES[:, None] * sd - np.abs(middle))

            # Over the logistic's slope p (1 − p), its third derivative is 1 − 6 p (1 − p), and its fourth is under 1.
            third = np.abs(1 - 6 * rarer * (1 - rarer)) + sd**2 / 2  # the second term allows for the fifth
            error = third * skew * sd**3 / 6 + kurtosis * sd**4 / 24
            monte_carlo_error = sd / np.sqrt(n_draws)
            is_taken = (error < _SHARE_OF_ERROR * monte_carlo_error) & (sd < _WIDEST) & (np.abs(middle) < 500)
            of_rarer, of_likelier = np.log(rarer), np.log1p(-rarer)
        found = np.where(middle < 0, [of_likelier, of_rarer], [of_rarer, of_likelier])
        return np.where(is_taken, found, np.nan).T


def _skew_and_kurtosis(gaps: Floats) -> Floats:
    """Take each row's draws, less their mean."""
    squares, n = np.square(gaps), gaps.shape[1]
    variance = squares.mean(axis=1)
    return np.array([np.vecdot(squares, gaps) / n / variance**1.5, np.vecdot(squares, squares) / n / variance**2 - 3])
