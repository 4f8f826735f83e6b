"""Mean probabilities of the plain logistic model, from the mean and SD of each row's linear predictor.

The posterior of the predictor is taken to be Gaussian, and the logistic function is averaged over it by Gauss–Hermite
quadrature, at five points in place of thousands of draws. The draws' skew and kurtosis then make an error. A row is
accepted only if that error is under a fifth of the Monte Carlo error of the mean over the draws.
"""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse, special

from cuewise._core.typing import Bools, Floats

# With fewer trials, in all or for each feature, the draws are too spread and skewed for many rows to be accepted.
_FEWEST_TRIALS = 2000
_FEWEST_TRIALS_PER_FEATURE = 50
_FEWEST_DRAWS = 1000
_FEWEST_DRAWS_PER_FEATURE = 10

_SHARE_OF_ERROR = 0.2
_WIDEST_SD = 0.5  # of a predictor. Up to this the nodes are exact to 1e-7, and higher moments do not matter
_LARGEST_MEAN = 500  # of a predictor, in absolute value, which keeps the rarer class's probability from underflowing

_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_WEIGHTS = _HERMITE_WEIGHTS / np.sqrt(2 * np.pi)  # which add up to 1

# Each row is a direction in the space of the weights. Over such directions, the draws' skew is as good as normally
# distributed. So its SD is measured in some random directions, and a new row is taken to be within some of those SDs.
_N_RANDOM_DIRECTIONS = 64
_MOST_SDS = 4.5


class Quadrature(NamedTuple):
    """The posterior moments of the parameters, which are the weights and then the intercept."""

    mean: Floats  # [parameter]
    covariance: Floats  # [parameter, parameter]
    skew: float  # the most that any row's predictor is likely to have, in absolute value
    kurtosis: float  # likewise, in excess of a Gaussian's
    n_draws: int

    @staticmethod
    def pays(n_trials: float, n_features: int, n_draws: int) -> bool:
        """Say whether a fit of this size is worth the measuring of its moments."""
        has_enough_trials = n_trials >= max(_FEWEST_TRIALS, _FEWEST_TRIALS_PER_FEATURE * n_features)
        has_enough_draws = n_draws >= max(_FEWEST_DRAWS, _FEWEST_DRAWS_PER_FEATURE * n_features)
        return has_enough_trials and has_enough_draws

    @classmethod
    def of(cls, coef: Floats, intercept: Floats) -> Self:
        """Measure the draws of the weights, [chain, draw, 1, feature], and of the intercept, [chain, draw, 1]."""
        draws = parameter_draws(coef, intercept)
        mean = draws.mean(axis=0)
        deviations = draws - mean
        covariance = deviations.T @ deviations / len(deviations)
        skew, kurtosis = _largest_skew_and_kurtosis(deviations, covariance)
        return cls(mean, covariance, skew, kurtosis, len(draws))

    def log_means(self, rows: Any) -> Floats:
        """Give the log of each class's mean probability as [row, class], or NaN for a row that needs the draws."""
        with np.errstate(all="ignore"):
            eta_mean, eta_sd = self._predictor_moments(rows)
            # The rarer class is the one that is averaged, since a probability near 1 would lose digits.
            p_rarer = _WEIGHTS @ special.expit(_NODES[:, None] * eta_sd - np.abs(eta_mean))
            is_accepted = self._is_accurate(eta_mean, eta_sd, p_rarer)
            log_rarer = np.log(p_rarer)
            log_likelier = np.log1p(-p_rarer)
        by_class = np.where(eta_mean < 0, [log_likelier, log_rarer], [log_rarer, log_likelier])
        return np.where(is_accepted, by_class, np.nan).T

    def _predictor_moments(self, rows: Any) -> tuple[Floats, Floats]:
        """Give the posterior mean and SD of each row's linear predictor."""
        mean = rows @ self.mean[:-1] + self.mean[-1]

        # For weights w and an intercept b, Var(x·w + b) = x Cov(w) x + 2 x·Cov(w, b) + Var(b).
        rows_by_covariance = rows @ self.covariance[:-1, :-1]
        if sparse.issparse(rows):
            from_weights = sparse.csr_array(rows).multiply(rows_by_covariance).sum(axis=1)
        else:
            from_weights = np.vecdot(rows_by_covariance, rows)
        from_both = 2 * (rows @ self.covariance[-1, :-1])
        return mean, np.sqrt(from_weights + from_both + self.covariance[-1, -1])

    def _is_accurate(self, eta_mean: Floats, eta_sd: Floats, p_rarer: Floats) -> Bools:
        """Mark the rows whose error from skew and kurtosis is small beside the Monte Carlo error of the draws.

        That error is from the third and fourth terms of the Taylor series of the logistic function. Both errors are
        in units of the function's slope, p (1 − p). In those units its third derivative is 1 − 6 p (1 − p), and its
        fourth is under 1.
        """
        allowance_for_fifth = eta_sd**2 / 2
        third_derivative = np.abs(1 - 6 * p_rarer * (1 - p_rarer)) + allowance_for_fifth
        error_from_skew = third_derivative * self.skew * eta_sd**3 / 6
        error_from_kurtosis = self.kurtosis * eta_sd**4 / 24
        monte_carlo_error = eta_sd / np.sqrt(self.n_draws)
        is_error_small = error_from_skew + error_from_kurtosis < _SHARE_OF_ERROR * monte_carlo_error
        return is_error_small & (eta_sd < _WIDEST_SD) & (np.abs(eta_mean) < _LARGEST_MEAN)


def parameter_draws(coef: Floats, intercept: Floats) -> Floats:
    """Give the draws of a model with one output as [draw, parameter]: the weights, and then the intercept."""
    return np.column_stack([coef.reshape(intercept.size, -1), intercept.ravel()])


def _largest_skew_and_kurtosis(deviations: Floats, covariance: Floats) -> list[float]:
    """Give the most skew and excess kurtosis that centred draws, [draw, parameter], are likely to have along a row."""
    sd = np.sqrt(covariance.diagonal())
    varies = sd > 0
    standardised = deviations.T[varies] / sd[varies, None]  # [parameter, draw]
    correlation = covariance[varies][:, varies] / sd[varies] / sd[varies, None]

    variances, axes = np.linalg.eigh(correlation)
    has_spread = variances > 1e-12
    whitening = (axes[:, has_spread] / np.sqrt(variances[has_spread])).T
    whitened = (whitening @ standardised).astype(np.float32)  # [axis, draw]

    # The posterior's own skew lies along single weights, or along the direction in which its spread grows.
    growth_direction = whitened @ np.square(whitened).sum(axis=0)
    along_suspects = _skew_and_kurtosis(np.vstack([standardised, growth_direction @ whitened], dtype=np.float32))
    largest_of_suspects = np.abs(along_suspects).max(axis=1)

    random_directions = np.random.default_rng(0).standard_normal((_N_RANDOM_DIRECTIONS, len(whitened)), np.float32)
    along_random = _skew_and_kurtosis(random_directions @ whitened)
    sd_over_directions = np.sqrt(np.square(along_random).mean(axis=1))
    return np.maximum(largest_of_suspects, _MOST_SDS * sd_over_directions).tolist()


def _skew_and_kurtosis(deviations: Floats) -> Floats:
    """Give the skew and the excess kurtosis of centred draws, [direction, draw], as [2, direction]."""
    n_draws = deviations.shape[1]
    squares = np.square(deviations)
    variance = squares.mean(axis=1)
    third_moment = np.vecdot(squares, deviations) / n_draws
    fourth_moment = np.vecdot(squares, squares) / n_draws
    return np.array([third_moment / variance**1.5, fourth_moment / variance**2 - 3])
