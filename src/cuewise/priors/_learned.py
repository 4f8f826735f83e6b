"""The model behind the default prior: weights are Student t, with a scale and degrees of freedom that the data choose.

    wⱼ ~ N(0, sⱼ)    sⱼ = τ² λⱼ    λⱼ ~ InvGamma(ν / 2, ν / 2)    τ² ~ InvGamma(1 / 2, t₀ / 2)    ν ∈ {1, 2, 4, 16}

Given a Gaussian likelihood for each weight, that is a sum over a grid of variances. A few large weights then get wide
priors, while many small ones share a narrow prior.

That predicts well, but it would also be sure that a poorly measured weight is as small as its neighbours, and a study's
one question is often such a weight. So each variance has a *floor*, below which it may not go. One number, the
*height*, scales all the floors, and it is as large as it can be while costing the predictions little.

Weights are per unit of their feature, which is usually its SD.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from cuewise._core.typing import Floats

DESCRIPTION = (
    "Gaussian priors whose SDs were learned from the data, under a hierarchical Student t model of the standardised "
    "weights"
)
_DEGREES_OF_FREEDOM = (1, 2, 4, 16)
# The logarithms of s / t₀ and of τ² / t₀. One step is far less than a single weight can resolve.
_LOG_VARIANCES = np.arange(-9, 24, 0.5)
_LOG_TAU_SQUARED = np.arange(-6, 16, 0.25)

WEAK_VARIANCE = 1.5**2  # per unit, which leaves an ordinary weight to the data
# What the floors may cost, if the weights that they hold up are in fact zero.
_AFFORDABLE_LOSS = 0.012  # in log loss a trial
_AFFORDABLE_BIAS = 0.5  # of the other weights, in standard errors


class Evidence(NamedTuple):
    """What the data say of each weight w, given the others' priors.

    Its likelihood is the Gaussian exp(weighted_mean · w − precision · w² / 2), so the data's own estimate of it is
    `weighted_mean / precision`. Both are [output, feature]. The outputs of a softmax share each feature's prior.
    """

    precision: Floats
    weighted_mean: Floats


class Variances(NamedTuple):
    values: Floats  # each weight's geometric mean of s, under its posterior
    freedoms: Floats  # how much of a parameter the choice of each is worth


def learn_variances(evidence: Evidence, t0: float) -> Variances:
    """Give each feature's weight the prior variance that the hierarchical model expects of it."""
    n_outputs = len(evidence.precision)
    independent_share = 1 if n_outputs == 1 else (n_outputs - 1) / n_outputs  # a softmax's weights sum to zero
    candidates = t0 * np.exp(_LOG_VARIANCES)  # values of s
    precision = evidence.precision[..., None]
    weighted_mean = evidence.weighted_mean[..., None]

    # This is the likelihood of each candidate, with the weight integrated out.
    posterior_variance = 1 / (precision + 1 / candidates)  # [output, feature, candidate]
    log_likelihood = (np.log(posterior_variance / candidates) + weighted_mean**2 * posterior_variance) / 2
    log_likelihood = independent_share * log_likelihood.sum(axis=0)  # [feature, candidate]
    probability = _posterior_of_candidates(log_likelihood)

    # A weight whose posterior mean would move with its variance has gained some freedom from the choice.
    means = weighted_mean * posterior_variance
    deviations = means - np.sum(probability * means, axis=2, keepdims=True)
    freedoms = independent_share * np.sum(precision * probability * deviations**2, axis=(0, 2))
    geometric_means = t0 * np.exp(probability @ _LOG_VARIANCES)
    return Variances(geometric_means, freedoms)


def _posterior_of_candidates(log_likelihood: Floats) -> Floats:
    """Turn the log likelihood of s, [feature, candidate], into its posterior, with τ and ν summed out."""
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))
    candidate_given_pair, log_prior_of_pair = _hyperprior()
    likelihood_of_pair = likelihood @ candidate_given_pair  # [feature, pair]
    posterior_of_pair = special.softmax(np.log(likelihood_of_pair).sum(axis=0) + log_prior_of_pair)
    # A feature's own data are divided out of the pairs' posterior, since they come in again through its likelihood.
    prior_from_others = (posterior_of_pair / likelihood_of_pair) @ candidate_given_pair.T
    return likelihood * prior_from_others


@cache
def _hyperprior() -> tuple[Floats, Floats]:
    """Give P(s | τ, ν) as [candidate, pair of τ and ν], and each pair's log prior.

    The grids are of logarithms, and for x ~ InvGamma(a, a) the density of log x is proportional to (x · e^(1/x))^−a.
    """
    log_lambda = _LOG_VARIANCES[:, None] - _LOG_TAU_SQUARED
    by_df = [special.softmax(-df / 2 * (log_lambda + np.exp(-log_lambda)), axis=0) for df in _DEGREES_OF_FREEDOM]
    candidate_given_pair = np.maximum(np.hstack(by_df), 1e-100)
    log_prior_of_tau = -(_LOG_TAU_SQUARED + np.exp(-_LOG_TAU_SQUARED)) / 2
    return candidate_given_pair, np.tile(log_prior_of_tau, len(_DEGREES_OF_FREEDOM))


def affordable_height(n_trials: float, n_weights: int, predictor_sd: float) -> float:
    """Say how high the floors can be, should the weights that they hold up be zero.

    Each of those costs half a nat if it is left free. It also fits some noise, which makes the observer seem steeper:
    by about 1.25 √((1 − c²) / nc) standard errors of the true weights, where c is the mean of 4p(1 − p).
    """
    heights, mean_squares, data_shares = _estimates_of_zero()

    # A weight's cost in nats is half the mean square of its estimate, in standard errors.
    affordable_mean_square = 2 * _AFFORDABLE_LOSS * n_trials / n_weights
    height_for_loss = np.interp(affordable_mean_square, mean_squares, heights, right=np.inf)

    steepness = np.pi * predictor_sd**2 / 8  # (1 − c²) / c², for a Gaussian predictor
    bias_per_free_weight = 1.25 * np.sqrt(steepness / np.sqrt(1 + steepness) / n_trials)
    affordable_share = _AFFORDABLE_BIAS / max(n_weights * bias_per_free_weight, 1e-300)
    height_for_bias = np.interp(affordable_share, data_shares, heights, right=np.inf)
    return float(min(height_for_loss, height_for_bias))


def floors(unshrunk: Evidence, height: float) -> Floats:
    """Give each feature's least prior variance, from what the data say of its weight when all the weights are free.

    For a weight that is z standard errors from zero it is `height` · (1 + (z / 2)⁴) times the error's variance, a form
    that keeps the worst coverage high for its cost.
    """
    error_variance = np.mean(1 / unshrunk.precision, axis=0)
    estimates = unshrunk.weighted_mean / unshrunk.precision
    squared_estimate = np.mean(estimates**2, axis=0)
    floor = height * (1 + _rise(squared_estimate / error_variance)) * error_variance
    # An estimate that is all noise, as for a column that the data are silent on, is no reason to go past a weak prior.
    highest = WEAK_VARIANCE + np.maximum(squared_estimate - error_variance, 0)
    return np.minimum(floor, highest)


def freedom_of_floors(evidence: Evidence, data_share: Floats) -> Floats:
    """Say how much of a parameter each feature's floor is worth.

    `data_share` is the data's share in each weight's posterior precision, as [output, feature]. A floor that rises with
    z makes its weight follow the data more closely than that share alone says.
    """
    z_squared = evidence.weighted_mean**2 / evidence.precision
    rise = _rise(z_squared)
    return np.mean(4 * data_share * (1 - data_share) * rise / (1 + rise), axis=0)


def _rise(z_squared: Floats) -> Floats:
    """Give (z / 2)⁴, by which a floor rises as its weight's estimate leaves zero."""
    return (z_squared / 4) ** 2


@cache
def _estimates_of_zero() -> tuple[Floats, Floats, Floats]:
    """Tabulate how a weight that is truly zero is estimated, if its prior variance is its floor.

    The result is a range of heights and, under each, the estimate's mean square in standard errors and the data's mean
    share in it. The means are over the standard normal z that the data alone would give.
    """
    heights = np.geomspace(1e-3, 1e3, 61)
    z = np.linspace(0.01, 8, 400)
    probability_of_z = special.softmax(-(z**2) / 2)
    prior_over_error_variance = heights[:, None] * (1 + _rise(z**2))  # [height, z]
    data_shares = prior_over_error_variance / (1 + prior_over_error_variance)
    estimates = z * data_shares
    return heights, estimates**2 @ probability_of_z, data_shares @ probability_of_z
