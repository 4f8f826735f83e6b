"""The lapse rate's prior that a study's observers learn from each other, as they do for curves of two responses.

Each series' log scale is here taken to be Gaussian at each rate, as Laplace's method has it.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from cuewise._core.typing import Floats
from cuewise.psychometric._engine.rate_priors import RatePrior
from cuewise.psychometric._engine.study_rates import MOST_WORTH, TYPICAL_RATES, population_densities
from cuewise.psychometric._ordered.posterior import Profile
from cuewise.psychometric._ordered.scales import Boundaries

_USUAL_SHARE = 0.1  # the weight that the usual prior keeps, for an observer who is unlike the rest


class _Scale(NamedTuple):
    """What one series says of its log scale at each rate, without its prior."""

    estimates: Floats
    errors: Floats
    weights: Floats  # [typical rate, rate]: the rates' posterior, times what dividing that prior out leaves


def with_prior_of_study(
    profiles: list[Profile], series: list[list[tuple[Any, Boundaries]]], usual: tuple[float, float]
) -> list[Profile]:
    """Give each profile with its rates weighed anew. `series` has the condition and the model of each of its modes."""
    prior = RatePrior(usual, typical=TYPICAL_RATES)
    joints = [prior.masses(profile.edges, _USUAL_SHARE) * profile.likelihood for profile in profiles]
    log_likelihood = sum(np.log(joint.sum(axis=1)) for joint in joints)  # each is [typical rate, rate]

    by_condition = defaultdict(list)
    for profile, joint, own in zip(profiles, joints, series, strict=True):
        posterior = joint / joint.sum(axis=1, keepdims=True)
        for place, (condition, model) in enumerate(own):
            by_condition[condition].append(_scale_of(profile, place, model, posterior))
    for scales in by_condition.values():
        middle = np.median([scale.estimates[scale.weights.mean(axis=0).argmax()] for scale in scales])
        gains = [own.weights @ population_densities(own.estimates - middle, own.errors) for own in scales]
        log_likelihood += logsumexp(np.log(np.array(gains) + 1e-300).sum(axis=0), axis=1)

    typical = softmax(log_likelihood * min(1, MOST_WORTH / len(profiles)))
    masses = [typical @ joint for joint in joints]
    return [profile._replace(mass=mass / mass.sum()) for profile, mass in zip(profiles, masses, strict=True)]


def _scale_of(profile: Profile, place: int, model: Boundaries, posterior: Floats) -> _Scale:
    mode, entry = profile.modes[place], model.LOG_SCALE
    prior_mean, prior_variance = model.prior_mean[entry], model.prior_sd[entry] ** 2
    variances = np.minimum(np.linalg.inv(mode.precision)[:, entry, entry], 0.9 * prior_variance)
    own_variances = 1 / (1 / variances - 1 / prior_variance)
    estimates = prior_mean + (mode.theta[:, entry] - prior_mean) * own_variances / variances
    spread = own_variances + prior_variance
    density_under_prior = np.exp(-((estimates - prior_mean) ** 2) / spread / 2) / np.sqrt(spread)
    return _Scale(estimates, np.sqrt(own_variances), posterior / np.maximum(density_under_prior, 1e-100))
