"""The grid of lapse rates on which each fit to ordered responses is repeated, so that conditions can share a rate."""

import numpy as np

from cuewise._core.typing import Floats
from cuewise.psychometric._engine.model import RATE_PRIORS

LAPSE_PRIOR = RATE_PRIORS["lapse"]
ROOTS = np.linspace(0.02, 0.74, 25)  # the rates' square roots, whose errors are much the same at any rate
RATES = ROOTS**2


def log_prior_of(rates: Floats) -> Floats:
    a, b = LAPSE_PRIOR
    return (a - 1) * np.log(rates) + (b - 1) * np.log1p(-rates)


def likeliest_rate(log_likelihood: Floats) -> float:
    """Give the posterior's mode, from a parabola through the highest of the `RATES` and its neighbours."""
    log_posterior = log_likelihood + log_prior_of(RATES)
    middle = int(np.clip(log_posterior.argmax(), 1, RATES.size - 2))
    below, at, above = log_posterior[middle - 1 : middle + 2]
    steps = np.clip((above - below) / max(2 * (2 * at - above - below), 1e-12), -1, 1)
    return float(ROOTS[middle] + steps * (ROOTS[1] - ROOTS[0])) ** 2
