"""A prior that the observers of a study learn from each other.

One observer's data say little about a nuisance such as overdispersion or guessing. So a study has a typical amount of
it, near which most of its observers lie. A clean study then pays next to nothing for the doubt, and a flawed one is not
taken for clean by chance.
"""

import numpy as np
from scipy.special import softmax

from cuewise._core.typing import Floats

_SHARE_UNTYPICAL = 0.1  # of observers, whose state has nothing to do with the study's


def posterior_in_study(log_likelihood: Floats, prior: Floats, near_typical: Floats) -> tuple[Floats, float]:
    """Give each observer's posterior over some states, and the study's log Bayes factor against the first state.

    `log_likelihood` is [observer, state]. `prior` is that of the study's state, and of an untypical observer's.
    `near_typical` is the chance of each state in a typical observer, as [the study's state, the observer's].
    """
    own_given_typical = (1 - _SHARE_UNTYPICAL) * near_typical + _SHARE_UNTYPICAL * prior
    highest = log_likelihood.max(axis=1, keepdims=True)
    likelihood = np.exp(log_likelihood - highest)
    log_evidence = np.log(likelihood @ own_given_typical.T)  # [observer, the study's state]
    log_typical = np.log(prior) + log_evidence.sum(axis=0)

    # An observer's prior is what all the others say of the study.
    mass = likelihood * (softmax(log_typical - log_evidence, axis=1) @ own_given_typical)
    log_bayes_factor = np.logaddexp.reduce(log_typical) + highest.sum() - log_likelihood[:, 0].sum()
    return mass / mass.sum(axis=1, keepdims=True), float(log_bayes_factor)
