"""The model behind the default prior: weights are Student t, with a scale and degrees of freedom that the data choose.

    wⱼ ~ N(0, sⱼ)    sⱼ = τ² λⱼ    λⱼ ~ InvGamma(ν / 2, ν / 2)    τ² ~ InvGamma(1 / 2, t₀ / 2)    ν ∈ {1, 2, 4, 16}

Given a Gaussian likelihood for each weight, that is a sum over a grid of variances. A few large weights then get wide
priors, while many small ones share a narrow prior.

That predicts well, but it would also be sure that a poorly measured weight is as small as its neighbours, and a study's
one question is often such a weight. So each variance has a floor, which is as high as costs the predictions little.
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
    """What the data say of each weight, given the others' priors: its likelihood is exp(pull · w − precision · w² / 2).

    Both are [output, feature]. The outputs of a softmax share each feature's prior.
    """

    precision: Floats
    pull: Floats


class Variances(NamedTuple):
    values: Floats  # each weight's geometric mean of s, under its posterior
    freedoms: Floats  # how much of a parameter the choice of each is worth


@cache
def _hyperprior() -> tuple[Floats, Floats]:
    """Give P(s | τ, ν) as [s, pair of τ and ν], and each pair's log prior."""
    log_lambda = _LOG_VARIANCES[:, None] - _LOG_TAU_SQUARED
    by_df = [special.softmax(-df / 2 * (log_lambda + np.exp(-log_lambda)), axis=0) for df in _DEGREES_OF_FREEDOM]
    log_prior = -(_LOG_TAU_SQUARED + np.exp(-_LOG_TAU_SQUARED)) / 2
    return np.maximum(np.hstack(by_df), 1e-100), np.tile(log_prior, len(by_df))


def learn_variances(evidence: Evidence, t0: float) -> Variances:
    """Give each weight the variance that the hierarchical model expects of it."""
    n_outputs = len(evidence.pull)
    independent_share = 1 if n_outputs == 1 else (n_outputs - 1) / n_outputs  # a softmax's weights sum to zero
    candidates = t0 * np.exp(_LOG_VARIANCES)
    precision, pull = evidence.precision[..., None], evidence.pull[..., None]
    posterior_variance = 1 / (precision + 1 / candidates)  # [output, feature, candidate]
    log_likelihood = (np.log(posterior_variance / candidates) + pull**2 * posterior_variance) / 2
    log_likelihood = independent_share * log_likelihood.sum(axis=0)
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))

    given_pair, log_prior = _hyperprior()
    marginal = likelihood @ given_pair  # [feature, pair]
    pair_probability = special.softmax(np.log(marginal).sum(axis=0) + log_prior)
    probability = likelihood * ((pair_probability / marginal) @ given_pair.T)  # [feature, candidate]

    # A weight whose mean would move with its variance has gained some freedom from the choice.
    means = pull * posterior_variance
    gaps = means - np.sum(probability * means, axis=2, keepdims=True)
    freedoms = independent_share * np.sum(precision * probability * gaps**2, axis=(0, 2))
    return Variances(t0 * np.exp(probability @ _LOG_VARIANCES), freedoms)


def affordable_height(n_trials: float, n_weights: int, predictor_sd: float) -> float:
    """Say how high the floors can be, should the weights that they hold up be zero.

    Each of those costs half a nat if it is left free. It also fits some noise, which makes the observer seem steeper:
    by about 1.25 √((1 − c²) / nc) standard errors of the true weights, where c is the mean of 4p(1 − p).
    """
    steepness = np.pi * predictor_sd**2 / 8  # (1 − c²) / c², for a Gaussian predictor
    bias_each = 1.25 * np.sqrt(steepness / np.sqrt(1 + steepness) / n_trials)
    heights, mean_squares, shares = _estimates_of_zero()
    for_loss = np.interp(2 * _AFFORDABLE_LOSS * n_trials / n_weights, mean_squares, heights, right=np.inf)
    for_bias = np.interp(_AFFORDABLE_BIAS / max(n_weights * bias_each, 1e-300), shares, heights, right=np.inf)
    return float(min(for_loss, for_bias))


def floors(unshrunk: Evidence, height: float) -> Floats:
    """Give each weight's least variance, from what the data say of it when all the weights are free.

    For a weight that is z standard errors from zero it is `height` · (1 + (z / 2)⁴) times the error's variance, a form
    that keeps the worst coverage high for its cost.
    """
    error_variance = np.mean(1 / unshrunk.precision, axis=0)
    square = np.mean((unshrunk.pull / unshrunk.precision) ** 2, axis=0)
    # An estimate that is all noise, as for a column that the data are silent on, is no reason to go past a weak prior.
    most = WEAK_VARIANCE + np.maximum(square - error_variance, 0)
    return np.minimum(height * (1 + _surprise(square / error_variance)) * error_variance, most)


def freedom_of_floors(evidence: Evidence, shares: Floats) -> Floats:
    """A floor that rises with z makes its weight follow the data more closely than the data's share alone says."""
    surprise = _surprise(evidence.pull**2 / evidence.precision)
    return np.mean(4 * shares * (1 - shares) * surprise / (1 + surprise), axis=0)


def _surprise(z_squared: Floats) -> Floats:
    return (z_squared / 4) ** 2


@cache
def _estimates_of_zero() -> tuple[Floats, Floats, Floats]:
    """Give heights, and under each the mean square of a true zero's estimate and the data's mean share in it."""
    heights, z = np.geomspace(1e-3, 1e3, 61), np.linspace(0.01, 8, 400)
    odds = heights[:, None] * (1 + _surprise(z**2))
    shares, probability = odds / (1 + odds), special.softmax(-(z**2) / 2)
    return heights, (z * shares) ** 2 @ probability, shares @ probability
