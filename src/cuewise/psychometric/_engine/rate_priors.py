"""The priors of the rates that are fitted: the usual ones, or those that a study has taught."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betainc, betaln, logsumexp

from cuewise._core.typing import Floats

RATE_PRIORS = {"guess": (1.5, 10.0), "lapse": (1.5, 10.0), "overdispersion": (1.0, 10.0)}  # Beta parameters
LAPSE_BIAS_PRIOR = (1.2, 1.2)

_RATE_SHAPE = 3.0  # the first Beta parameter, with which observers' rates have an SD of over half their mean
_BIAS_CONCENTRATION = 10.0  # the sum of the two parameters, for a lapse bias
# The usual prior keeps some weight. It has more for an observer's own estimates, since they may be unlike the rest,
# than for what is said of the study, where its pull on everyone adds up.
_USUAL_FOR_ONE, _USUAL_FOR_ALL = 0.65, 0.02
_LEAST_SHAPE = 1.0  # of one Beta for a sampler. With less, the rate's logit has too long a tail


class RatePrior(NamedTuple):
    """In a study, most observers lie about a typical rate, of which there are a few equally likely values."""

    usual: tuple[float, float]
    is_bias: bool = False
    typical: Any = ()

    def log_density(self, rate: Floats) -> Floats:
        if not len(self.typical):
            return _log_beta(rate, *self.usual)
        return logsumexp(self.log_densities(rate, _USUAL_FOR_ONE), axis=0) - np.log(len(self.typical))

    def log_densities(self, rate: Floats, usual_share: float = _USUAL_FOR_ALL) -> Floats:
        """Give the log density under each typical rate, as [typical rate, rate]."""
        if_typical = np.log1p(-usual_share) + _log_beta(rate, *self._betas())
        return np.logaddexp(if_typical, np.log(usual_share) + _log_beta(rate, *self.usual))

    def masses(self, edges: Floats) -> Floats:
        """Give the mass between the `edges` under each typical rate, as [typical rate, cell]."""
        below = (1 - _USUAL_FOR_ALL) * betainc(*self._betas(), edges) + _USUAL_FOR_ALL * betainc(*self.usual, edges)
        return np.diff(below)

    def as_one_beta(self) -> tuple[float, float]:
        """Give the parameters of a Beta with this prior's mean, and about its variance. A bias keeps its usual one."""
        if not len(self.typical) or self.is_bias:  # a bias near 0 or 1 would have too long a tail
            return self.usual
        edges = np.linspace(0, 1, 2001)
        rates, mass = (edges[1:] + edges[:-1]) / 2, self.masses(edges).mean(axis=0)
        mean = mass @ rates
        concentration = mean * (1 - mean) / (mass @ (rates - mean) ** 2) - 1
        concentration = max(concentration, _LEAST_SHAPE / mean)
        return float(mean * concentration), float((1 - mean) * concentration)

    def _betas(self) -> tuple[Any, Floats]:
        typical = np.array(self.typical)[:, None]
        a = _BIAS_CONCENTRATION * typical if self.is_bias else _RATE_SHAPE
        return a, a / typical - a


def _log_beta(rate: Floats, a: Any, b: Any) -> Floats:
    return (a - 1) * np.log(rate) + (b - 1) * np.log1p(-rate) - betaln(a, b)
