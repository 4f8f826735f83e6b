"""The model behind the default prior: weights are Student t, with a scale and degrees of freedom that the data choose.

    wⱼ ~ N(0, sⱼ)    sⱼ = τ² λⱼ    λⱼ ~ InvGamma(ν / 2, ν / 2)    τ² ~ InvGamma(1 / 2, t₀ / 2)    ν ∈ {1, 2, 4, 16}

Given a Gaussian likelihood for each weight, that is a sum over a grid of variances. A few large weights then get wide
priors, while many small ones share a narrow prior.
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


class Evidence(NamedTuple):
    """What the data say of each weight, given the others' priors: its likelihood is exp(pull · w − precision · w² / 2).

    Both are [output, feature]. The outputs of a softmax share each feature's prior.
    """

    precision: Floats
    pull: Floats


class Variances(NamedTuple):
    values: Floats  # each weight's geometric mean of s, under its posterior
    n_learned: float  # how many parameters the choice of these is worth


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
    n_learned = independent_share * np.sum(precision * probability * gaps**2)
    return Variances(t0 * np.exp(probability @ _LOG_VARIANCES), float(n_learned))
