"""The prior on the lapse rate of a block whose observer seems to guess.

One block says little about its rate, which trades against the size of the weights. So its prior holds what the
observer's other blocks and the other observers say. Their joint posterior would count the block's own trials twice.

It also undoes a pull of the weights' prior. A higher rate leaves each weight less certain, so that more of a flat prior
fits the data. With a dozen features, that alone would make a guesser's weights a fifth too large.
"""

from functools import cache

import numpy as np
from scipy.special import betainc, log_softmax

from cuewise._core.typing import Floats
from cuewise.learning._features.guessing import rates_in_study
from cuewise.learning._features.lapse_grid import LAPSES, Guessing, log_likelihood_of_rates

_USUAL = (0.5, 4)  # Beta parameters. Its peak at zero is for observers who only seemed to guess
_SKEW = 1.25  # the posterior's tail toward large weights holds more than its curvature says
_BETAS = np.array([(a, a / mean - a) for a in np.geomspace(0.5, 64, 22) for mean in np.geomspace(0.005, 0.45, 60)])


def rate_posteriors(observers: list[list[Guessing]]) -> Floats:
    """Give each observer's posterior over LAPSES, if the study's observers do guess."""
    return rates_in_study(observers, _beta_masses(*_USUAL))


def beta_prior(posterior: Floats, block: Guessing | None = None, n_flat: float = 0) -> tuple[float, float]:
    """Give the Beta prior under which a block's own evidence comes nearest to its observer's `posterior`.

    `n_flat` is how many of the block's terms have a prior that is as good as flat.
    """
    log_joint = _log_priors()
    if block is not None:
        (log_errors,) = block.log_errors  # at the one bias that is fitted
        log_joint = log_joint + log_likelihood_of_rates([block]) + _SKEW * n_flat * log_errors
    a, b = _BETAS[np.argmax(log_softmax(log_joint, axis=1) @ posterior)]
    return float(a), float(b)


def _beta_masses(a: Floats | float, b: Floats | float) -> Floats:
    edges = np.concatenate([[0], (LAPSES[1:] + LAPSES[:-1]) / 2, [1]])
    return np.diff(betainc(a, b, edges))


@cache
def _log_priors() -> Floats:
    """Give the log mass around each rate, as [one of the _BETAS, rate]."""
    return np.log(_beta_masses(_BETAS[:, :1], _BETAS[:, 1:]) + 1e-300)
