"""How much more observers' responses vary than their model says, judged from a whole study.

The dispersion is the ratio of the true variance to the model's, and is integrated over a grid.
"""

from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from cuewise._analysis.study_prior import posterior_in_study
from cuewise._core.typing import Bools, Floats

DISPERSIONS = np.append(1, np.geomspace(1.25, 1000, 24))
NEGLIGIBLE = 1.06  # a dispersion, which would widen an interval by 3%
_CANDIDATES = np.geomspace(1, DISPERSIONS[-1], 200)  # for the effective dispersion
_DOUBT = 0.25  # the posterior chance of no excess, below which an observer clearly has some
_TAIL = 0.3  # the prior of a log dispersion falls as the dispersion to this power
_SLAB = DISPERSIONS[1:] ** -_TAIL
# With fewer degrees of freedom than this the data could hardly rule out an excess, and every clean interval would be
# much wider, so its prior odds are lowered in proportion.
_ENOUGH_DF = 12
_SPREAD = 0.5  # the SD between observers of the log of the excess, which is the dispersion less 1


class ExcessPrior(NamedTuple):
    odds: float = 1.0  # of some excess
    sizes: Floats = _SLAB  # the relative chance of each dispersion above 1
    kinds: Floats = np.ones(1)  # that of each kind

    def mass(self, df: float) -> Floats:
        """Give the chance of each state, as [dispersion, kind], in a study with these degrees of freedom."""
        odds = self.odds * np.clip(df / _ENOUGH_DF, 1e-9, 1)
        mass = np.outer(np.append(1, odds * self.sizes / self.sizes.sum()), self.kinds)
        return mass / mass.sum()


EVEN_PRIOR = ExcessPrior()


class Excess(NamedTuple):
    """Each observer's posterior on the grid. A state is a dispersion and, where there are several, a kind of excess."""

    mass: Floats  # [observer, dispersion, kind]
    log_bayes_factor: float  # of the whole study, against no excess in anyone
    units: Floats  # in which each observer's dispersion is on the grid

    @classmethod
    def of(cls, log_likelihood: Floats, df: float, prior: ExcessPrior = EVEN_PRIOR) -> Self:
        """Take `log_likelihood` as [observer, dispersion, kind], and the degrees of freedom of all observers."""
        n_observers, _, n_kinds = log_likelihood.shape
        mass, log_bayes_factor = posterior_in_study(
            log_likelihood.reshape(n_observers, -1), prior.mass(df).ravel(), _near_typical(n_kinds)
        )
        return cls(mass.reshape(log_likelihood.shape), log_bayes_factor, np.ones(n_observers))

    @classmethod
    def of_chi_squares(cls, chi_square: Floats, df: Floats) -> Self:
        """Take each observer's sum of squared residuals, and its degrees of freedom."""
        units = beyond_grid(chi_square, df)
        log_likelihood = -(df[:, None] * np.log(DISPERSIONS) + (chi_square / units)[:, None] / DISPERSIONS) / 2
        return cls.of(log_likelihood[..., None], df.sum())._replace(units=units)

    @property
    def is_clear(self) -> Bools:
        """Whether each observer clearly has some excess."""
        return self.mass[:, 0].sum(axis=1) < _DOUBT

    def effective(self, confidence: float) -> Floats:
        """Give each observer the one dispersion whose interval is as wide as that of the mixture of them all.

        This is to the dispersion's posterior what Student's t is to an estimated variance.
        """
        covered = self.mass.sum(axis=2) @ _coverage(confidence)
        return self.units * np.array([np.interp(confidence, own, _CANDIDATES) for own in covered])

    def quantiles(self, observer: int, levels: Floats) -> Floats:
        """Give quantiles of one observer's dispersion."""
        cumulative = self.mass[observer].sum(axis=1).cumsum()
        # A node's mass reaches halfway to the next node, but that of no excess stays at 1.
        upper_edges = np.append(1, DISPERSIONS[1:] * np.sqrt(DISPERSIONS[2] / DISPERSIONS[1]))
        return self.units[observer] * np.interp(levels, cumulative, upper_edges)


def beyond_grid(chi_square: Any, df: Any) -> Any:
    """Give the factor by which to enlarge a model's variance, so that the dispersion lies well within the grid.

    It is over 1 only for counts of many thousands.
    """
    return np.maximum(chi_square / np.maximum(df, 1) / (DISPERSIONS[-1] / 10), 1)


@cache
def _near_typical(n_kinds: int) -> Floats:
    """Give the chance of each state in a typical observer, as [the study's state, the observer's]."""
    log_excess = np.log(DISPERSIONS[1:] - 1)
    near = np.eye(DISPERSIONS.size)
    near[1:, 1:] = softmax(-(((log_excess - log_excess[:, None]) / _SPREAD) ** 2) / 2, axis=1)
    return np.kron(near, np.eye(n_kinds)).astype(float)


@cache
def _coverage(confidence: float) -> Floats:
    """Give how often an interval covers, as [the true dispersion, the candidate that it was made for]."""
    z = ndtri((1 + confidence) / 2)
    return 2 * ndtr(z * np.sqrt(_CANDIDATES / DISPERSIONS[:, None])) - 1
